import { agent, graph, memoryStore } from "troupe";
import { crashTest, scriptedModel } from "troupe/testing";
import { describe, expect, test, vi } from "vitest";
import { durableStores } from "../support/each-store.ts";
import { statusesOf } from "../support/graphs.ts";
import { gate, start } from "../support/world.ts";

const open = (tasks, settings = {}) => start({ agents: [graph({ name: "g", tasks })], ...settings });
const yes = ({ id }) => ({ [id]: { approve: true } });
const no = ({ id }) => ({ [id]: { approve: false, reason: "Too much." } });
const echo = agent({ name: "echo", model: scriptedModel(({ messages }) => messages.at(-1).content) });

describe.each(durableStores())("on $name", ({ make }) => {
  test("a task waits for approval across a restart, while other branches go on", async () => {
    const { store } = make();
    const pay = vi.fn(({ results }) => results.price);
    const tasks = {
      price: { execute: () => 42 },
      pay: { after: ["price"], needsApproval: true, execute: pay },
      ask: { agent: echo, needsApproval: true, input: () => `Draft ${Math.random()}` },
      other: { execute: () => 1 },
    };
    const before = await open(tasks, { store });
    const run = await before.run("g", "order 7");
    await before.close();
    const [ask, paying] = run.pending.toSorted((a, b) => a.tool.localeCompare(b.tool));
    expect(paying).toMatchObject({ kind: "approval", tool: "pay", args: { input: "order 7", results: { price: 42 } } });
    expect(statusesOf(run)).toMatchObject({ pay: "paused", ask: "paused", other: "succeeded" });
    expect([pay.mock.calls, run.children]).toEqual([[], undefined]);

    const after = await open(tasks, { store });
    const { output } = await after.resume(run.id, { ...yes(ask), ...yes(paying) });
    expect(output).toEqual({ price: 42, pay: 42, ask: ask.args.input, other: 1 });
    expect(pay).toHaveBeenCalledOnce();
  });
});

test("each item of a fan-out is asked about by itself, if the rule says so", async () => {
  const pay = vi.fn(({ item }) => item);
  const runtime = await open({
    pay: { each: () => [5, 500, 900], needsApproval: ({ item }) => item > 100, execute: pay },
  });
  const { id, pending } = await runtime.run("g", "");
  expect(pending.map(({ tool, args }) => [tool, args.item])).toEqual([
    ["pay[1]", 500],
    ["pay[2]", 900],
  ]);
  expect((await runtime.resume(id, yes(pending[1]))).pending).toEqual([pending[0]]);
  expect((await runtime.resume(id, yes(pending[0]))).output).toEqual({ pay: [5, 500, 900] });
  expect(pay).toHaveBeenCalledTimes(3);
});

test("a rejected task fails unrun, even under code that no longer asks, and a fork asks again", async () => {
  const [store, execute] = [memoryStore(), vi.fn()];
  const strict = await open({ pay: { needsApproval: true, execute } }, { store });
  const { id, pending } = await strict.run("g", "");
  const edited = strict.resume(id, { [pending[0].id]: { approve: true, args: {} } });
  await expect(edited).rejects.toMatchObject({ code: "INVALID_ANSWER" });

  const lax = await open({ pay: { execute } }, { store });
  const { error } = await lax.resume(id, no(pending[0]));
  expect(error).toMatchObject({ code: "TASK_FAILED", message: expect.stringContaining("Too much.") });
  expect(execute).not.toHaveBeenCalled();

  const forks = [await strict.fork(id), await strict.fork(id)];
  for (const fork of forks) expect((await strict.resume(fork.id, yes(fork.pending[0]))).status).toBe("SUCCEEDED");
  expect(execute).toHaveBeenCalledOnce();
});

test("a rule that throws lets nothing through", async () => {
  const execute = vi.fn();
  const runtime = await open({ pay: { needsApproval: () => Promise.reject(new Error("Down.")), execute } });
  expect((await runtime.run("g", "")).status).toBe("FAILED");
  expect(execute).not.toHaveBeenCalled();
});

test("nobody is asked about a task whose `once` key is done", async () => {
  const execute = vi.fn(() => "paid");
  const runtime = await open({ pay: { needsApproval: true, once: ({ input }) => input, execute } });
  const [first, second] = [await runtime.run("g", "7"), await runtime.run("g", "7")];
  for (const { id, pending } of [first, second]) await runtime.resume(id, yes(pending[0]));
  expect(await runtime.run("g", "7")).toMatchObject({ status: "SUCCEEDED", output: { pay: "paid" } });
  expect(execute).toHaveBeenCalledOnce();
});

test("a loser's question is withdrawn", async () => {
  const won = gate();
  const runtime = await open({
    slow: { needsApproval: true, execute: () => 1 },
    fast: { effect: "read", execute: () => won.opened },
    next: { afterAny: ["slow", "fast"], needsApproval: true, execute: () => 2 },
  });
  const { id, result } = await runtime.spawn("g", "");
  await vi.waitFor(async () => expect((await runtime.get(id)).pending).toHaveLength(1));
  won.open();
  const { pending } = await result();
  expect(pending.map(({ tool }) => tool)).toEqual(["next"]);
  expect(await runtime.resume(id, yes(pending[0]))).toMatchObject({ status: "SUCCEEDED", unknownEffects: [] });
});

test("an approval that nobody gives expires", async () => {
  const runtime = await open({ pay: { needsApproval: true, expiresAfterMs: 20, execute: () => 1 } });
  const { id } = await runtime.run("g", "");
  await vi.waitFor(async () => expect((await runtime.get(id)).status).toBe("CANCELLED"), 5000);
});

test("a graph gains tasks while a run waits, unless a started task would depend on them", async () => {
  const store = memoryStore();
  const one = { execute: () => 1 };
  const pay = { needsApproval: true, ...one };
  const before = await open({ pay, mail: { after: ["pay"], ...one } }, { store });
  const { id, pending } = await before.run("g", "");

  const tooLate = await open(
    { fraud: one, pay: { ...pay, after: ["fraud"] }, mail: { after: ["pay"], ...one } },
    { store },
  );
  await expect(tooLate.resume(id, yes(pending[0]))).rejects.toMatchObject({
    code: "GRAPH_CHANGED",
    message: expect.stringContaining('"fraud" is new, and "pay" has started without it'),
  });

  const mail = { after: ["pay", "receipt"], execute: ({ results }) => results };
  const after = await open({ pay, audit: one, receipt: { after: ["pay"], execute: () => "R1" }, mail }, { store });
  const run = await after.resume(id, yes(pending[0]));
  expect(run.output).toEqual({ pay: 1, audit: 1, receipt: "R1", mail: { pay: 1, receipt: "R1" } });
  expect(statusesOf(run).audit).toBe("succeeded");
  expect((await after.inspectTask(id, "mail")).results).toEqual({ pay: 1, receipt: "R1" });
});

test("approved tasks and items are made once, wherever the process dies", async () => {
  const setup = () => {
    const paid = [];
    const pay = { each: () => [1, 2], needsApproval: true, execute: ({ item }) => void paid.push(item) };
    const tasks = { pay, tell: { after: ["pay"], agent: echo, needsApproval: true } };
    return { agent: graph({ name: "g", tasks }), observe: () => paid.toSorted() };
  };
  expect((await crashTest({ setup, input: "go" })).findings).toEqual([]);
});
