import fc from "fast-check";
import { agent, graph, memoryStore, sqliteStore, TroupeError, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test, vi } from "vitest";
import { gate, scratchStorePath, start } from "../support/world.ts";

const eventually = (check) => vi.waitFor(check, 10_000);
const results = (handles) => Promise.all(handles.map((handle) => handle.result()));
const spawnMany = (runtime, count) =>
  Promise.all(Array.from({ length: count }, (_, n) => runtime.spawn("clerk", `${n}`)));

/** An agent that notes each input, and answers once `hold` lets it. */
function clerk(seen: string[] = [], hold: () => unknown = () => {}) {
  const generate = async ({ messages }) => {
    seen.push(messages.at(-1).content);
    await hold();
    return { text: "Done.", toolCalls: [], finishReason: "stop" as const };
  };
  return agent({ name: "clerk", model: { id: "clerk", generate } });
}

describe.each([
  ["in memory", () => memoryStore()],
  ["on SQLite", () => sqliteStore(scratchStorePath())],
])("%s", (_, newStore) => {
  test.each([
    ["in the store", 0],
    ["started on it", 2],
  ])("a runtime with 2 workers leaves a backlog %s to one with 50", async (_, workers) => {
    const store = newStore();
    const [small, large] = [[], []];
    const { open, opened } = gate();
    const agents = [clerk(small, () => opened)];
    const handles = await spawnMany(await start({ store, agents, workers }), 100);
    if (workers === 0) expect((await start({ store, agents, workers: 2 })).load()).toMatchObject({ queued: 0 });
    await start({ store, agents: [clerk(large)], workers: 50 });

    await eventually(() => expect(large).toHaveLength(98));
    open();
    expect(new Set((await results(handles)).map(({ status }) => status))).toEqual(new Set(["SUCCEEDED"]));
    expect([small.length, large.length, new Set([...small, ...large]).size]).toEqual([2, 98, 100]);
  });

  test("a run that is being streamed waits where its reader is", async () => {
    const store = newStore();
    const [here, there] = [[], []];
    const { open, opened } = gate();
    const busy = await start({ store, agents: [clerk(here, () => opened)], workers: 1 });
    await busy.spawn("clerk", "first");
    const events = busy.stream("clerk", "streamed");
    await busy.spawn("clerk", "last");
    await start({ store, agents: [clerk(there)] });

    await eventually(() => expect(there).toEqual(["last"]));
    open();
    const types = [];
    for await (const { type } of events) types.push(type);
    expect(types).toContain("text.delta");
  });

  test("stored runs start by priority, then deadline, then arrival", async () => {
    const run = fc.record({ priority: fc.constantFrom(-2.5, -1, 0, 0.5, 10), year: fc.constantFrom(3000, 3001, 0) });
    const inOrder = fc.asyncProperty(fc.array(run, { minLength: 10, maxLength: 20 }), async (runs) => {
      const store = newStore();
      const seen = [];
      const client = await start({ store, agents: [clerk()], workers: 0 });
      const handles = [];
      for (const [n, { priority, year }] of runs.entries())
        handles.push(await client.spawn("clerk", `${n}`, { priority, deadline: year ? new Date(year, 0) : undefined }));
      await start({ store, agents: [clerk(seen)], workers: 1 });
      await results(handles);

      const sorted = [...runs.entries()].sort(
        ([, a], [, b]) => b.priority - a.priority || (a.year || 9999) - (b.year || 9999),
      );
      expect(seen).toEqual(sorted.map(([n]) => `${n}`));
    });
    await fc.assert(inOrder, { seed: 7, numRuns: 4 });
  });

  test("a wait expires although every worker is busy", async () => {
    const { open, opened } = gate();
    const pay = tool({ name: "pay", needsApproval: true, expiresAfterMs: 100, execute: () => "paid" });
    const desk = agent({ name: "desk", tools: [pay], model: scriptedModel([{ toolCalls: [{ name: "pay" }] }]) });
    const runtime = await start({ store: newStore(), agents: [desk, clerk([], () => opened)], workers: 1 });
    const [{ id }] = await Promise.all([runtime.run(desk, "Pay"), runtime.spawn("clerk", "busy")]);
    await eventually(async () => expect((await runtime.get(id)).error?.code).toBe("WAIT_EXPIRED"));
    open();
  });

  test("a stored run is not starved by new runs that keep a runtime's queue full", async () => {
    const store = newStore();
    const worker = await start({ store, agents: [clerk([], () => new Promise(setImmediate))], workers: 1 });
    let isServed = false;
    const callers = Array.from({ length: 5 }, async () => {
      while (!isServed) await worker.run("clerk", "new");
    });
    const client = await start({ store, agents: [clerk()], workers: 0 });
    expect(await client.run("clerk", "stored")).toMatchObject({ status: "SUCCEEDED" });
    isServed = true;
    await Promise.all(callers);
  });
});

describe("the only worker serves another agent", () => {
  /** Notes each try in `log`, and fails the first. */
  const failingOnce = (log) => () => {
    if (log.push("tried") === 1) throw new TroupeError("MODEL_UNAVAILABLE", "Busy.");
    return { text: "Done.", toolCalls: [], finishReason: "stop" as const };
  };
  const calling = (log) => {
    const look = tool({ name: "look", effect: "read", retries: 1, execute: failingOnce(log) });
    return agent({ name: "flaky", tools: [look], model: scriptedModel([{ toolCalls: [{ name: "look" }] }, "Done."]) });
  };

  test.each([
    ["model", (log) => agent({ name: "flaky", model: { id: "flaky", generate: async () => failingOnce(log)() } })],
    ["tool", calling],
    [
      "task",
      (log) => graph({ name: "flaky", tasks: { look: { effect: "read", retries: 1, execute: failingOnce(log) } } }),
    ],
  ])("while a %s waits to be tried again", async (_, flaky) => {
    const log = [];
    const runtime = await start({ agents: [flaky(log), clerk(log)], workers: 1, modelRetryDelayMs: 200 });
    const runs = [runtime.run("flaky", "Go", { priority: 1 })];
    while (log.length === 0) await new Promise(setImmediate);
    runs.push(runtime.run("clerk", "other"));
    expect(await Promise.all(runs)).toMatchObject([{ status: "SUCCEEDED" }, { status: "SUCCEEDED" }]);
    expect(log).toEqual(["tried", "other", "tried"]);
  });

  test("while runs wait for a model's rate limit", async () => {
    const seen = [];
    const other = agent({ name: "other", model: scriptedModel(["Hi."]) });
    const runtime = await start({
      agents: [clerk(seen), other],
      workers: 1,
      models: { clerk: { requestsPerMinute: 1 } },
    });
    const [first, ...waiting] = await spawnMany(runtime, 3);
    await first.result();

    expect(await runtime.run(other, "Hi")).toMatchObject({ status: "SUCCEEDED" });
    await Promise.all(waiting.map((handle) => handle.cancel()));
    expect([seen, runtime.load().running]).toEqual([["0"], 0]);
  });

  test("and requests that then wait for the worker are still spaced out", async () => {
    const times = [];
    const held = gate();
    const generate = () => held.opened.then(() => ({ text: "Hi.", toolCalls: [], finishReason: "stop" as const }));
    const agents = [
      clerk([], () => times.push(performance.now())),
      agent({ name: "other", model: { id: "o", generate } }),
    ];
    const runtime = await start({ agents, workers: 1, models: { clerk: { requestsPerMinute: 1000 } } });
    const handles = [...(await spawnMany(runtime, 4)), await runtime.spawn("other", "Hi")];
    setTimeout(held.open, 250);
    await results(handles);
    for (const n of [1, 2, 3]) expect(times[n] - times[n - 1]).toBeGreaterThan(30);
  });
});
