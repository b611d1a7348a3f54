import { setTimeout as delay } from "node:timers/promises";
import { agent, graph, TroupeError, tool, workflow } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { durableStores } from "../support/each-store.ts";
import { DAY, ended, pausedOn, waitsOf } from "../support/workflows.ts";
import { gate, start } from "../support/world.ts";

const flow = (run, name = "flow") => workflow({ name, run });
const sure = (message) => new TroupeError("TOOL_FAILED", message);

describe.each(durableStores())("on $name", ({ make }) => {
  test("an order is invoiced, paid, approved and shipped once, each part by another runtime", async () => {
    const { store } = make();
    const done = [];
    const order = workflow({
      name: "order",
      inputSchema: z.object({ id: z.string() }),
      async run({ id }, context) {
        await context.step("invoice", () => done.push("invoice"));
        const paid = await context.receive("paid", { timeoutMs: 3 * DAY });
        const { approve } = await context.approve("ship", { id });
        await context.sleep("cool-off", 30);
        return approve && context.step("dispatch", () => done.push("dispatch") && { at: new Date(0), ...paid.data });
      },
    });
    const next = async (use) => {
      const runtime = await start({ store, agents: [order] });
      const result = await use(runtime);
      await runtime.close();
      return result;
    };
    expect(waitsOf(await next((runtime) => runtime.run(order, { id: "7" }, { id: "o" })))).toEqual(["signal paid"]);
    const { pending } = await next(async (runtime) => {
      await runtime.signal("o", "paid", { cents: 42 });
      return pausedOn(runtime, "o", ["approval ship"]);
    });
    const run = await next(async (runtime) => {
      await runtime.resume("o", { [pending[0].id]: { approve: true } });
      return ended(runtime, "o");
    });
    expect(run.output).toEqual({ at: new Date(0), cents: 42 });
    expect(run.tasks.map(({ name, status }) => `${name} ${status}`)).toEqual([
      "invoice succeeded",
      "dispatch succeeded",
    ]);
    expect(done).toEqual(["invoice", "dispatch"]);
  });
});

test("a pause runs no catch or finally, and waits for the steps under way", async () => {
  const seen = [];
  const slow = flow(async (_, context) => {
    try {
      await Promise.all([
        context.step("slow", () => delay(20).then(() => seen.push("slow"))),
        context.sleep("year", 365 * DAY),
      ]);
    } finally {
      seen.push("finally");
    }
  });
  const runtime = await start({ agents: [slow] });
  const run = await runtime.run(slow, {});
  expect(Date.parse(run.pending[0].wakeAt) - Date.now()).toBeGreaterThan(364 * DAY);
  await runtime.cancel(run.id);
  expect(seen).toEqual(["slow"]);
});

test("a race keeps its winner, and an error its form, after a pause", async () => {
  const seen = [];
  const racing = flow(async (_, context) => {
    const slow = context.step("slow", () => delay(20, "slow"));
    const winner = await Promise.race([slow, context.step("quick", () => "quick")]);
    const thrown = Object.assign(new RangeError("No stock"), { code: "stock" });
    const error = await context.step("look", () => Promise.reject(thrown), { effect: "read" }).catch((error) => error);
    seen.push([winner, error.name, error.code, error.message, error instanceof RangeError]);
    await context.receive("go");
  });
  const runtime = await start({ agents: [racing] });
  const { id } = await runtime.run(racing, {});
  await runtime.signal(id, "go");
  await ended(runtime, id);
  expect(seen).toEqual(Array(2).fill(["quick", "RangeError", "stock", "No stock", false]));
});

test.each([
  ["a refusal is caught", sure("Declined"), undefined, "Declined"],
  ["an error that reconcile finds harmless is caught", new Error("Declined"), () => ({ retry: true }), "Declined"],
  ["an error after the effect gives what reconcile finds", new Error("Late"), () => ({ result: "paid" }), "paid"],
  ["any other error goes to a person", new Error("Late"), undefined, "ruled"],
])("in a write, %s", async (_, error, reconcile, output) => {
  let attempts = 0;
  const paying = flow((_, context) =>
    context.step("pay/7", () => Promise.reject(++attempts && error), { reconcile }).catch(({ message }) => message),
  );
  const runtime = await start({ agents: [paying] });
  let run = await runtime.run(paying, {});
  expect(waitsOf(run)).toEqual(output === "ruled" ? ["outcome_unknown pay/7"] : []);
  if (output === "ruled") run = await runtime.resume(run.id, { [run.pending[0].id]: { error: "ruled" } });
  expect([run.output, attempts, run.unknownEffects, run.tasks[0].name]).toEqual([output, 1, [], "pay/7"]);
});

test("a write that is under way when the function returns is seen through", async () => {
  const hasty = flow((_, context) => void context.step("pay", () => delay(20, "paid")));
  const run = await (await start({ agents: [hasty] })).run(hasty, {});
  expect([run.status, run.tasks[0].status, run.unknownEffects]).toEqual(["SUCCEEDED", "succeeded", []]);
});

test.each([
  ["DUPLICATE_NAME", /"a" twice/, (context) => context.step("a", () => 1).then(() => context.sleep("a", 1))],
  ["INVALID_OPTION", /context\.sleep/, (context) => context.sleep("a", -1)],
  ["INVALID_OPTION", /context\.sleep/, (context) => context.sleep("a", Number.NaN)],
  ["INVALID_OPTION", /context\.sleep/, (context) => context.sleep("a", new Date("soon"))],
  ["INVALID_OPTION", /timeoutMs/, (context) => context.receive("a", { timeoutMs: Number.POSITIVE_INFINITY })],
  ["INVALID_OPTION", /never retried/, (context) => context.step("a", () => 1, { retries: 1 })],
  [
    "INVALID_OPTION",
    /is a write/,
    (context) => context.step("a", (own) => own.sleep("b", 1), { reconcile: () => ({ retry: true }) }),
  ],
  ["UNSTORABLE_VALUE", /"a" has run/, (context) => context.step("a", () => () => {}).catch(() => "refunded")],
  ["UNKNOWN_AGENT", /nobody/, (context) => context.run("nobody", "Hi")],
  ["WORKFLOW_FAILED", /"flow" threw: Oops/, () => Promise.reject(new Error("Oops"))],
])("a mistake fails the run with %s, %s", async (code, words, mistake) => {
  const wrong = flow((_, context) => mistake(context));
  const run = await (await start({ agents: [wrong] })).run(wrong, {});
  expect(run.error).toEqual({ code, message: expect.stringMatching(words) });
});

test("a child's sleep and signal are its root's, through a graph", async () => {
  const inner = flow(async (_, context) => {
    await context.sleep("nap", 20);
    return (await context.receive("go")).data;
  }, "inner");
  const middle = graph({ name: "middle", tasks: { inner: { agent: inner } } });
  const outer = flow(async (_, context) => (await context.run(middle, {}, { key: "m" })).output);
  const runtime = await start({ agents: [outer, middle] });
  const { id } = await runtime.run(outer, {});
  const { pending, children } = await pausedOn(runtime, id, ["signal go"]);
  expect(pending[0].path).toEqual(["flow", "middle", "inner"]);
  await expect(runtime.signal(children[0].id, "go")).rejects.toThrow(`Signal its root, "${id}"`);
  await runtime.signal(id, "go", 7);
  expect((await ended(runtime, id)).output).toEqual({ inner: 7 });
});

test("a spawned run starts once, for the same user, and outlives its starter", async () => {
  const later = flow((input, context) => context.receive("go").then(() => input), "later");
  const starter = flow(async (_, context) => {
    const { id } = await context.spawn(later, "mine", { key: "one" });
    await context.sleep("nap", 5);
    return id;
  });
  const runtime = await start({ agents: [starter, later] });
  const { output: id } = await ended(runtime, (await runtime.run(starter, {}, { userId: "ann" })).id);
  await runtime.signal(id, "go");
  expect(await ended(runtime, id)).toMatchObject({ output: "mine", userId: "ann" });
  expect((await runtime.list({ agent: "later" })).runs).toHaveLength(1);
});

test("a run that is spawned with an id is signalled by it, and starts once whoever asks", async () => {
  const later = flow((_, context) => context.receive("paid"), "later");
  const spawn = (order, context) => context.spawn(later, order, { id: "run_order-7" });
  const remind = tool({ name: "remind", effect: "idempotent", execute: (_, context) => spawn("7", context) });
  const model = scriptedModel([{ toolCalls: [{ name: "remind" }] }, "Done."]);
  const child = flow((_, context) => context.run(later, "7", { id: "mine" } as object), "child");
  const runtime = await start({ agents: [agent({ name: "desk", model, tools: [remind] }), flow(spawn), child, later] });

  await runtime.run("desk", "Remind me");
  await runtime.signal("run_order-7", "paid", 5);
  expect((await ended(runtime, "run_order-7")).output).toEqual({ data: 5 });

  expect((await runtime.run("flow", "7")).output).toEqual({ id: "run_order-7" });
  expect((await runtime.run("flow", "8")).error.code).toBe("ID_CONFLICT");
  expect((await runtime.run("flow", "7", { tenantId: "other" })).error.code).toBe("ID_CONFLICT");
  expect((await runtime.run(child, {})).error.message).toContain('Unrecognized key: "id"');
  expect((await runtime.list({ agent: "later" })).runs).toHaveLength(1);
});

test("a fork tries the last failure again, and keeps what was caught, slept and received", async () => {
  const done = [];
  let isMended = false;
  const mended = flow(async (_, context) => {
    await context.step("first", () => Promise.reject(done.push("first") && sure("No"))).catch(() => {});
    await context.sleep("nap", 5);
    const { data } = await context.receive("go");
    return context.step("last", () => (done.push("last") && isMended ? data : Promise.reject(sure("Broken"))));
  });
  const runtime = await start({ agents: [mended] });
  const { id } = await runtime.spawn(mended, {});
  await runtime.signal(id, "go", 7);
  expect((await ended(runtime, id)).error.message).toBe("Broken");
  isMended = true;
  expect([(await runtime.fork(id)).output, done]).toEqual([7, ["first", "last", "last"]]);
});

test("a timer ends on time while a step is under way", async () => {
  const held = gate();
  const busy = flow(async (_, context) => {
    await Promise.race([context.step("slow", () => held.opened), context.sleep("limit", 10)]);
    held.open();
    return "late";
  });
  expect((await (await start({ agents: [busy] })).run(busy, {})).output).toBe("late");
});
