import { setTimeout as delay } from "node:timers/promises";
import fc from "fast-check";
import { graph, sqliteStore, workflow } from "troupe";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { DAY, ended, pausedOn, skipTime, waitsOf } from "../support/workflows.ts";
import { collect, recordingLogger, scratchStorePath, start } from "../support/world.ts";

const flow = (run, name = "flow") => workflow({ name, run });

test("signals that come first are received in order, once for each key", async () => {
  const taking = flow(async (_, context) => {
    await context.receive("go");
    const got = [];
    for (
      let next = await context.receive("n", { timeoutMs: 0 });
      next;
      next = await context.receive("n", { timeoutMs: 0 })
    )
      got.push(next.data);
    return got;
  });
  const runtime = await start({ agents: [taking], maxSignals: 3 });
  const { id, pending } = await runtime.run(taking, {});
  for (const n of [1, 2, 1, 3]) await runtime.signal(id, "n", n, { key: `k${n}` });
  await expect(runtime.signal(id, "n", 4)).rejects.toThrow("maxSignals");
  await expect(runtime.resume(id, { [pending[0].id]: { result: 1 } })).rejects.toThrow("takes no answer");
  await runtime.signal(id, "go");
  expect((await ended(runtime, id)).output).toEqual([1, 2, 3]);
  await runtime.signal(id, "n", 1, { key: "k1" });
  await expect(runtime.signal(id, "n", 5)).rejects.toMatchObject({ code: "RUN_ENDED" });
  await expect(runtime.signal("nobody", "n")).rejects.toMatchObject({ code: "UNKNOWN_RUN" });
});

test("a signal that fails its schema is reported, and the next is received", async () => {
  const strict = flow((_, context) => context.receive("paid", { schema: z.object({ cents: z.int() }) }));
  const logger = recordingLogger();
  const runtime = await start({ agents: [strict], logger });
  const { id } = await runtime.run(strict, {}, { onPending: () => expect.unreachable() });
  await runtime.signal(id, "paid", { cents: "many" });
  await runtime.signal(id, "paid", { cents: 5 });
  expect((await ended(runtime, id)).output).toEqual({ data: { cents: 5 } });
  const warnings = (await collect(runtime.events(id))).filter(({ type }) => type === "run.warned");
  expect(warnings).toMatchObject([{ code: "INVALID_SIGNAL", message: expect.stringContaining("cents") }]);
  expect(logger.lines).toContainEqual(expect.objectContaining({ runId: id, error: warnings[0].message }));
});

test.each([
  ["itself", (race) => flow(race)],
  ["a child", () => flow((_, context) => context.run("inner", {}))],
])("a receive that has lost a race in %s swallows nothing", async (_, around) => {
  const race = async (_, context) => {
    await Promise.race([context.receive("x").then(() => "signal"), context.sleep("short", 5)]);
    await context.receive("go");
  };
  const first = around(race);
  const outer = flow(async (input, context) => {
    await first.run(input, context);
    return (await context.receive("x")).data;
  });
  const runtime = await start({ agents: [outer, flow(race, "inner")] });
  const { id } = await runtime.run(outer, {});
  await pausedOn(runtime, id, ["signal go"]);
  await runtime.signal(id, "x", "kept");
  await runtime.signal(id, "go");
  expect((await ended(runtime, id)).output).toBe("kept");
});

test.each([
  [0, "flow", "signal"],
  [2, "flow", "timer"],
  [0, "top", "signal"],
  [2, "top", "timer"],
])(
  "a signal sent %d days into a day's race under %s, with no worker up, is judged by the clock",
  async (days, root, winner) => {
    const store = sqliteStore(scratchStorePath());
    const racing = flow((_, context) =>
      Promise.race([context.sleep("limit", DAY).then(() => "timer"), context.receive("x").then(() => "signal")]),
    );
    const above = (name, child) => flow(async (_, context) => (await context.run(child, {})).output, name);
    const agents = [racing, above("middle", "flow"), above("top", "middle")];
    const first = await start({ store, agents });
    const { id } = await first.run(root, {});
    await first.close();
    skipTime(days * DAY);
    await (await start({ store, agents: [] })).signal(id, "x");
    vi.setSystemTime(Date.now() + 2 * DAY);
    expect((await ended(await start({ store, agents }), id)).output).toBe(winner);
  },
);

describe.each([
  ["a root", (run) => [flow(run)]],
  ["a child", (run) => [flow(async (_, context) => (await context.run("inner", {})).output), flow(run, "inner")]],
])("an approval in %s", (_, agentsFor) => {
  const racing = agentsFor(async (_, context) => {
    await Promise.race([context.approve("ship", {}, { expiresAfterMs: 2 * DAY }), context.sleep("limit", DAY)]);
    await context.receive("a");
    return (await context.receive("b")).data;
  });

  async function pausedFor(days, agents) {
    const path = scratchStorePath();
    const first = await start({ agents, store: sqliteStore(path) });
    const { id, pending } = await first.run("flow", {});
    await first.close();
    skipTime(days * DAY);
    const runtime = await start({ agents, store: sqliteStore(path) });
    return { runtime, id, approval: pending.find(({ kind }) => kind === "approval").id };
  }

  test.each([1.5, 3])(
    "that has lost a race is withdrawn and cancels nothing, when a worker comes after %d days",
    async (days) => {
      const { runtime, id, approval } = await pausedFor(days, racing);
      await pausedOn(runtime, id, ["signal a"]);
      skipTime(2 * DAY);
      await runtime.signal(id, "a");
      await pausedOn(runtime, id, ["signal b"]);
      await expect(runtime.resume(id, { [approval]: { approve: true } })).rejects.toThrow(approval);
      await runtime.signal(id, "b", "done");
      expect(await ended(runtime, id)).toMatchObject({ status: "SUCCEEDED", output: "done" });
    },
  );

  const reminding = agentsFor(async (_, context) => {
    const approval = context.approve("ship", {}, { expiresAfterMs: 2 * DAY });
    for (let day = 1; !(await Promise.race([approval, context.sleep(`day ${day}`, DAY)])); day++)
      await context.step(`remind ${day}`, () => delay(2));
    return "shipped";
  });

  test("that is raced again keeps its id", async () => {
    const { runtime, id, approval } = await pausedFor(1.5, reminding);
    await pausedOn(runtime, id, ["approval ship", "timer day 2"]);
    await runtime.resume(id, { [approval]: { approve: true } });
    expect(await ended(runtime, id)).toMatchObject({ output: "shipped" });
  });

  test("that has only been given a `catch` stays open through other waits", async () => {
    const early = agentsFor(async (_, context) => {
      const approval = context.approve("ship");
      approval.catch(() => {});
      await context.receive("packed");
      return (await approval).approve;
    });
    const runtime = await start({ agents: early });
    const { id, pending } = await runtime.run("flow", {});
    await runtime.resume(id, { [pending.find(({ kind }) => kind === "approval").id]: { approve: true } });
    await runtime.signal(id, "packed");
    expect(await ended(runtime, id)).toMatchObject({ output: true });
  });

  test("that is asked again after it lost a race keeps its expiry", async () => {
    const agents = agentsFor(async (_, context) => {
      const approval = context.approve("ship", {}, { expiresAfterMs: 2 * DAY });
      await Promise.race([approval.then(({ approve }) => approve), context.sleep("limit", DAY)]);
      await context.receive("a");
      return approval;
    });
    const asked = Date.now();
    const { runtime, id } = await pausedFor(1.5, agents);
    await pausedOn(runtime, id, ["signal a"]);
    await runtime.signal(id, "a");
    await pausedOn(runtime, id, ["approval ship"]);
    const [{ expiresAt }] = (await runtime.get(id)).pending;
    expect((Date.parse(expiresAt) - asked) / DAY).toBeCloseTo(2);
  });

  test("that is raced again still expires", async () => {
    const { runtime, id, approval } = await pausedFor(3, reminding);
    await expect(runtime.resume(id, { [approval]: { approve: true } })).rejects.toThrow(/expired|WAIT_EXPIRED/);
    expect(await ended(runtime, id)).toMatchObject({ status: "CANCELLED", error: { code: "WAIT_EXPIRED" } });
  });
});

test("a loop that races each receive against a timer gets every signal once, in order", async () => {
  const looping = flow(async ({ count }, context) => {
    const got = [];
    for (let round = 0; got.length < count; round++) {
      const next = await Promise.race([context.receive("n"), context.sleep(`round ${round}`, 3)]);
      if (next) got.push(next.data);
    }
    return got;
  });
  const parent = flow(async (input, context) => (await context.run(looping, input)).output, "parent");
  const runtime = await start({ agents: [looping, parent] });
  const property = fc.asyncProperty(
    fc.array(fc.nat(6), { minLength: 1, maxLength: 6 }),
    fc.boolean(),
    async (gaps, isChild) => {
      const { id } = await runtime.spawn(isChild ? parent : looping, { count: gaps.length });
      for (const [n, gap] of gaps.entries()) await delay(gap).then(() => runtime.signal(id, "n", n));
      expect((await ended(runtime, id)).output).toEqual([...gaps.keys()]);
    },
  );
  await fc.assert(property, { seed: 18, numRuns: 40 });
});

test("a task that is not a write sleeps and receives, and is made again each time", async () => {
  const keys = [];
  const execute = async (_, context) => {
    keys.push(context.idempotencyKey);
    await context.sleep("nap", 5);
    return (await context.receive("go")).data;
  };
  const waiting = graph({ name: "waiting", tasks: { wait: { effect: "idempotent", execute } } });
  const runtime = await start({ agents: [waiting] });
  const { id } = await runtime.run(waiting, {});
  expect((await pausedOn(runtime, id, ["signal go"])).tasks[0].status).toBe("paused");
  await runtime.signal(id, "go", 7);
  expect((await ended(runtime, id)).output).toEqual({ wait: 7 });
  expect(new Set(keys).size).toBe(1);
});

test("retries wait, double, stop at retryIf, and pause the run for a long wait", async () => {
  const times = [];
  const failing = () => Promise.reject(new Error(`Attempt ${times.push(Date.now())}`));
  const retrying = flow((options, context) =>
    context.step("get", failing, {
      effect: "read",
      retries: 9,
      retryIf: (error) => error.message !== "Attempt 3",
      ...options,
    }),
  );
  const runtime = await start({ agents: [retrying] });
  expect((await runtime.run(retrying, { retryDelayMs: 20 })).error.message).toContain("Attempt 3");
  expect(times[2] - times[0]).toBeGreaterThanOrEqual(58);
  const run = await runtime.run(retrying, { retryDelayMs: 2 * DAY, maxRetryDelayMs: DAY });
  expect(waitsOf(run)).toEqual(["timer get"]);
  expect(Math.round((Date.parse(run.pending[0].wakeAt) - Date.now()) / DAY)).toBe(1);
});
