import { getEventListeners } from "node:events";
import fc from "fast-check";
import { agent } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { blocker, greeter, payer } from "../support/cast.ts";
import { recordingLogger, start } from "../support/world.ts";

async function oneBusyWorker(options = {}) {
  const model = scriptedModel(["Done."]);
  const busy = blocker();
  const runtime = await start({ agents: [agent({ name: "clerk", model }), busy.agent], workers: 1, ...options });
  const served = () => model.requests.map(({ messages }) => messages.at(-1)?.content);
  return { runtime, served, ...(await busy.occupy(runtime)) };
}

test("runs start by priority, then deadline, then arrival, and cancelled ones never do", async () => {
  const job = fc.record({
    priority: fc.integer({ min: -1, max: 1 }),
    year: fc.constantFrom(3000, 3001, 0),
    cancelled: fc.boolean(),
  });
  const inOrder = fc.asyncProperty(fc.array(job, { maxLength: 30, size: "max" }), async (jobs) => {
    const { runtime, served, release } = await oneBusyWorker();
    const handles = [];
    for (const [i, { priority, year }] of jobs.entries()) {
      handles.push(await runtime.spawn("clerk", `${i}`, { priority, deadline: year ? new Date(year, 0) : undefined }));
    }
    await Promise.all(handles.filter((_, i) => jobs[i].cancelled).map((handle) => handle.cancel()));
    await Promise.all([release(), ...handles.map((handle) => handle.result())]);

    const expected = [...jobs.entries()]
      .filter(([, { cancelled }]) => !cancelled)
      .sort(([, a], [, b]) => b.priority - a.priority || (a.year || 9999) - (b.year || 9999));
    expect(served()).toEqual(expected.map(([i]) => `${i}`));
  });
  await fc.assert(inOrder, { seed: 2, numRuns: 30 });
});

test("a run whose deadline passes in the queue calls no model, and the next one gets its worker", async () => {
  const { runtime, served, release } = await oneBusyWorker();
  const late = runtime.run("clerk", "late", { deadline: new Date(Date.now() - 1) });
  const next = runtime.run("clerk", "next");
  await release();
  expect(await late).toMatchObject({ status: "TIMEOUT", error: { code: "DEADLINE_PASSED" }, steps: [] });
  await next;
  expect(served()).toEqual(["next"]);
});

test("runs leave the queue at their deadlines, and make room for a fresh one", async () => {
  const { runtime, served, release } = await oneBusyWorker({ maxQueued: 3 });
  const deadline = new Date(Date.now() + 100);
  const late = [{}, { sessionId: "s" }, { sessionId: "s" }].map((more) =>
    runtime.run("clerk", "late", { deadline, ...more }),
  );
  for (const run of await Promise.all(late))
    expect(run).toMatchObject({ status: "TIMEOUT", error: { code: "DEADLINE_PASSED" } });
  const fresh = await Promise.all([{}, {}, { sessionId: "s" }].map((more) => runtime.spawn("clerk", "fresh", more)));
  await release();
  await Promise.all(fresh.map((handle) => handle.result()));
  expect(served()).toEqual(["fresh", "fresh", "fresh"]);
});

test("a full queue rejects new runs, lets callers join queued ones, and leaves the id free", async () => {
  const { runtime, served, release } = await oneBusyWorker({ maxQueued: 1 });
  await runtime.spawn("clerk", "first", { id: "first" });
  const rejected = await runtime.run("clerk", "second", { id: "second" });
  expect(rejected).toMatchObject({ status: "REJECTED", error: { code: "QUEUE_FULL" } });
  const joined = await runtime.spawn("clerk", "first", { id: "first" });
  await release();
  expect((await joined.result()).status).toBe("SUCCEEDED");
  expect((await runtime.run("clerk", "other", { id: "second" })).status).toBe("SUCCEEDED");
  expect(served()).toEqual(["first", "other"]);
});

test("every caller in a flood is told that the queue is full", async () => {
  const { runtime } = await oneBusyWorker({ maxQueued: 0 });
  const runs = await Promise.all(Array.from({ length: 1500 }, (_, i) => runtime.run("clerk", "Go", { id: `${i}` })));
  expect(new Set(runs.map((run) => run.error?.code))).toEqual(new Set(["QUEUE_FULL"]));
});

test("the least loaded worker takes the next run", async () => {
  const busy = blocker();
  const workerOf = {};
  const inspect = ({ type, event, actorRef }) => {
    if (type === "@xstate.event" && event.type === "work") workerOf[event.id] = actorRef.id;
  };
  const runtime = await start({ agents: [busy.agent], workers: 2, slotsPerWorker: 3, inspect });
  const runs = [];
  for (let i = 0; i < 4; i++) runs.push(await busy.occupy(runtime));
  const onFirst = runs.filter(({ id }) => workerOf[id] === "worker-1");
  expect(onFirst).toHaveLength(2);

  for (const run of onFirst) await run.release();
  const later = [];
  for (let i = 0; i < 5; i++) later.push(workerOf[(await busy.occupy(runtime)).id]);
  expect(later.slice(0, 2)).toEqual(["worker-1", "worker-1"]);
  expect(later.slice(2).sort()).toEqual(["worker-1", "worker-2", undefined]);
});

test("the defaults allow 10,000 queued runs and 4 MB of input", async () => {
  const { runtime, release } = await oneBusyWorker();
  const runs = Array.from({ length: 10_000 }, (_, i) => runtime.run("clerk", i ? "Go" : "x".repeat(4 * 2 ** 20)));
  await release();
  expect(new Set((await Promise.all(runs)).map((run) => run.status))).toEqual(new Set(["SUCCEEDED"]));
});

test("one signal cancels any number of runs through one listener", async () => {
  const { runtime, served } = await oneBusyWorker();
  const shutdown = new AbortController();
  const runs = Array.from({ length: 20 }, () => runtime.run("clerk", "Go", { signal: shutdown.signal }));
  expect(getEventListeners(shutdown.signal, "abort")).toHaveLength(1);
  shutdown.abort();
  expect(new Set((await Promise.all(runs)).map((run) => run.status))).toEqual(new Set(["CANCELLED"]));
  expect(served()).toEqual([]);
});

test("a signal that aborts after the run has paused leaves it paused", async () => {
  const runtime = await start({ agents: [payer({ needsApproval: true })] });
  const request = new AbortController();
  const { id, pending } = await runtime.run("payer", "Go", { signal: request.signal });
  request.abort();
  expect((await runtime.resume(id, { [pending[0].id]: { approve: true } })).status).toBe("SUCCEEDED");
});

test("the inspector sees every actor, and the inner states that status hides", async () => {
  const seen = [];
  const runtime = await start({ agents: [payer()], inspect: { next: (event) => seen.push(event) } });
  const { id } = await runtime.run("payer", "Go");
  const actors = seen.filter(({ type }) => type === "@xstate.actor").map(({ actorRef }) => actorRef.id);
  expect(actors).toEqual(["supervisor", "scheduler", `payer ${id}`, "lifecycle", "worker-1", "call 1.1"]);
  const inner = ["preparing", "thinking", "acting"].map((RUNNING) => ({ RUNNING }));
  expect(seen.map(({ snapshot }) => snapshot?.value)).toEqual(expect.arrayContaining([...inner, "SUCCEEDED"]));
});

const throws = () => {
  throw new Error("Boom.");
};

test.each([
  ["throws", throws],
  ["throws null", () => AbortSignal.abort(null).throwIfAborted()],
  ["rejects", async () => throws()],
])("an inspector, logger, listener, tool or step that %s harms nothing else", async (_, fail) => {
  const steps = [{ before: "execute", step: { name: "broken", run: fail } }];
  const clumsy = agent({ name: "clumsy", model: scriptedModel(["Hi."]), steps });
  const logger = { ...recordingLogger(), debug: fail, info: fail, warn: fail, error: fail };
  const runtime = await start({
    agents: [clumsy, payer({ execute: fail }), greeter],
    workers: 1,
    inspect: fail,
    logger,
  });
  let settled = 0;
  runtime.on(fail);
  runtime.on(({ type }) => type === "run.settled" && settled++);

  const runs = await Promise.all(["clumsy", "payer", "greeter"].map((name) => runtime.run(name, "Go")));
  expect(runs.map((run) => run.error?.code ?? run.output)).toEqual(["STEP_FAILED", "Paid.", "Hello."]);
  expect(settled).toBe(3);
});
