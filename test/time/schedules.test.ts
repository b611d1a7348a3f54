import fc from "fast-check";
import { agent, memoryStore } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { Schedule } from "../../src/runtime/schedules/schedule.ts";
import { durableStores } from "../support/each-store.ts";
import { refusal, served } from "../support/http.ts";
import { recordingLogger, start } from "../support/world.ts";

const reporter = agent({ name: "reporter", model: scriptedModel(["Done"]) });
const nightly = (options = {}) => ({ name: "n", cron: "30 2 * * *", agent: reporter, input: "Report", ...options });
const ticksOf = async (runtime) => (await runtime.list()).runs.map(({ id }) => id.slice(2, 18)).sort();

/** A store, and a clock that moves only when it is told to. */
function world() {
  vi.useFakeTimers({ toFake: ["Date", "setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const store = memoryStore();
  /** Keeps a runtime up for some hours, and gives every tick that has fired so far. */
  return async (from, hours, schedules, options = {}) => {
    vi.setSystemTime(new Date(`${from}Z`));
    const runtime = await start({ agents: [reporter], store, schedules, workers: 0, ...options });
    await vi.advanceTimersByTimeAsync(hours * 3_600_000 + 1);
    const ticks = await ticksOf(runtime);
    await runtime.close();
    return ticks;
  };
}

describe.each(durableStores())("on $name", ({ make }) => {
  test("each tick runs once, although three runtimes see it and give it different inputs", async () => {
    const model = scriptedModel(["Done"]);
    const agents = [agent({ name: "reporter", model })];
    const { store } = make();
    const often = (n) =>
      nightly({ cron: "* * * * * *", agent: "reporter", input: (tick) => `${n} ${tick.toISOString()}` });
    const runtimes = await Promise.all([1, 2, 3].map((n) => start({ agents, store, schedules: [often(n)] })));
    await vi.waitFor(() => expect(model.requests.length).toBeGreaterThan(1), 5000);
    await Promise.all(runtimes.map((runtime) => runtime.close({ drainMs: 5000 })));

    const { runs } = await (await start({ store })).list({ status: "SUCCEEDED" });
    expect(runs).toHaveLength(model.requests.length);
    for (const run of runs) expect(run).toMatchObject({ id: `n@${run.input.slice(2)}`, source: "schedule" });
  });
});

test.each([
  ["forward", "2027-03-27T12:00", ["2027-03-28T01:00", "2027-03-29T00:30"]],
  ["back", "2027-10-30T12:00", ["2027-10-31T00:30", "2027-11-01T01:30"]],
])("02:30 fires once on the night when the clocks go %s", async (_, from, ticks) => {
  expect(await world()(from, 40, [nightly({ timezone: "Europe/Berlin" })])).toEqual(ticks);
});

test.each([
  ["latest", ["2027-01-09T02:30", "2027-01-10T02:30"]],
  ["skip", ["2027-01-10T02:30"]],
])("nothing fires from before a schedule existed, and after downtime %s fires %j", async (missed, ticks) => {
  const upFor = world();
  expect(await upFor("2027-01-01T02:31", 1, [nightly({ missed })])).toEqual([]);
  expect(await upFor("2027-01-09T03:00", 24, [nightly({ missed })])).toEqual(ticks);
});

test("a schedule that is changed, or removed and brought back, has missed nothing", async () => {
  const upFor = world();
  await upFor("2027-01-01T12:00", 1, [nightly()]);
  await upFor("2027-01-05T12:00", 1, [nightly({ cron: "0 4 * * *" })]);
  await upFor("2027-01-06T12:00", 24, []);
  expect(await upFor("2027-01-09T12:00", 24, [nightly({ cron: "0 4 * * *" })])).toEqual(["2027-01-10T04:00"]);
});

test("another service on the store leaves a schedule alone", async () => {
  const upFor = world();
  await upFor("2027-01-01T12:00", 1, [nightly()]);
  await upFor("2027-01-02T12:00", 1, [], { agents: [] });
  expect(await upFor("2027-01-03T12:00", 0, [nightly()])).toEqual(["2027-01-03T02:30"]);
});

test("an input that throws is logged and tried again, and holds up no later tick", async () => {
  const logger = recordingLogger();
  let failures = 2;
  const input = (tick) => (tick.getUTCHours() === 2 || failures-- > 0 ? Promise.reject(new Error("No data")) : "Go");
  const ticks = await world()("2027-01-01T00:30", 3, [nightly({ cron: "0 * * * *", input })], { logger });
  expect(ticks).toEqual(["2027-01-01T01:00", "2027-01-01T03:00"]);
  expect(logger.lines).toContainEqual(expect.objectContaining({ level: "error", error: "No data" }));
});

test("the latest tick is the one that stepping through them all ends at", async () => {
  const crons = ["30 2 * * *", "*/20 * * * *", "0 9 * * 1-5", "15 1-3 * * *"];
  const zones = ["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"];
  const changes = ["2027-03-26", "2027-04-02", "2027-09-03", "2027-10-01", "2027-10-29"].map(Date.parse);
  const choices = [crons, zones, changes].map((values) => fc.constantFrom(...values));
  const check = async (cron, timezone, from, spanMs) => {
    const [schedule] = await Schedule.allOf([nightly({ cron, timezone })]);
    const first = schedule.tickAfter(from);
    let last = first;
    while (schedule.tickAfter(last) <= first + spanMs) last = schedule.tickAfter(last);
    expect(schedule.latestTick(first, first + spanMs)).toBe(last);
  };
  await fc.assert(fc.asyncProperty(...choices, fc.nat(4 * 86_400_000), check), { seed: 1, numRuns: 150 });
});

const typed = agent({ name: "typed", model: scriptedModel([]), inputSchema: z.object({ day: z.string() }) });

test.each([
  [[nightly({ cron: "61 * * * *" })], /Schedule "n".*minute: 61/],
  [[nightly({ cron: "* * *" })], /five fields/],
  [[nightly({ cron: "0 0 30 2 *" })], /no date matches/],
  [[nightly({ timezone: "Mars/Olympus" })], /timezone.*IANA/],
  [[nightly(), nightly()], /Two schedules are named "n"/],
  [[nightly({ agent: "nobody" })], /Schedule "n".*no agent "nobody"/],
  [[nightly({ input: undefined })], /input/],
  [[nightly({ input: { callback() {} } })], /Schedule "n".*callback/],
  [[nightly({ agent: typed, input: { day: 7 } })], /Schedule "n".*day/],
  [[nightly({ missed: "all" })], /missed/],
])("bad schedules %# are refused at the start", async (schedules, message) => {
  await expect(start({ agents: [reporter, typed], schedules })).rejects.toThrow(message);
});

test("the operator lists schedules, and a user can neither do that nor take a tick's id", async () => {
  const { operator, ann } = await served([reporter], {}, { schedules: [nightly()] });
  const { schedules } = (await operator.get("/v1/schedules")).body;
  expect(schedules).toEqual([{ name: "n", nextAt: expect.stringMatching(/T02:30:00.000Z$/) }]);
  expect(await ann.get("/v1/schedules")).toMatchObject(refusal(403, "FORBIDDEN"));
  expect(await ann.run({ id: `n@${schedules[0].nextAt}` })).toMatchObject(refusal(403, "FORBIDDEN"));
  expect((await ann.run({ id: "ann@example.com" })).status).toBe(200);
});
