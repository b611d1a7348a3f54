import { sqliteStore, tool } from "troupe";
import { expect, test } from "vitest";
import { z } from "zod";
import { eventually } from "../support/ledger-world.ts";
import { approving, caller, chain } from "../support/tree.mjs";
import { asking, hanging, noting, statuses } from "../support/tree-world.ts";
import { gate, scratchStorePath, start } from "../support/world.ts";

const gated = (ledger, name, options = {}) => noting(ledger, name, { needsApproval: true, ...options });

test.each([1, 2, 3])(
  "a pause at depth %i is answered at the root, in a new runtime, and repeats nothing",
  async (depth) => {
    const ledger = [];
    const path = scratchStorePath();
    const open = () =>
      start({ agents: [chain(depth, [noting(ledger, "count"), gated(ledger, "pay")])], store: sqliteStore(path) });
    const before = await open();
    const { id, pending } = await before.run("a1", "Go.");
    await before.close();
    expect(pending).toMatchObject([{ kind: "approval", tool: "pay", path: ["a1", "a2", "a3"].slice(0, depth) }]);

    const run = await (await open()).resume(id, approving(pending));
    expect(run).toMatchObject({ status: "SUCCEEDED", usage: { inputTokens: 20 * depth } });
    expect(ledger).toEqual(["count", "pay"]);
  },
);

test("some questions can be answered before others, which keep their ids", async () => {
  const ledger = [];
  const root = chain(2, [
    caller("x", [gated(ledger, "one"), gated(ledger, "two")]),
    caller("y", [gated(ledger, "three")]),
  ]);
  const runtime = await start({ agents: [root] });
  const { id, pending } = await runtime.run(root, "Go.");
  for (const [index, item] of pending.entries())
    expect((await runtime.resume(id, approving([item]))).pending).toEqual(pending.slice(index + 1));
  expect(ledger).toEqual(pending.map((item) => item.tool));
  expect((await runtime.get(id)).output).toBe("a1(a2(x(one,two),y(three)))");
});

test("a child that is still busy can be answered", async () => {
  const paid = gate();
  const pay = tool({ name: "pay", needsApproval: true, execute: () => paid.open("seen") });
  const runtime = await start({ agents: [chain(3, [pay, tool({ name: "watch", execute: () => paid.opened })])] });
  const { id } = await runtime.spawn("a1", "Go.");
  const { status, pending } = await asking(runtime, id);

  expect(status).toBe("RUNNING");
  expect((await runtime.resume(id, approving(pending))).output).toContain("seen");
});

test("a wrong answer is refused before it is stored, and so is one given to the child", async () => {
  const inputSchema = z.object({ input: z.string().refine((text) => text !== "bad") });
  const runtime = await start({ agents: [chain(3, [gated([], "pay", { inputSchema })])] });
  const { id, pending, children } = await runtime.run("a1", "Go.");
  const child = await runtime.get(children[0].id);

  for (const answer of [{ result: 1 }, { approve: true, args: { input: "bad" } }])
    await expect(runtime.resume(id, { [pending[0].id]: answer })).rejects.toMatchObject({ code: "INVALID_ANSWER" });
  await expect(runtime.resume(child.id, approving(child.pending))).rejects.toThrow(`Answer its root, "${id}"`);
  expect((await runtime.resume(id, approving(pending))).status).toBe("SUCCEEDED");
});

test("of two racing answers from two runtimes, one counts", async () => {
  const ledger = [];
  const path = scratchStorePath();
  const agents = [chain(3, [gated(ledger, "pay")])];
  const runtimes = [
    await start({ agents, store: sqliteStore(path) }),
    await start({ agents, store: sqliteStore(path) }),
  ];
  const { id, pending } = await runtimes[0].run("a1", "Go.");
  const raced = await Promise.allSettled(
    runtimes.map((runtime, n) => runtime.resume(id, { [pending[0].id]: { approve: n === 0 } })),
  );

  expect(raced.map(({ value, reason }) => value?.status ?? reason.code).sort()).toEqual([
    "ALREADY_ANSWERED",
    "SUCCEEDED",
  ]);
  expect(ledger).toEqual(raced[0].value ? ["pay"] : []);
});

test("a child's question that expires cancels the tree", async () => {
  const runtime = await start({ agents: [chain(3, [gated([], "pay", { expiresAfterMs: 50 })])] });
  const { id } = await runtime.run("a1", "Go.");
  await eventually(async () => expect((await runtime.get(id)).error?.code).toBe("WAIT_EXPIRED"));
  expect(Object.values(await statuses(runtime))).toEqual(Array(3).fill("CANCELLED"));
});

test("an answer that was in time counts, however late it reaches the child", async () => {
  const ledger = [];
  const go = gate();
  const root = chain(2, [gated(ledger, "pay", { expiresAfterMs: 500 })]);
  const runtime = await start({
    agents: [root, caller("hog", [tool({ name: "hog", execute: () => go.opened })])],
    workers: 1,
  });
  const { id, pending } = await runtime.run(root, "Go.");
  await runtime.spawn("hog", "Go.");
  const resumed = runtime.resume(id, approving(pending));
  await eventually(() => expect(Date.now()).toBeGreaterThan(Date.parse(pending[0].expiresAt)));
  go.open();

  expect((await resumed).output).toBe("a1(a2(pay))");
});

test("a child's unknown outcome is ruled on at the root", async () => {
  const runtime = await start({ agents: [chain(3, [hanging([], "pay", { timeoutMs: 5 })])] });
  const { id, pending } = await runtime.run("a1", "Go.");

  expect(pending).toMatchObject([{ kind: "outcome_unknown", tool: "pay", path: ["a1", "a2", "a3"] }]);
  expect((await runtime.resume(id, { [pending[0].id]: { result: "paid" } })).output).toBe("a1(a2(a3(paid)))");
});

test("a runtime with no agents cancels a paused tree", async () => {
  const path = scratchStorePath();
  const runtime = await start({ agents: [chain(3, [gated([], "pay")])], store: sqliteStore(path) });
  const { id } = await runtime.run("a1", "Go.");
  await runtime.close();

  const bare = await start({ store: sqliteStore(path) });
  expect(await bare.cancel(id)).toMatchObject({ status: "CANCELLED", pending: [] });
  expect(Object.values(await statuses(bare))).toEqual(Array(3).fill("CANCELLED"));
});

test.each([1, 2, 3])("a paused child under %i levels is cancelled alone, and the rest go on", async (depth) => {
  const ledger = [];
  const runtime = await start({
    agents: [chain(depth, [caller("x", [gated(ledger, "one")]), caller("y", [gated(ledger, "two")])])],
  });
  const { id, pending } = await runtime.run("a1", "Go.");
  await runtime.cancel((await runtime.list({ agent: "x" })).runs[0].id);

  const rest = pending.filter((item) => item.tool === "two");
  expect((await runtime.get(id)).pending).toEqual(rest);
  expect((await runtime.resume(id, approving(rest))).output).toMatch(/"x" ended as CANCELLED.*y\(two\)/);
  expect(ledger).toEqual(["two"]);
});

/** An agent whose one tool runs these agents side by side, with `context.run`. */
function running(agents, options = {}) {
  const execute = async (_, { run }) =>
    (await Promise.all(agents.map((child) => run(child, "Go.")))).map(({ output }) => output).join();
  return [caller("boss", [tool({ name: "fan", execute, ...options })]), ...agents];
}

test("context.run makes children side by side on one worker, and the tool's time limit stands still", async () => {
  const slow = tool({ name: "slow", execute: () => new Promise((resolve) => setTimeout(resolve, 300, "late")) });
  const runtime = await start({ agents: running([caller("x", [slow]), caller("y")], { timeoutMs: 200 }), workers: 1 });
  expect((await runtime.run("boss", "Go.")).output).toBe("boss(x(late),y())");
});

test.each(["read", "idempotent", "write"])("a %s tool whose child pauses joins that child again", async (effect) => {
  const ledger = [];
  const agents = running([caller("x", [gated(ledger, "pay")]), caller("y", [noting(ledger, "count")])], { effect });
  const runtime = await start({ agents, workers: 1 });
  const { id, pending } = await runtime.run("boss", "Go.");
  let run = await runtime.resume(id, approving(pending));
  expect(run.pending.map(({ kind }) => kind)).toEqual(effect === "write" ? ["outcome_unknown"] : []);
  if (effect === "write") run = await runtime.resume(id, { [run.pending[0].id]: { retry: true } });

  expect(run.output).toBe("boss(x(pay),y(count))");
  expect(ledger).toEqual(["count", "pay"]);
});

test("reconcile's children are its own", async () => {
  const reconcile = async (_, { run }) => ({ result: (await run("auditor", "Go.")).output });
  const runtime = await start({
    agents: [...running([caller("x", [gated([], "pay")])], { reconcile }), caller("auditor")],
  });
  const { id, pending } = await runtime.run("boss", "Go.");
  expect((await runtime.resume(id, approving(pending))).output).toBe("boss(auditor())");
});

test("a run is left untouched by code that no longer has its child's agent", async () => {
  const path = scratchStorePath();
  const agents = running([caller("x", [gated([], "pay")])], { effect: "read" });
  const { id, pending } = await (await start({ agents, store: sqliteStore(path) })).run("boss", "Go.");
  const lacking = await start({ agents: [agents[0]], store: sqliteStore(path) });

  await expect(lacking.resume(id, approving(pending))).rejects.toMatchObject({ code: "UNKNOWN_AGENT" });
  expect((await lacking.get(id)).pending).toEqual(pending);
});
