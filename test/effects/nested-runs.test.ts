import { agent, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { asking, bank, refund } from "../support/bank.ts";
import { calling } from "../support/calls.ts";
import { collect, gate, start } from "../support/world.ts";

/** A tool that refunds each order that is still open, and so asks for less each time that it starts again. */
async function refundingAll(optionsFor) {
  const refundAll = tool({
    name: "refund_all",
    effect: "read",
    async execute(_, context) {
      for (const order of ["A", "B"].filter((one) => !desk.paid.some(({ order }) => order === one)))
        await context.run("clerk", asking(refund(order)), optionsFor(order));
      return "All refunded.";
    },
  });
  const desk = await bank({ needsApproval: true }, {}, { tools: [refundAll] });
  await desk.runtime.run(desk.desk, asking({ name: "refund_all" }), { onPending: () => ({ approve: true }) });
  return [desk.paid.map(({ order }) => order), desk.told()];
}

test("a child with a key is joined by that name", async () => {
  expect(await refundingAll((order) => ({ key: `order/${order}#1` }))).toEqual([["A", "B"], "All refunded."]);
});

test("a child without one is never taken for another", async () => {
  expect(await refundingAll(() => undefined)).toEqual([["A"], expect.stringMatching(/^Error: .*{ key }/)]);
});

test("a key cannot be used twice in one call", async () => {
  const twice = tool({
    name: "twice",
    execute: (_, { run }) =>
      Promise.all([1, 2].map(() => run("clerk", asking(), { key: "k" }))).catch(({ code }) => code),
  });
  const { runtime, desk, model } = await bank({}, {}, { tools: [twice] });
  const { id } = await runtime.run(desk, asking({ name: "twice" }));

  expect([(await runtime.messages(id))[2].content, model.requests.length > 0]).toEqual(["DUPLICATE_NAME", true]);
});

test.each([
  ["dropped", (child) => void child],
  ["only chained on", (child) => void child.then(() => {})],
])("a child that is %s does not end the process", async (_, leave) => {
  const unhandled = vi.fn();
  process.on("unhandledRejection", unhandled);
  onTestFinished(() => void process.off("unhandledRejection", unhandled));
  const slow = agent({ name: "slow", model: scriptedModel(() => gate().opened) });
  const fire = tool({ name: "fire", execute: (_, context) => leave(context.run(slow, "Go")) });
  const desk = agent({
    name: "desk",
    tools: [fire],
    model: scriptedModel([{ toolCalls: [{ name: "fire" }] }, "Done."]),
  });
  const runtime = await start({ agents: [desk, slow] });

  expect((await runtime.run(desk, "Go")).status).toBe("SUCCEEDED");
  await runtime.close();
  await new Promise(setImmediate);
  expect(unhandled).not.toHaveBeenCalled();
});

const changing = (name, change, turn = Promise.resolve()) =>
  tool({
    name,
    async execute(_, { state }) {
      change(state);
      await turn;
    },
  });

test.each([0, 1])("calls of one turn keep each other's items and fields, when call %i finishes last", async (last) => {
  const later = new Promise((resolve) => setTimeout(resolve, 30));
  const add = (item, index) =>
    changing(
      item,
      (state) => Object.assign(state, { cart: [item], seen: { [item]: true } }),
      index === last ? later : undefined,
    );
  const model = scriptedModel([{ toolCalls: [{ name: "tea" }, { name: "jam" }] }, "Done."]);
  const desk = agent({ name: "desk", model, tools: ["tea", "jam"].map(add) });
  const runtime = await start({ agents: [desk] });
  await runtime.run(desk, "Go", { sessionId: "s" });

  const { state } = await runtime.sessions.get({ sessionId: "s" });
  expect(state).toEqual({ cart: ["tea", "jam"], seen: { tea: true, jam: true } });
});

test.each([
  ["counts", 0, (total) => total + 1],
  ["takes an item", ["a", "b"], (items) => items.slice(1)],
  ["adds to a text", "log", (text) => `${text}x`],
])("when each of two calls %s, the model and readers are told that one change is lost", async (_, first, next) => {
  const set = { ...changing("set", (state) => Object.assign(state, { total: first })), sequential: true };
  const change = changing("change", (state) => Object.assign(state, { total: next(state.total) }));
  const { runtime, desk, results } = await calling(
    [set, change],
    ["set", "change", "change"].map((name) => ({ name })),
  );
  const events = await collect(runtime.stream(desk, "Go"));

  expect(results().join()).toMatch(/Another call of this turn changed state.total too/);
  expect(events).toContainEqual(expect.objectContaining({ type: "run.warned", code: "STATE_CONFLICT" }));
});
