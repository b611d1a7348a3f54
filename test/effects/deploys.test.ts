import { randomUUID } from "node:crypto";
import { agent, graph, memoryStore, tool } from "troupe";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { asking, bank, obedientModel, refund, viaClerk } from "../support/bank.ts";
import { gate, recordingLogger, start } from "../support/world.ts";

const APPROVE = { approve: true };
const approving = ({ id, pending }) => [id, { [pending[0].id]: APPROVE }];

/** Pauses a run under the old code, and opens the new code on the same store. */
async function deploy(before, after, input) {
  const store = memoryStore();
  const old = await start({ agents: [before], store });
  const paused = await old.run(before, input);
  expect(paused.status).toBe("PAUSED");
  return { paused, old, fresh: await start({ agents: [after], store }) };
}

const deskWith = (options, more = {}) =>
  agent({
    name: "desk",
    model: obedientModel(),
    tools: [tool({ name: "refund", needsApproval: true, execute: () => "ok", ...options })],
    ...more,
  });
const clerk = agent({
  name: "clerk",
  model: obedientModel(),
  tools: [tool({ name: "refund", needsApproval: true, execute: () => "ok" })],
});
const asAgent = agent({ name: "desk", model: obedientModel(), agents: [clerk] });
const asGraph = (inputSchema) =>
  graph({ name: "desk", inputSchema, tasks: { ask: { agent: clerk, input: () => asking(refund()) } } });
const clerkAsTool = agent({ name: "desk", model: obedientModel(), tools: [tool({ name: "clerk", execute() {} })] });
const order = z.object({ amount: z.int() });

test.each([
  ["an agent has become a graph", asAgent, asGraph(), asking(viaClerk(refund())), /was an agent/],
  ["a graph has become an agent", asGraph(), asAgent, "Go", /was a graph/],
  ["a sub-agent has become a tool", asAgent, clerkAsTool, asking(viaClerk(refund())), /no longer the sub-agent/],
  ["the input needs more", asGraph(order), asGraph(order.extend({ region: z.string() })), { amount: 1 }, /region/],
  ["a field is renamed", asGraph(order), asGraph(z.object({ cents: z.int().default(0) })), { amount: 1 }, /"amount"/],
])("when %s, the run is left for the old code to finish", async (_, before, after, input, message) => {
  const { paused, old, fresh } = await deploy(before, after, input);

  await expect(fresh.resume(...approving(paused))).rejects.toMatchObject({
    code: "CODE_CHANGED",
    message: expect.stringMatching(message),
  });
  expect(await fresh.get(paused.id)).toEqual(paused);
  expect((await old.resume(...approving(paused))).status).toBe("SUCCEEDED");
});

test("a write that was cut off is left for the old code when its tool has become external", async () => {
  const [store, logger, started, stuck] = [memoryStore(), recordingLogger(), gate(), gate()];
  const before = deskWith({ needsApproval: false, execute: () => started.open() ?? stuck.opened });
  const old = await start({ agents: [before], store });
  const { id } = await old.spawn(before, asking(refund()));
  await started.opened;
  await old.close();
  stuck.open();

  await start({ agents: [deskWith({ execute: undefined, external: true })], store, logger });
  expect(logger.lines).toContainEqual(
    expect.objectContaining({ error: expect.stringMatching(/no longer has an `execute`/) }),
  );
  expect((await (await start({ agents: [before], store })).wait(id)).pending).toMatchObject([
    { kind: "outcome_unknown" },
  ]);
});

const call = asking({ name: "refund", args: { amount: 42 } });
const inCurrency = (currency) => order.extend({ currency: z.string().default(currency) });

test.each([
  ["drops a field", order, z.object({ cents: z.int().default(0) }), /no longer takes "amount"/],
  ["converts them", order, z.object({ amount: z.int().transform((euros) => euros * 100) }), /another "amount"/],
  ["has another default", inCurrency("EUR"), inCurrency("USD"), /another "currency"/],
  ["refuses them", order, z.object({ amount: z.int().max(10) }), /no longer takes those arguments/],
])("approved arguments do not run under a schema that %s", async (_, before, after, message) => {
  const execute = vi.fn();
  const { paused, fresh } = await deploy(
    deskWith({ inputSchema: before }),
    deskWith({ inputSchema: after, execute }),
    call,
  );

  await expect(fresh.resume(...approving(paused))).rejects.toMatchObject({
    code: "INVALID_ANSWER",
    message: expect.stringMatching(message),
  });
  expect([await fresh.get(paused.id), execute.mock.calls]).toEqual([paused, []]);
});

test("an approver can give arguments that suit the new schema, but not the old one's", async () => {
  const execute = vi.fn();
  const after = deskWith({ inputSchema: z.object({ cents: z.int().default(0) }), execute });
  const { paused, fresh } = await deploy(deskWith({ inputSchema: order }), after, call);
  const edit = (args) => fresh.resume(paused.id, { [paused.pending[0].id]: { approve: true, args } });

  await expect(edit({ amount: 40 })).rejects.toMatchObject({ code: "INVALID_ANSWER" });
  await edit({ cents: 4200 });
  expect(execute.mock.calls).toMatchObject([[{ cents: 4200 }, {}]]);
});

test("new descriptions, optional fields and defaults that are new each time leave an approval standing", async () => {
  const schema = () =>
    inCurrency("EUR").extend({ id: z.string().default(randomUUID), at: z.number().default(Date.now) });
  const after = deskWith({ inputSchema: schema().extend({ memo: z.string().optional() }).describe("A refund") });
  const { paused, fresh } = await deploy(deskWith({ inputSchema: schema() }), after, call);

  expect((await fresh.resume(...approving(paused))).status).toBe("SUCCEEDED");
});

test("what an approver changed is in the history that the model, the run and the session show", async () => {
  const { runtime, desk, answer, told } = await bank({ needsApproval: true });
  const chat = { userId: "ann", sessionId: "s" };
  const paused = await runtime.run(desk, asking(refund("7", 500)), chat);
  await answer(paused, { approve: true, args: { order: "7", cents: 50 } });

  const { turns } = await runtime.sessions.history(chat);
  for (const content of [told(), (await runtime.messages(paused.id))[2].content, turns[0].messages[2].content])
    expect(content).toBe('receipt 1\n[An approver changed its arguments to {"order":"7","cents":50}.]');
});

test("a write that is in doubt still holds its repeats back once its tool has a `once`", async () => {
  const [store, chat] = [memoryStore(), { sessionId: "s" }];
  const old = await bank({}, { store });
  old.mishaps.push(new Error("HTTP 504"));
  const first = await old.runtime.run(old.desk, asking(refund()), chat);
  await old.runtime.close();
  const { runtime, desk, paid, answer } = await bank({ once: ({ order }) => order }, { store });
  const second = await runtime.run(desk, asking(refund()), chat);

  expect([second.status, paid]).toEqual(["PAUSED", []]);
  await answer(second, { retry: true });
  expect([(await runtime.wait(first.id)).status, paid.length]).toEqual(["SUCCEEDED", 1]);
});
