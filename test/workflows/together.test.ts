// Workflows and waits beside the other features: children, forks, sessions, budgets and forgetting.
import { setTimeout as delay } from "node:timers/promises";
import { agent, graph, memoryStore, TroupeError, tool, workflow } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { DAY, ended, pausedOn, waitsOf } from "../support/workflows.ts";
import { gate, start } from "../support/world.ts";

const flow = (run, name = "flow") => workflow({ name, run });
const sure = (message) => new TroupeError("TOOL_FAILED", message);
const above = (child, name) =>
  flow(async (input, context) => (await context.run(child, input, { key: "c" })).output, name);

test("steps whose names look like a fan-out's items are not taken for repeats of each other", async () => {
  const paid = [];
  const paying = flow(async (_, context) => {
    await context.step("pay[0]", () => Promise.reject(new Error("Late")), { effect: "idempotent" }).catch(() => {});
    await context.step("pay[1]", () => paid.push(1));
  });
  const run = await (await start({ agents: [paying] })).run(paying, {});
  expect([run.status, paid]).toEqual(["SUCCEEDED", [1]]);
});

test.each(["a step", "a child"])(
  "a receive that %s leaves open does not put later signals out of order",
  async (where) => {
    const [lose, sent] = [gate(), gate()];
    const giveUp = (context) => Promise.race([context.receive("x"), context.run("quick", {})]).then(() => {});
    const quick = flow((_, context) => context.step("hold", () => lose.opened), "quick");
    const inner = flow((_, context) => giveUp(context), "inner");
    const middle = flow(async (_, context) => {
      const busy = context.step("busy", () => sent.opened);
      await (where === "a step" ? context.step("try", giveUp, { effect: "read" }) : context.run(inner, {}));
      const got = [(await context.receive("x")).data, (await context.receive("x")).data];
      return busy.then(() => got);
    }, "middle");
    const runtime = await start({ agents: [above(middle, "top"), middle, inner, quick] });
    const { id } = await runtime.spawn("top", {});
    const asks = (pattern) =>
      vi.waitFor(async () => expect((await runtime.get(id)).pending.at(-1)?.id).toMatch(pattern));
    await asks(/signal:x:1$/);
    lose.open();
    await asks(/^[^/]*\/workflow:signal:x:1$/);
    for (const n of [1, 2]) await runtime.signal(id, "x", n);
    sent.open();
    expect((await ended(runtime, id)).output).toEqual([1, 2]);
  },
);

test.each(["itself", "a child"])("a fork has the signals that its origin had yet to receive, in %s", async (where) => {
  let isMended = false;
  const taking = flow(async (_, context) => {
    await context.receive("go");
    const first = await context.receive("n");
    await context.step("check", () => isMended || Promise.reject(sure("Broken")));
    return [first.data, (await context.receive("n")).data];
  });
  const parent = flow(async (_, context) => {
    const { output, error } = await context.run(taking, {});
    return output ?? Promise.reject(new Error(error.message));
  }, "parent");
  const runtime = await start({ agents: [taking, parent] });
  const { id } = await runtime.run(where === "itself" ? taking : parent, {});
  for (const n of [1, 2]) await runtime.signal(id, "n", n);
  await runtime.signal(id, "go");
  const failed = await ended(runtime, id);
  expect([failed.status, failed.tasks.at(-1).status]).toEqual(["FAILED", "failed"]);
  isMended = true;
  expect((await ended(runtime, (await runtime.fork(id)).id)).output).toEqual([1, 2]);
});

test("a fork keeps a timer's time, but not the wait before a retry, and spawns nothing again", async () => {
  let isMended = false;
  const later = flow(() => "done", "later");
  const waiting = flow(async (_, context) => {
    await context.spawn(later, {});
    const get = () => isMended || Promise.reject(new Error("Down"));
    await Promise.all([
      context.sleep("long", 2 * DAY),
      context.step("get", get, { effect: "read", retries: 1, retryDelayMs: DAY }),
    ]);
  });
  const runtime = await start({ agents: [waiting, later] });
  const { id, pending } = await runtime.run(waiting, {});
  await runtime.cancel(id);
  const again = await runtime.fork(id);
  expect(waitsOf(again)).toEqual(["timer long", "timer get"]);
  expect(again.pending[0].wakeAt).toBe(pending[0].wakeAt);
  isMended = true;
  expect(waitsOf(await runtime.fork(id))).toEqual(["timer long"]);
  expect((await runtime.list({ agent: "later" })).runs).toHaveLength(1);
});

test("a fork asks again for an approval that nothing was done with", async () => {
  const paid = [];
  const paying = flow(async (_, context) => {
    await context.step("quote", () => 5);
    if ((await context.approve("pay", { cents: 5 })).approve) await context.step("send", () => paid.push(5));
  });
  const runtime = await start({ agents: [paying] });
  const { id } = await runtime.run(paying, {}, { onPending: () => ({ approve: false }) });
  const fork = await runtime.fork(id);
  await runtime.resume(fork.id, { [fork.pending[0].id]: { approve: true } });
  await runtime.fork(fork.id);
  expect(paid).toEqual([5]);
});

test("a `once` step is made by one of many runs", async () => {
  let payments = 0;
  const paying = flow((_, context) => context.step("pay", () => delay(5, ++payments), { once: "order-7" }));
  const runtime = await start({ agents: [paying] });
  const runs = await Promise.all([1, 2, 3].map((n) => runtime.run(paying, { n })));
  expect(runs.map(({ output }) => output)).toEqual([1, 1, 1]);
});

test("an agent's tool sleeps, receives and spawns once, and the model is asked no more often", async () => {
  const later = flow(() => "done", "later");
  const watch = tool({
    name: "watch",
    effect: "read",
    inputSchema: z.object({}),
    async execute(_, context) {
      await context.spawn(later, {});
      await context.sleep("nap", 5);
      return (await context.receive("go")).data;
    },
  });
  let requests = 0;
  const model = scriptedModel(({ messages }) =>
    ++requests === 1 ? { toolCalls: [{ name: "watch", args: {} }] } : messages.at(-1).content,
  );
  const desk = agent({ name: "desk", model, tools: [watch] });
  const runtime = await start({ agents: [desk, later] });
  const { id } = await runtime.run(desk, "Watch", { sessionId: "s" });
  await pausedOn(runtime, id, ["signal go"]);
  await runtime.signal(id, "go", "Gone");
  expect([(await ended(runtime, id)).output, requests]).toEqual(["Gone", 2]);
  expect((await runtime.list({ agent: "later" })).runs).toHaveLength(1);
});

test("two turns of a session each sleep and make their own steps", async () => {
  let payments = 0;
  const paying = flow((_, context) => context.sleep("nap", 20).then(() => context.step("pay", () => ++payments)));
  const runtime = await start({ agents: [paying] });
  const runs = await Promise.all([1, 2].map(() => runtime.spawn(paying, {}, { sessionId: "s" })));
  const outputs = await Promise.all(runs.map(async ({ id }) => (await ended(runtime, id)).output));
  expect(outputs.sort()).toEqual([1, 2]);
});

test("a workflow's budget binds its agents, across pauses", async () => {
  const talker = agent({ name: "talker", model: scriptedModel(() => "Hello") });
  const asking = workflow({
    name: "asking",
    budget: { modelCalls: 1 },
    async run(_, context) {
      await context.run(talker, "One");
      await context.sleep("nap", 5);
      return (await context.run(talker, "Two")).error?.code;
    },
  });
  const runtime = await start({ agents: [asking, talker] });
  const run = await ended(runtime, (await runtime.run(asking, {})).id);
  expect(run.output ?? run.error?.code).toBe("BUDGET_EXCEEDED");
});

test("forgetting a user takes their signals and spawned runs", async () => {
  const later = graph({ name: "later", tasks: { note: { execute: () => "noted" } } });
  const taking = flow(async (_, context) => context.spawn(later, (await context.receive("x")).data));
  const runtime = await start({ agents: [taking, later] });
  const { id } = await runtime.run(taking, {}, { userId: "ann" });
  await runtime.signal(id, "x", "A secret");
  const { output: spawned } = await ended(runtime, id);
  await ended(runtime, spawned.id);
  expect((await runtime.forget.user("ann")).deleted.sort()).toEqual([id, spawned.id].sort());
  await expect(runtime.signal(id, "x")).rejects.toMatchObject({ code: "RUN_PRUNED" });
});

test("steps can be added, removed and moved around a run that waits", async () => {
  const store = memoryStore();
  const done = [];
  const version = (before, after) =>
    flow(async (_, context) => {
      for (const name of before) await context.step(name, () => done.push(name));
      await (after.length > 0
        ? context.receive("go")
        : Promise.all([context.receive("go"), context.sleep("old", DAY)]));
      for (const name of after) await context.step(name, () => done.push(name));
    });
  const old = await start({ store, agents: [version(["a", "b", "c"], [])] });
  const { id } = await old.run("flow", {});
  await old.close();
  const runtime = await start({ store, agents: [version(["new", "b"], ["a", "last"])] });
  await runtime.signal(id, "go");
  expect([(await ended(runtime, id)).status, done]).toEqual(["SUCCEEDED", ["a", "b", "c", "new", "last"]]);
});

test.each([
  ["alone", {}],
  ["in a session", { sessionId: "s" }],
])("a step and a spawn that the function does not wait for are made, %s", async (_, options) => {
  const paid = [];
  const later = flow(() => "done", "later");
  const hasty = flow((_, context) => {
    void context.step("pay", () => paid.push(7));
    void context.spawn(later, {});
  });
  const runtime = await start({ agents: [hasty, later] });
  await runtime.run(hasty, {}, options);
  expect([paid, (await runtime.list({ agent: "later" })).runs.length]).toEqual([[7], 1]);
});

test("a child that could not be made stays so after a pause", async () => {
  const seen = [];
  const child = flow(() => "made", "child");
  const trying = flow(async (_, context) => {
    seen.push(await context.run({ name: "child", version: "2" }, {}).catch(({ code }) => code));
    await context.receive("go");
  });
  const store = memoryStore();
  const first = await start({ store, agents: [trying, child] });
  const { id } = await first.run(trying, {});
  await first.close();
  const second = await start({ store, agents: [trying, workflow({ name: "child", version: "2", run: () => "made" })] });
  await second.signal(id, "go");
  await ended(second, id);
  expect([...new Set(seen)]).toEqual(["UNKNOWN_VERSION"]);
});

test("the workflow's own context is refused inside a step, where a later walk would not count it", async () => {
  const muddled = flow((_, context) =>
    context.step("inner", () => delay(1).then(async () => await context.receive("x", { timeoutMs: 0 })), {
      effect: "read",
    }),
  );
  const run = await (await start({ agents: [muddled] })).run(muddled, {});
  expect(run.error).toEqual({ code: "INVALID_OPTION", message: expect.stringContaining("that the step is given") });
});

test("a cancel from another process is not taken for a child's outcome", async () => {
  const [store, held, seen] = [memoryStore(), gate(), []];
  const child = flow(
    (_, context) => context.step("hold", () => held.open() ?? gate().opened, { effect: "read" }),
    "child",
  );
  const parent = flow(async (_, context) => seen.push((await context.run(child, {})).status));
  // The owner hears late of what is done to the parent.
  const open = async (options) => {
    const inner = await store.open(options);
    const watch = (id, ...rest) => (id === "it" ? () => {} : inner.watch(id, ...rest));
    return new Proxy(inner, {
      get: (_, name) => (name === "watch" ? watch : (inner[name]?.bind?.(inner) ?? inner[name])),
    });
  };
  const owner = await start({ store: { open }, agents: [parent, child] });
  await owner.spawn(parent, {}, { id: "it" });
  await held.opened;
  await (await start({ store, agents: [] })).cancel("it");
  await delay(20);
  expect(seen).toEqual([]);
});
