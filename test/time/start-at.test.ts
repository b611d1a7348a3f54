import { agent, memoryStore } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { durableStores } from "../support/each-store.ts";
import { served } from "../support/http.ts";
import { sharedNatsServer } from "../support/nats-server.ts";
import { approve, billing, remote, startOn } from "../support/transport.ts";
import { gate, start } from "../support/world.ts";

const YEAR_MS = 365 * 86_400_000;
const inMs = (ms) => new Date(Date.now() + ms);
const clock = agent({ name: "clock", model: scriptedModel(() => String(Date.now())) });

describe.each([{ name: "memory", make: () => ({ store: memoryStore() }) }, ...durableStores()])(
  "on $name",
  ({ make }) => {
    test("a run starts at its time and no sooner, in a runtime that did not store it", async () => {
      const { store } = make();
      const first = await start({ agents: [clock], store });
      const startAt = inMs(500);
      await first.spawn(clock, "Go", { id: "soon", startAt });
      await first.spawn(clock, "Go", { id: "next-year", startAt: inMs(YEAR_MS) });
      await first.close();

      const second = await start({ agents: [clock], store });
      // Asking again joins it, and must not start it.
      const run = await second.run(clock, "Go", { id: "soon" });
      expect(Number(run.output)).toBeGreaterThanOrEqual(+startAt);
      expect((await second.get("next-year")).status).toBe("READY");
      expect((await second.cancel("next-year")).status).toBe("CANCELLED");
    });

    test("a turn that waits to start does not hold up its session", async () => {
      const runtime = await start({ agents: [clock], store: make().store });
      const later = await runtime.spawn(clock, "Later", { sessionId: "s", startAt: inMs(700) });
      await runtime.run(clock, "Now", { sessionId: "s" });
      expect((await runtime.get(later.id)).status).toBe("PENDING");
      expect((await later.result()).status).toBe("SUCCEEDED");
    });
  },
);

test("a year's wait ends on the millisecond", async () => {
  vi.useFakeTimers({ toFake: ["Date", "setTimeout", "clearTimeout", "setInterval", "clearInterval"] });
  onTestFinished(() => void vi.useRealTimers());
  const runtime = await start({ agents: [clock], store: memoryStore() });
  const startAt = inMs(YEAR_MS + 37);
  const { id } = await runtime.spawn(clock, "Go", { startAt });
  await vi.advanceTimersByTimeAsync(500);
  vi.setSystemTime(+startAt - 333);
  await vi.advanceTimersByTimeAsync(332);
  expect((await runtime.get(id)).status).toBe("READY");
  await vi.advanceTimersByTimeAsync(1);
  expect((await runtime.wait(id)).output).toBe(String(+startAt));
});

test("a full queue does not turn away a run for later", async () => {
  const { opened, open } = gate();
  const slow = agent({ name: "slow", model: scriptedModel(() => opened.then(() => "Done")) });
  const runtime = await start({ agents: [slow], workers: 1, maxQueued: 1 });
  await Promise.all([runtime.spawn(slow, "One"), runtime.spawn(slow, "Two")]);
  const later = await runtime.spawn(slow, "Three", { startAt: inMs(50) });
  open();
  expect((await later.result()).status).toBe("SUCCEEDED");
});

test("a time that has passed starts at once, and a bad one is refused", async () => {
  const runtime = await start({ agents: [clock] });
  expect((await runtime.run(clock, "Go", { startAt: new Date(-1) })).status).toBe("SUCCEEDED");
  for (const options of [{ startAt: new Date(Number.NaN) }, { startAt: inMs(2000), deadline: inMs(1000) }])
    await expect(runtime.run(clock, "Go", options)).rejects.toThrow(/startAt/);
});

const newNamespace = sharedNatsServer();

test.each(["here", "over NATS"])(
  "a caller %s starts later, answers without waiting, and waits to the end",
  async (way) => {
    const { opened, open } = gate();
    const served = billing({ needsApproval: true, execute: () => opened });
    const place = newNamespace();
    const server = await startOn(place, [served.agent]);
    const runtime = way === "here" ? server : await startOn(place, [remote("billing")]);

    const startAt = inMs(200);
    const handle = await runtime.spawn("billing", "Pay", { startAt });
    const ended = runtime.wait(handle.id, { until: "ended" });
    const paused = await handle.result();
    expect(Date.parse(paused.updatedAt)).toBeGreaterThanOrEqual(+startAt);
    expect((await runtime.resume(handle.id, approve(paused), { wait: false })).pending).toEqual([]);
    open();
    expect((await ended).status).toBe("SUCCEEDED");
  },
);

test("an HTTP client does the same", async () => {
  const { opened, open } = gate();
  const { operator } = await served([billing({ needsApproval: true, execute: () => opened }).agent]);
  const startAt = inMs(200);
  const { body: ready } = await operator.post("/v1/runs", { agent: "billing", input: "Pay", startAt, wait: false });
  const path = `/v1/runs/${ready.id}`;
  const ended = operator.get(`${path}/wait?until=ended`);
  const { body: paused } = await operator.get(`${path}/wait`);
  expect(Date.parse(paused.updatedAt)).toBeGreaterThanOrEqual(+startAt);
  expect((await operator.post(`${path}/resume`, { answers: approve(paused), wait: false })).body.pending).toEqual([]);
  open();
  expect((await ended).body.status).toBe("SUCCEEDED");
});
