import { agent, graph, remoteAgent, sqliteStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { resultsSeenBy } from "../support/calls.ts";
import { eventually } from "../support/ledger-world.ts";
import { approving, caller, calls, chain } from "../support/tree.mjs";
import { hanging, noting, statuses } from "../support/tree-world.ts";
import { collect, gate, scratchStorePath, start, textOf } from "../support/world.ts";

test.each([
  agent({ name: "billing", model: scriptedModel([]) }),
  graph({ name: "report", tasks: { sales: { execute: () => 1 } } }),
  remoteAgent({ name: "far", description: "Elsewhere." }),
])("listing $name under tools is refused, with the option to use", (callee) => {
  expect(() => agent({ name: "desk", model: scriptedModel([]), tools: [callee] })).toThrow(/tools\.0.*under `agents`/);
});

test("sub-agents called in one turn work at the same time, each in a run of its own", async () => {
  const met = [gate(), gate()];
  const meeting = (n) =>
    agent({
      name: `m${n}`,
      model: scriptedModel([
        () => {
          met[n].open(`met ${n}`);
          return met[1 - n].opened;
        },
      ]),
    });
  const runtime = await start({ agents: [caller("boss", [meeting(0), meeting(1)])] });
  const run = await runtime.run("boss", "Go.", { userId: "u1" });

  expect(run.output).toBe("boss(met 1,met 0)");
  expect(await runtime.get(run.children[1].id)).toMatchObject({ agent: "m1", parentId: run.id, userId: "u1" });
});

test("a sub-agent takes its inputSchema, and wrong arguments go back to the model", async () => {
  const clerk = caller("clerk", [], { inputSchema: z.object({ order: z.int() }) });
  const toolCalls = [{ order: 7 }, { order: "x" }].map((args) => ({ name: "clerk", args }));
  const model = scriptedModel([{ toolCalls }, "Done."]);
  const runtime = await start({ agents: [agent({ name: "boss", model, agents: [clerk] })] });
  const { children } = await runtime.run("boss", "Go.");

  expect(resultsSeenBy(model)).toEqual(["clerk()", expect.stringContaining("order")]);
  expect(children).toHaveLength(1);
  expect((await runtime.get(children[0].id)).input).toEqual({ order: 7 });
});

test("five levels finish on one worker with room for one in the queue", async () => {
  const runtime = await start({ agents: [chain(5, [caller("x"), caller("y")])], workers: 1, maxQueued: 1 });
  const runs = await Promise.all([runtime.run("a1", "Go."), runtime.run("a1", "Go.")]);
  expect(runs.map(({ output }) => output)).toEqual(Array(2).fill("a1(a2(a3(a4(a5(x(),y())))))"));
});

test("sub-agents stay offered among many tools", async () => {
  const tools = Array.from({ length: 30 }, (_, n) => noting([], `tool${n}`));
  const model = scriptedModel(["Done."]);
  const boss = agent({ name: "boss", model, tools, agents: [caller("clerk")], handoffs: [caller("legal")] });
  await (await start({ agents: [boss] })).run(boss, "Hello");

  const offered = model.requests[0].tools.map(({ name }) => name);
  expect(offered).toEqual(expect.arrayContaining(["clerk", "transfer_to_legal"]));
  expect(offered.length).toBeLessThan(20);
});

test("a child has its parent's scopes and no more", async () => {
  const ledger = [];
  const root = chain(3, [noting(ledger, "view", { scopes: ["view"] }), noting(ledger, "pay", { scopes: ["pay"] })]);
  await (await start({ agents: [root] })).run(root, "Go.", { scopes: ["view"] });
  expect(ledger).toEqual(["view"]);
});

test("usage adds up the same for each run, through a pause, with one model shared", async () => {
  const model = scriptedModel(({ messages, tools }) => {
    if (tools.length === 0) return { text: "Hi.", usage: { inputTokens: 50, outputTokens: 0 } };
    return {
      ...(messages.length === 1 ? calls("clerk", "pay") : { text: "Done." }),
      usage: { inputTokens: 100, outputTokens: 0 },
    };
  });
  const tools = [noting([], "pay", { needsApproval: true })];
  const boss = agent({ name: "boss", model, tools, agents: [agent({ name: "clerk", model })] });
  const runtime = await start({ agents: [boss] });
  for (const id of ["first", "second"]) {
    const { pending } = await runtime.run(boss, "Go.", { id });
    expect((await runtime.resume(id, approving(pending))).usage).toMatchObject({
      inputTokens: 250,
      own: { inputTokens: 200 },
    });
  }
});

test.each([false, true])("siblings spend one budget (after a pause: %s)", async (needsApproval) => {
  const tools = [noting([], "ask", { needsApproval }), noting([], "look")];
  const model = scriptedModel(({ messages }) => calls(messages.length === 1 ? "ask" : "look"));
  const boss = caller(
    "boss",
    ["x", "y", "z"].map((name) => agent({ name, model, tools })),
  );
  const runtime = await start({ agents: [boss] });
  const run = await runtime.run(boss, "Go.", { budget: { modelCalls: 20 } });
  const { error, usage } = await runtime.resume(run.id, approving(run.pending));

  expect(error.code).toBe("BUDGET_EXCEEDED");
  expect(usage.modelCalls).toBe(model.requests.length + 1);
  expect(usage.modelCalls).toBeLessThanOrEqual(22);
});

test.each([
  [1, "DEPTH_LIMIT"],
  [2, "FAN_OUT_LIMIT"],
  [10, "FAN_OUT_LIMIT"],
])("an agent that calls itself %i times a turn ends cheaply with %s", async (width, code) => {
  const model = scriptedModel(() => calls(...Array(width).fill("loop")));
  const loop = agent({ name: "loop", model, agents: () => [loop] });
  const runtime = await start({ agents: [loop], store: sqliteStore(scratchStorePath()) });

  expect((await runtime.run(loop, "Go.")).error).toEqual({ code, message: expect.stringContaining("loop → loop") });
  expect(model.requests.length).toBeLessThanOrEqual(201);
  for (const status of ["READY", "RUNNING"]) expect((await runtime.list({ status })).runs).toEqual([]);
});

test("a run fails past maxChildren", async () => {
  const runtime = await start({ agents: [caller("boss", [caller("x"), caller("y")])], maxChildren: 1 });
  expect((await runtime.run("boss", "Go.")).error.code).toBe("FAN_OUT_LIMIT");
});

test("a cancel aborts every descendant's model and tools, and their unknown effects come up", async () => {
  const ledger = [];
  const thinker = agent({
    name: "thinker",
    model: scriptedModel([(_, { signal }) => hanging(ledger, "think").execute({}, { signal })]),
  });
  const runtime = await start({ agents: [chain(3, [hanging(ledger, "pay"), thinker])] });
  const handle = await runtime.spawn("a1", "Go.");
  await eventually(() => expect(ledger).toHaveLength(2));

  expect(await handle.cancel()).toMatchObject({
    status: "CANCELLED",
    unknownEffects: [{ tool: "pay" }],
    usage: { inputTokens: 36, estimatedCalls: 1 },
  });
  expect(ledger.toSorted()).toEqual(["pay", "pay aborted", "think", "think aborted"]);
  expect(Object.values(await statuses(runtime))).toEqual(Array(4).fill("CANCELLED"));
});

test("a parent's timeout cancels its children, and a child's is told to the parent's model", async () => {
  const hasty = caller("boss", [caller("hasty", [hanging([], "pay")], { timeoutMs: 200 })]);
  const runtime = await start({ agents: [chain(2, [hanging([], "pay")]), hasty] });
  const [parent, child] = await Promise.all([runtime.run("a1", "Go.", { timeoutMs: 200 }), runtime.run(hasty, "Go.")]);

  expect(parent).toMatchObject({ error: { code: "RUN_TIMEOUT" }, unknownEffects: [{ tool: "pay" }] });
  expect(child).toMatchObject({
    output: expect.stringMatching(/RUN_TIMEOUT.*may or may not/),
    unknownEffects: [{ tool: "pay" }],
  });
  expect(await statuses(runtime)).toEqual({ a1: "FAILED", a2: "CANCELLED", boss: "SUCCEEDED", hasty: "FAILED" });
});

test("close lets a tree finish, though its children have yet to start", async () => {
  const runtime = await start({ agents: [chain(4, [])] });
  const handle = await runtime.spawn("a1", "Go.");
  await runtime.close({ drainMs: 20_000 });
  expect((await handle.result()).output).toBe("a1(a2(a3(a4())))");
});

const outline = (events) =>
  events.flatMap(({ type, path, tool }) =>
    /^tool\.(started|finished)|settled/.test(type) ? `${path.join("/")} ${tool ?? "settled"}` : [],
  );

test("children's events come in order with their paths: live, replayed, elsewhere and after an id", async () => {
  const path = scratchStorePath();
  const [reached, go] = [gate(), gate()];
  const pay = tool({
    name: "pay",
    execute: () => {
      reached.open();
      return go.opened;
    },
  });
  const runtime = await start({ agents: [chain(3, [pay])], store: sqliteStore(path) });
  const other = await start({ store: sqliteStore(path) });
  const streamed = collect(runtime.stream("a1", "Go.", { id: "r" }));
  await reached.opened;
  const followed = collect(other.events("r"));
  go.open("paid");

  const live = await streamed;
  const down = ["a1 a2", "a1/a2 a3", "a1/a2/a3 pay"];
  for (const events of [live, await followed, await collect(runtime.events("r"))])
    expect(outline(events)).toEqual([...down, ...down.toReversed(), "a1 settled"]);
  expect(textOf(live.filter(({ path, rootId }) => path.length === 3 && rootId === "r"))).toBe("a3(paid)");

  const own = (type) => live.find((event) => event.type === type && event.runId === "r").id;
  expect(outline(await collect(other.events("r", { after: own("child.started") })))).toEqual(outline(live).slice(1));
  expect(outline(await collect(other.events("r", { after: own("tool.finished") })))).toEqual(["a1 settled"]);
});

test.each(["agents", "handoffs"])("a parent with post hooks lets none of the text of its %s out", async (kind) => {
  const inner = caller("inner", [agent({ name: "deep", model: scriptedModel(["secret"]) })]);
  const model = scriptedModel([calls(kind === "agents" ? "inner" : "transfer_to_inner"), "secret"]);
  const boss = agent({ name: "boss", model, [kind]: [inner], hooks: { post: [() => "clean"] } });
  const events = await collect((await start({ agents: [boss] })).stream(boss, "Go."));

  expect(textOf(events)).toBe("clean");
  expect(JSON.stringify(events)).not.toContain("secret");
});

test("a fork of a tree that was cancelled in a pause, and a fork of that, repeat no effect", async () => {
  const ledger = [];
  const runtime = await start({
    agents: [chain(3, [noting(ledger, "hold"), noting(ledger, "pay", { needsApproval: true })])],
  });
  const forkOf = async ({ id }) => runtime.fork((await runtime.cancel(id)).id);
  const fork = await forkOf(await forkOf(await runtime.run("a1", "Go.")));
  const done = await runtime.resume(fork.id, approving(fork.pending));

  expect(done.output).toBe("a1(a2(a3(hold,pay)))");
  expect((await runtime.fork(done.id)).output).toBe(done.output);
  expect(ledger).toEqual(["hold", "pay"]);
});

test("a fork hands a child's external call out again only when told to", async () => {
  const runtime = await start({ agents: [chain(3, [tool({ name: "ship", external: true })])] });
  const { id } = await runtime.run("a1", "Go.");

  await expect(runtime.fork(id)).rejects.toMatchObject({ code: "FORK_REPEATS_EFFECTS" });
  expect((await runtime.fork(id, { repeatEffects: true })).pending).toMatchObject([{ tool: "ship" }]);
});
