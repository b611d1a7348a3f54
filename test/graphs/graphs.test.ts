import { setTimeout as sleep } from "node:timers/promises";
import { agent, graph, memoryStore, sqliteStore, TroupeError } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { resultsSeenBy } from "../support/calls.ts";
import { clerk, fail, hangUp, held, statusesOf, untilTask } from "../support/graphs.ts";
import { eventually } from "../support/ledger-world.ts";
import { DAY } from "../support/workflows.ts";
import { scratchStorePath, start } from "../support/world.ts";

const id = "it";
const one = { execute: () => 1 };
const open = (tasks, options = {}, settings = {}) =>
  start({ agents: [graph({ name: "g", tasks, ...options })], ...settings });

const refuse = () => Promise.reject(new TroupeError("TOOL_FAILED", "Down."));

test("a two-step and a three-step branch feed a join, which runs once with both results", async () => {
  const slow = held("a1");
  const join = vi.fn(({ results }) => results);
  const runtime = await open({
    a1: { execute: slow.execute },
    a2: { after: ["a1"], execute: ({ results }) => `${results.a1} a2` },
    b1: one,
    b2: { after: ["b1"], ...one },
    b3: { after: ["b2"], execute: () => "b3" },
    join: { after: ["a2", "b3"], execute: join },
  });
  await runtime.spawn("g", "", { id });
  await untilTask(runtime, id, "b3", "succeeded");
  expect(join).not.toHaveBeenCalled();
  slow.finish();

  expect((await runtime.wait(id)).output.join).toEqual({ a2: "a1 a2", b3: "b3" });
  expect(join).toHaveBeenCalledOnce();
});

test.each([
  [{ a: { after: ["b"], ...one }, b: { afterAny: ["a"], ...one } }, /cycle: a → b → a/],
  [{ a: { after: ["toString"], ...one } }, /"a" waits for "toString", and there is no such task/],
  [{ a: { retries: 1, ...one } }, /a write is never retried/],
  [{ "a[0]": one }, /none of/],
  [{ ["__proto__"]: one }, /no result can have that name/],
  [{ a: { agent: clerk({}), graph: clerk({}) } }, /not both/],
  [{ a: { agent: clerk({}), retryIf: () => true } }, /retryIf.*is for a function/s],
  [{ a: {} }, /task "a".*execute/s],
])("a bad definition is refused by name (%#)", (tasks, message) => {
  expect(() => graph({ name: "g", tasks })).toThrow(message);
});

test.each([
  [{ retryDelayMs: 2 }, [2, 4, 8]],
  [{ retryDelayMs: 2, maxRetryDelayMs: 3 }, [2, 3, 3]],
  [{ maxRetryDelayMs: 5 }, [5, 5, 5]],
])("an agent task with %o waits %o ms between its walks", async (delays, waits) => {
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers());
  const walks = [];
  const generate = async () => {
    walks.push(Date.now());
    throw new TroupeError("MODEL_BAD_REQUEST", "No.");
  };
  const failing = agent({ name: "failing", model: { id: "failing", generate }, retryDelayMs: DAY });
  const runtime = await open({ a: { agent: failing, retries: 3, ...delays } });
  const ended = runtime.run("g", "");
  for (const [index, ms] of waits.entries()) {
    while (walks.length <= index) await sleep(1);
    await sleep(20);
    vi.setSystemTime(Date.now() + ms - 1);
    await sleep(20);
    expect(walks).toHaveLength(index + 1);
    vi.setSystemTime(Date.now() + 1);
  }
  expect(await ended).toMatchObject({ status: "FAILED", error: { code: "TASK_FAILED" } });
  expect(walks).toHaveLength(4);
});

test("tasks may be named like the members of every object", async () => {
  const runtime = await open({
    constructor: { when: () => false, ...one },
    toString: one,
    hasOwnProperty: { execute() {} },
    valueOf: { after: ["constructor", "toString"], execute: ({ results }) => [results.constructor, results.toString] },
  });
  const { output } = await runtime.run("g", "");
  expect(output.valueOf).toEqual([undefined, 1]);
  expect(output.hasOwnProperty).toBeUndefined();
});

test.each([
  ["one worker", {}, { workers: 1 }],
  ["a concurrency of 1", { concurrency: 1 }, {}],
])("with %s, the highest priority among the open gates goes first", async (_, options, settings) => {
  const order = [];
  const task = (name, priority, after = []) => [name, { priority, after, execute: () => order.push(name) }];
  const tasks = [task("low", -1), task("plain", 0), task("high", 5), task("next", 3, ["high"])];
  await (await open(Object.fromEntries(tasks), options, settings)).run("g", "");
  expect(order).toEqual(["high", "next", "plain", "low"]);
});

test("urgent tasks that open late all pass those that already wait for a worker", async () => {
  const [order, slow] = [[], held()];
  const task = (name, priority, after = []) => [name, { priority, after, execute: () => order.push(name) }];
  const tasks = [task("first", 9), task("a", 0), task("b", 0), task("x", 5, ["first"]), task("y", 5, ["first"])];
  const runtime = await open(
    { ...Object.fromEntries(tasks), slow: { priority: 9, execute: slow.execute } },
    {},
    { workers: 2 },
  );
  await runtime.spawn("g", "", { id });
  await untilTask(runtime, id, "b", "succeeded");
  expect(order).toEqual(["first", "x", "y", "a", "b"]);
});

test("agent tasks and functions take their turns by priority, and so does the run that goes on after them", async () => {
  const order = [];
  const noting = (name) =>
    agent({ name, model: scriptedModel(({ messages }) => `${order.push(messages[0].content)}`) });
  const [helper, other] = [noting("helper"), noting("other")];
  const asking = (name, priority, after = []) => [name, { priority, after, agent: helper, input: () => name }];
  const tasks = Object.fromEntries([asking("x", 1), asking("a", 9), asking("b", 9, ["a"]), asking("y", 1)]);
  tasks.between = { priority: 5, execute: () => order.push("between") };
  const urgent = graph({ name: "g", tasks, merge: () => order.push("merge") });
  const runtime = await start({ agents: [urgent, other], workers: 1, store: sqliteStore(scratchStorePath()) });
  await Promise.all([runtime.run(urgent, ""), runtime.run(other, "later", { priority: -1 })]);
  expect(order).toEqual(["a", "b", "between", "x", "y", "merge", "later"]);
});

test("tasks whose functions wait for paused children go on, with fewer workers than there are tasks", async () => {
  const pay = vi.fn(() => "paid");
  const child = clerk({ pay }, { needsApproval: true });
  const all = {
    effect: "read",
    each: () => [1, 2, 3],
    execute: async (_, { run }) => (await run(child, "Pay")).output,
  };
  const runtime = await start({ agents: [graph({ name: "g", tasks: { all } }), child], workers: 1 });
  const { pending } = await runtime.run("g", "", { id });
  const { output } = await runtime.resume(id, Object.fromEntries(pending.map((item) => [item.id, { approve: true }])));
  expect(output).toEqual({ all: ["Done.", "Done.", "Done."] });
  expect(pay).toHaveBeenCalledTimes(3);
});

test.each([200, 600])(
  "when one of %i quick writes fails, no other is left unknown or made twice by a fork",
  async (count) => {
    const paid = [];
    let isDown = true;
    const pay = (n) => [`pay${n}`, { execute: () => (n === 3 && isDown ? refuse() : paid.push(n)) }];
    const runtime = await open(
      Object.fromEntries(Array.from({ length: count }, (_, n) => pay(n))),
      {},
      { store: sqliteStore(scratchStorePath()) },
    );
    expect(await runtime.run("g", "", { id })).toMatchObject({ status: "FAILED", unknownEffects: [] });
    isDown = false;
    expect((await runtime.fork(id)).status).toBe("SUCCEEDED");
    expect([paid.length, new Set(paid).size]).toEqual([count, count]);
  },
);

test("a wide graph takes up every worker that other runs give back", async () => {
  const [other, tasks] = [held(), Array.from({ length: 6 }, () => held())];
  const wide = graph({ name: "g", tasks: { ...tasks.map(({ execute }) => ({ execute })) } });
  const runtime = await start({ agents: [wide, clerk({ pay: other.execute })], workers: 5 });
  await Promise.all([1, 2, 3, 4].map(() => runtime.spawn("clerk", "")));
  await runtime.spawn("g", "", { id });
  await tasks[0].began;
  other.finish();
  await tasks[4].began;
  expect(Object.values(statusesOf(await runtime.get(id)))).toEqual([...Array(5).fill("running"), "blocked"]);
});

test("a task cannot change what a sibling sees", async () => {
  const spoil = ({ input, results }) => input.list.push("x") + results.base.push("x");
  const runtime = await open({
    base: { execute: () => ["base"] },
    spoil: { after: ["base"], execute: spoil },
    look: { after: ["base", "spoil"], execute: (slot) => ({ ...slot }) },
  });
  const { output } = await runtime.run("g", { list: [] });
  expect(output).toEqual({
    base: ["base"],
    spoil: 3,
    look: { input: { list: [] }, results: { base: ["base"], spoil: 3 } },
  });
});

test("a failed task fails the graph and stops the rest, unless it is optional", async () => {
  const slow = held();
  const runtime = await open({
    extra: { optional: true, execute: () => fail() },
    slow: { effect: "read", execute: slow.execute },
    bad: { after: ["extra"], execute: () => fail("No stock.") },
    last: { after: ["bad"], ...one },
  });
  const run = await runtime.run("g", "");
  expect(run.error).toEqual({ code: "TASK_FAILED", message: 'Task "bad" failed: No stock.' });
  expect(statusesOf(run)).toEqual({ extra: "failed", slow: "cancelled", bad: "failed", last: "cancelled" });
  expect((await slow.began).aborted).toBe(true);
});

test("a paused task holds up no other branch, and is answered while they run", async () => {
  const [slow, pay] = [held(), vi.fn()];
  const runtime = await open(
    { ask: { agent: clerk({ pay }, { needsApproval: true }) }, slow: { execute: slow.execute } },
    {},
    { workers: 2 },
  );
  await runtime.spawn("g", "Go", { id });
  await untilTask(runtime, id, "ask", "paused");
  const { status, pending } = await runtime.get(id);
  expect(status).toBe("RUNNING");

  const resumed = runtime.resume(id, { [pending[0].id]: { approve: true } });
  await untilTask(runtime, id, "ask", "succeeded");
  slow.finish();
  expect((await resumed).output).toEqual({ ask: "Done.", slow: "held" });
  expect(pay).toHaveBeenCalledOnce();
});

test("a write with an unknown outcome shows a person the task and what it was given", async () => {
  const pay = vi.fn(hangUp);
  const runtime = await open({ total: one, pay: { after: ["total"], each: () => ["ann"], execute: pay } });
  const run = await runtime.run("g", "order 7");
  expect(run.pending).toMatchObject([
    { kind: "outcome_unknown", tool: "pay[0]", args: { input: "order 7", results: { total: 1 }, item: "ann" } },
  ]);
  expect(statusesOf(run)).toEqual({ total: "succeeded", pay: "paused", "pay[0]": "paused" });
  expect((await runtime.resume(run.id, { [run.pending[0].id]: { result: "paid" } })).output.pay).toEqual(["paid"]);
  expect(pay).toHaveBeenCalledOnce();
});

test("a task, or one item, is inspected and run again alone", async () => {
  const base = vi.fn(() => 10);
  const add = vi.fn(({ results, item }) => results.base + item);
  const runtime = await open({
    base: { execute: base },
    add: { after: ["base"], effect: "read", each: () => [1, 2], execute: add },
  });
  await runtime.run("g", "in", { id });

  expect(await runtime.inspectTask(id, "add[1]")).toMatchObject({
    input: "in",
    results: { base: 10 },
    item: 2,
    index: 1,
    output: 12,
  });
  expect((await runtime.rerunTask(id, "add[1]")).output).toBe(12);
  expect(add).toHaveBeenCalledTimes(3);
  const whole = await runtime.rerunTask(id, "add");
  expect(whole.output).toEqual([11, 12]);
  expect((await runtime.fork(whole.id)).output).toEqual([11, 12]);
  await expect(runtime.rerunTask(id, "base")).rejects.toMatchObject({ code: "FORK_REPEATS_EFFECTS" });
  await expect(runtime.inspectTask(id, "add[2]")).rejects.toMatchObject({ code: "UNKNOWN_TASK" });
  expect(base).toHaveBeenCalledOnce();
});

test("a graph whose shape has changed refuses to resume, by name", async () => {
  const store = memoryStore();
  const before = await open({ pay: { execute: hangUp }, old: one, mail: one }, {}, { store });
  const { pending } = await before.run("g", "", { id });
  await before.close();

  const after = await open({ pay: one, fresh: one, mail: { after: ["pay"], ...one } }, {}, { store });
  await expect(after.resume(id, { [pending[0].id]: { retry: true } })).rejects.toMatchObject({
    code: "GRAPH_CHANGED",
    message: expect.stringMatching(/"mail" runs or waits for something else, "old" is gone/),
  });
  expect((await after.get(id)).status).toBe("PAUSED");
});

test("a fork of a failed graph repeats no finished task or item", async () => {
  const done = [];
  let isDown = true;
  const runtime = await open(
    {
      first: { agent: clerk({ pay: () => done.push("pay") }) },
      mail: {
        after: ["first"],
        each: () => ["a", "b", "c"],
        execute: ({ item }) => (item === "b" && isDown ? refuse() : done.push(item)),
      },
    },
    { concurrency: 1 },
  );
  expect((await runtime.run("g", "Go", { id })).error.message).toMatch(/mail\[1\]: Down/);
  isDown = false;
  expect((await runtime.fork(id)).status).toBe("SUCCEEDED");
  expect(done).toEqual(["pay", "a", "b", "c"]);
});

test("a fork from the middle of a fan-out has all of its items", async () => {
  const runtime = await open(
    { all: { effect: "read", each: () => [1, 2, 3], execute: ({ item }) => item } },
    { concurrency: 1 },
  );
  await runtime.run("g", "", { id });
  for await (const event of runtime.events(id)) {
    if (event.type.startsWith("task."))
      expect((await runtime.fork(id, { at: event.seq })).output).toEqual({ all: [1, 2, 3] });
  }
  expect.hasAssertions();
});

test("a write whose result could not be stored is not repeated by a fork", async () => {
  const runtime = await open({ pay: { execute: () => () => {} } });
  expect((await runtime.run("g", "", { id })).error.message).toMatch(/has run, but its result/);
  await expect(runtime.fork(id)).rejects.toMatchObject({ code: "FORK_REPEATS_EFFECTS" });
});

test("an agent calls a graph as a sub-agent, on one worker", async () => {
  const inner = graph({ name: "inner", tasks: { loud: { execute: ({ input }) => input.toUpperCase() } } });
  const outer = graph({ name: "outer", tasks: { inner: { graph: inner } }, merge: (results) => results.inner.loud });
  const model = scriptedModel([{ toolCalls: [{ name: "outer", args: { input: "tea" } }] }, "Done."]);
  const runtime = await start({ agents: [agent({ name: "boss", model, agents: [outer] })], workers: 1 });
  expect((await runtime.run("boss", "Go")).status).toBe("SUCCEEDED");
  expect(resultsSeenBy(model)).toEqual(["TEA"]);
});

/** Runs `loser` against a task that wins once `ready` resolves. */
async function race(loser, ready, { tasks = {}, agents = [] } = {}) {
  const winner = held("won");
  const first = { afterAny: ["winner", "loser"], execute: ({ results }) => results };
  const racing = graph({ name: "g", tasks: { winner: { execute: winner.execute }, loser, first, ...tasks } });
  const runtime = await start({ agents: [racing, ...agents] });
  await runtime.spawn("g", "Go", { id });
  await ready(runtime);
  winner.finish();
  await untilTask(runtime, id, "first", "succeeded");
  return runtime;
}

test("a losing read is aborted, with what only it needed", async () => {
  const [feed, shared] = [held(), held()];
  const tasks = {
    feed: { effect: "read", execute: feed.execute },
    shared: { effect: "read", execute: shared.execute },
    other: { after: ["shared"], ...one },
  };
  const runtime = await race({ after: ["feed", "shared"], ...one }, () => feed.began, { tasks });
  shared.finish();
  const run = await runtime.wait(id);
  expect(run.output).toEqual({ winner: "won", first: { winner: "won" }, shared: "held", other: 1 });
  expect(statusesOf(run)).toMatchObject({ loser: "cancelled", feed: "cancelled" });
  expect((await feed.began).aborted).toBe(true);
});

const chain = (pay, mail) =>
  graph({ name: "inner", tasks: { pay: { execute: pay }, mail: { after: ["pay"], execute: mail } } });
test.each([
  ["a function", (pay) => ({ execute: pay })],
  ["an agent", (pay, mail) => ({ agent: clerk({ pay, mail }) })],
  ["a nested graph", (pay, mail) => ({ graph: chain(pay, mail) })],
  ["a fan-out", (pay, mail) => ({ each: () => [1], graph: chain(pay, mail) })],
  ["a read's own child run", () => ({ effect: "read", execute: (_, { run }) => run("inner", "") })],
])("a loser's write is not cut off and no other follows it, in %s", async (kind, loserOf) => {
  const [pay, mail] = [held(), vi.fn()];
  const agents = kind.startsWith("a read") ? [chain(pay.execute, mail)] : [];
  const runtime = await race(loserOf(pay.execute, mail), () => pay.began, { agents });
  expect((await pay.began).aborted).toBe(false);
  expect((await runtime.get(id)).status).toBe("RUNNING");
  pay.finish();

  expect(await runtime.wait(id)).toMatchObject({ status: "SUCCEEDED", unknownEffects: [] });
  expect(mail).not.toHaveBeenCalled();
});

test("while a losing graph finishes one write, its agents start no other", async () => {
  const [pay, book, mail] = [held(), held(), vi.fn()];
  const inner = graph({
    name: "inner",
    tasks: { pay: { execute: pay.execute }, clerk: { agent: clerk({ book: book.execute, mail }) } },
  });
  const runtime = await race({ graph: inner }, () => Promise.all([pay.began, book.began]));
  book.finish();
  await eventually(async () => expect((await runtime.list({ agent: "clerk" })).runs[0].status).toBe("CANCELLED"));
  pay.finish();

  expect(await runtime.wait(id)).toMatchObject({ status: "SUCCEEDED", unknownEffects: [] });
  expect(mail).not.toHaveBeenCalled();
});

test.each([
  ["an agent", { agent: clerk({ pay: fail }, { needsApproval: true }) }, []],
  ["a write", { execute: hangUp }, [{ tool: "loser" }]],
])("a paused loser takes its question with it: %s", async (_, loser, unknownEffects) => {
  const runtime = await race(loser, (runtime) => untilTask(runtime, id, "loser", "paused"));
  const run = await runtime.wait(id);
  expect(run).toMatchObject({ status: "SUCCEEDED", pending: [], unknownEffects });
  expect(statusesOf(run).loser).toBe("cancelled");
});

test("a paused fan-out that loses after a resume has its items cancelled", async () => {
  const runtime = await open({
    winner: { execute: hangUp },
    loser: { each: () => ["Go"], agent: clerk({ pay: fail }, { needsApproval: true }) },
    first: { afterAny: ["winner", "loser"], ...one },
  });
  const { pending } = await runtime.run("g", "", { id });
  const run = await runtime.resume(id, { [pending.find(({ tool }) => tool === "winner").id]: { result: 1 } });
  expect(statusesOf(run)).toEqual({
    winner: "succeeded",
    loser: "cancelled",
    "loser[0]": "cancelled",
    first: "succeeded",
  });
  expect((await runtime.list({ agent: "clerk" })).runs).toMatchObject([{ status: "CANCELLED" }]);
});

test("a race fails only if all fail, and says why each did", async () => {
  const runtime = await open({
    a: { execute: () => fail("A.") },
    b: { execute: () => fail("B.") },
    first: { afterAny: ["a", "b"], ...one },
  });
  expect((await runtime.run("g", "")).error.message).toMatch(/"first" failed.*a: A\.; b: B\./);
});

test.each(["wide", "chained"])(
  "a %s graph of thousands of tasks runs each once, and lets other work in",
  async (shape) => {
    const ran = [];
    let ranBeforeOthers = Number.POSITIVE_INFINITY;
    const task = (index) => ({
      effect: "read",
      after: shape === "chained" && index > 0 ? [`t${index - 1}`] : [],
      execute() {
        if (index === 0) setImmediate(() => (ranBeforeOthers = ran.length));
        return ran.push(index);
      },
    });
    const all = Array.from({ length: 3000 }, (_, index) => index);
    const runtime = await open(Object.fromEntries(all.map((index) => [`t${index}`, task(index)])));

    expect((await runtime.run("g", "Go.")).status).toBe("SUCCEEDED");
    expect(ran).toEqual(all);
    expect(ranBeforeOthers).toBeLessThan(all.length);
  },
);

test("the children of a wide graph spend its budget to the call", async () => {
  const model = scriptedModel(() => "Done.");
  const tasks = { all: { agent: agent({ name: "clerk", model }), each: () => Array(300).fill("Go.") } };
  const runtime = await open(tasks, { budget: { modelCalls: 200 } }, { workers: 1 });

  expect((await runtime.run("g", "Go.")).error.message).toContain("BUDGET_EXCEEDED");
  expect(model.requests).toHaveLength(200);
});

test("a task's slot can be cloned, as for a worker thread", async () => {
  const runtime = await open({ one, copy: { after: ["one"], execute: (slot) => structuredClone(slot) } });
  await runtime.run("g", "Go", { id });
  expect((await runtime.inspectTask(id, "copy")).output).toEqual({ input: "Go", results: { one: 1 } });
});
