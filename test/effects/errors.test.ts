import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { graph, TroupeError } from "troupe";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { asking, bank, declined, everyStore, refund, viaClerk } from "../support/bank.ts";
import { gate, start } from "../support/world.ts";

const withFields = (fields) => Object.assign(new Error("It failed"), fields);
const UNKNOWN = [{ kind: "outcome_unknown", tool: "refund" }];
const chat = { userId: "ann", sessionId: "s" };

test.each([
  ["a status in its words", new Error("HTTP 504")],
  ["axios's words", new Error("Request failed with status code 502")],
  ["axios's response", withFields({ response: { status: 500 } })],
  ["got's response", withFields({ response: { statusCode: 504 } })],
  ["AWS's metadata", withFields({ $metadata: { httpStatusCode: 500 } })],
  ["a thrown Response", new Response(null, { status: 502 })],
  ["gRPC's deadline", new Error("4 DEADLINE_EXCEEDED: no reply")],
  ["a race against a timer", new Error("Timeout")],
  ["NATS's time-out", withFields({ code: "TIMEOUT" })],
  ["a thrown string", "the request timed out"],
  ["one of several errors", new AggregateError([new Error("No"), withFields({ code: "ECONNRESET" })], "All failed")],
  ["a refusal wrapped round a time-out", new Error("No", { cause: new TroupeError("TOOL_FAILED", "timed out") })],
])("a write is lost by %s", async (_, error) => {
  const { runtime, desk, mishaps, model } = await bank();
  mishaps.push(error);

  expect((await runtime.run(desk, asking(refund()))).pending).toMatchObject(UNKNOWN);
  expect(model.requests).toHaveLength(1);
});

test("a write whose child process is killed is lost", async () => {
  const { runtime, desk } = await bank({ execute: () => promisify(execFile)("sleep", ["5"], { timeout: 10 }) });

  expect((await runtime.run(desk, asking(refund()))).pending).toMatchObject(UNKNOWN);
});

test.each([
  ["names an order 500", new Error("There is no order 500")],
  ["is a 422", withFields({ status: 422 })],
  ["is a refused connection", withFields({ code: "ECONNREFUSED" })],
  ["only wraps a sure failure", new Error("The mail failed", { cause: declined() })],
])("an error that %s may have happened: the model is told, and can correct itself", async (_, error) => {
  const { runtime, desk, mishaps, model, paid } = await bank();
  mishaps.push(error);
  const run = await runtime.run(desk, asking(refund("500"), refund("7")));

  expect(model.requests[1].messages.at(-1)).toMatchObject({
    isError: true,
    content: expect.stringMatching(/may have taken effect/),
  });
  expect(run).toMatchObject({ status: "SUCCEEDED", unknownEffects: [{ tool: "refund", args: { order: "500" } }] });
  expect(paid.map(({ order }) => order)).toEqual(["500", "7"]);
});

test("a write that says it failed can be made again at once, and so can one that succeeded", async () => {
  const { runtime, desk, mishaps, model, paid } = await bank();
  mishaps.push(declined());
  const run = await runtime.run(desk, asking(refund(), refund(), refund()), chat);

  expect(model.requests[1].messages.at(-1).content).toBe("Error: Card declined");
  expect([run.status, run.unknownEffects, paid.length]).toEqual(["SUCCEEDED", [], 2]);
});

test.each([
  [{ result: "receipt 1" }, 1, /^receipt 1\n.*done earlier/],
  [{ retry: true }, 2, /^receipt 2$/],
  [{ error: "Leave it" }, 1, /^Error: Leave it$/],
])("a repeat with equal parsed arguments waits for the ruling %j", async (ruling, payments, told) => {
  const desk = await bank();
  desk.mishaps.push(new Error("The mail failed"));
  const again = { name: "refund", args: { currency: "EUR", cents: 100, order: "7", why: "again" } };
  const held = await desk.runtime.run(desk.desk, asking(refund(), again));
  expect([held.pending, desk.paid.length]).toMatchObject([UNKNOWN, 1]);

  expect(await desk.answer(held, ruling)).toMatchObject({ status: "SUCCEEDED", unknownEffects: [] });
  expect(desk.paid).toHaveLength(payments);
  expect(desk.told()).toMatch(told);
});

test.each([
  ["happened", 1],
  ["did not", 2],
])("reconcile looks into the first call by its key, and finds that it %s", async (truth, payments) => {
  const reconcile = vi.fn(() => (truth === "happened" ? { result: "found" } : { retry: true }));
  const { runtime, desk, mishaps, keys } = await bank({ reconcile });
  mishaps.push(new Error("The mail failed"));

  expect((await runtime.run(desk, asking(refund(), refund()))).status).toBe("SUCCEEDED");
  expect(reconcile.mock.calls.map(([, { idempotencyKey }]) => idempotencyKey)).toEqual([keys[0]]);
  expect(keys).toHaveLength(payments);
});

test("an idempotent repeat starts with the first call's key, until one gets through", async () => {
  const { runtime, desk, mishaps, keys } = await bank({ effect: "idempotent" });
  mishaps.push(new Error("409"), declined());
  const run = await runtime.run(desk, asking(refund(), refund(), refund(), refund()));

  expect([run.status, run.unknownEffects]).toEqual(["SUCCEEDED", []]);
  expect(keys.map((key) => key === keys[0])).toEqual([true, true, true, false]);
});

test.each([
  ["a parent repeats its child's", [viaClerk(refund()), refund()]],
  ["a child repeats its parent's", [refund(), viaClerk(refund())]],
  ["a child repeats its sibling's", [viaClerk(refund()), viaClerk(refund())]],
])("a call is held when %s", async (_, turns) => {
  const { runtime, desk, mishaps, paid, answer } = await bank();
  mishaps.push(new Error("The mail failed"));
  const held = await runtime.run(desk, asking(...turns));

  expect(held.pending).toMatchObject(UNKNOWN);
  expect([(await answer(held, { result: "ok" })).status, paid.length]).toEqual(["SUCCEEDED", 1]);
});

test("an external write that was handed out and then cancelled holds its repeat back", async () => {
  const { runtime, desk } = await bank({ execute: undefined, external: true });
  await runtime.cancel((await runtime.run(desk, asking(refund()), chat)).id);

  expect((await runtime.run(desk, asking(refund()), chat)).pending).toMatchObject(UNKNOWN);
});

test("an external write whose caller reports a time-out holds its repeat back", async () => {
  const { runtime, desk, answer } = await bank({ execute: undefined, external: true });
  const again = { name: "refund", args: { ...refund().args, currency: "EUR" } };
  const out = await runtime.run(desk, asking(refund(), again));

  expect((await answer(out, { error: "HTTP 504" })).pending).toMatchObject(UNKNOWN);
});

test("calls that differ only in what a person gave, or in what a class hides, are not repeats", async () => {
  class Order {
    #id;
    constructor(id) {
      this.#id = id;
    }
    get id() {
      return this.#id;
    }
  }
  const inputSchema = z.object({ order: z.string().transform((id) => new Order(id)) });
  const { runtime, desk, mishaps, paid } = await bank({ inputSchema, needsInput: z.object({ iban: z.string() }) });
  mishaps.push(new Error("The mail failed"));
  const ibans = ["A", "A", "B"];
  const onPending = ({ kind }) => (kind === "input" ? { values: { iban: ibans.shift() } } : undefined);

  expect((await runtime.run(desk, asking(refund("7"), refund("8"), refund("7")), { onPending })).output).toBe("Done.");
  expect(paid.map(({ order }) => order.id)).toEqual(["7", "8", "7"]);
});

test("an item that may have happened is held at any place in its list, and an equal one beside it is not", async () => {
  const lists = [
    ["a", "b", "b"],
    ["b", "b"],
  ];
  const execute = vi.fn(({ index }) =>
    lists.length === 1 && index === 1 ? Promise.reject(new Error("No mail")) : "paid",
  );
  const payroll = graph({ name: "payroll", concurrency: 1, tasks: { pay: { each: () => lists.shift(), execute } } });
  const runtime = await start({ agents: [payroll] });
  await runtime.run(payroll, "May", chat);

  expect((await runtime.run(payroll, "May", chat)).pending).toMatchObject([{ tool: "pay[0]" }]);
  expect(execute).toHaveBeenCalledTimes(3);
});

test("a graph's task that throws may have happened, so its fork asks first", async () => {
  const execute = vi.fn().mockRejectedValueOnce(new Error("The mail failed")).mockResolvedValue("paid");
  const checkout = graph({ name: "checkout", tasks: { pay: { execute } } });
  const runtime = await start({ agents: [checkout] });
  const failed = await runtime.run(checkout, "order 7");
  expect(failed).toMatchObject({
    status: "FAILED",
    unknownEffects: [{ tool: "pay" }],
  });

  const fork = await runtime.fork(failed.id);
  expect(fork.pending).toMatchObject([{ kind: "outcome_unknown", tool: "pay" }]);
  expect((await runtime.resume(fork.id, { [fork.pending[0].id]: { result: "ok" } })).output).toEqual({ pay: "ok" });
  expect([(await runtime.fork(failed.id)).output, execute.mock.calls.length]).toEqual([{ pay: "ok" }, 1]);
});

describe.each(everyStore())("on $name", ({ make }) => {
  test.each([
    ["first", { result: "ok" }, 1],
    ["second", { result: "ok" }, 1],
    ["first", { retry: true }, 2],
    ["second", { retry: true }, 2],
    ["first", { error: "It did not happen" }, 2],
    ["second", { error: "It did not happen" }, 1],
  ])(
    "trying again while a turn is paused on a lost write: a ruling on the %s of %j settles both",
    async (which, ruling, attempts) => {
      const { runtime, desk, mishaps, paid, answer, another } = await bank({}, { store: make().store });
      mishaps.push(new Error("HTTP 504"));
      const first = await runtime.run(desk, asking(viaClerk(refund())), chat);
      const second = await (await another()).run(desk, asking(refund()), chat);
      expect([first.pending, second.pending, paid.length]).toMatchObject([UNKNOWN, UNKNOWN, 1]);

      await answer({ first, second }[which], ruling);
      expect(await Promise.all([runtime.wait(first.id), runtime.wait(second.id)])).toMatchObject([
        { status: "SUCCEEDED" },
        { status: "SUCCEEDED" },
      ]);
      expect(paid).toHaveLength(attempts);
    },
  );

  test("a write that a cancel cut off holds its session's repeats back, and nobody else's", async () => {
    const { runtime, desk, mishaps, paid, answer } = await bank({}, { store: make().store });
    const stuck = gate();
    mishaps.push(stuck.opened);
    const cut = await runtime.spawn(desk, asking(refund()), chat);
    await vi.waitFor(() => expect(paid).toHaveLength(1));
    await cut.cancel();
    stuck.open();

    const held = await runtime.run(desk, asking(refund()), chat);
    expect(held.pending).toMatchObject(UNKNOWN);
    expect((await runtime.run(desk, asking(refund()), { ...chat, userId: "bob" })).status).toBe("SUCCEEDED");
    await answer(held, { result: "ok" });
    expect(paid).toHaveLength(2);

    // The session has been told, so this is a new wish.
    await runtime.run(desk, asking(refund()), chat);
    expect(paid).toHaveLength(3);
  });
});
