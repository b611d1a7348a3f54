import { agent } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { approving, calls } from "../support/tree.mjs";
import { noting } from "../support/tree-world.ts";
import { collect, gate, start, textOf } from "../support/world.ts";

const passing = (name, to, options = {}) =>
  agent({ name, model: scriptedModel(() => calls(`transfer_to_${to.name}`)), handoffs: [to], ...options });

test("whoever takes over reads the conversation, with the turn's other calls, under its own instructions", async () => {
  const ledger = [];
  const model = scriptedModel(() => "Refunded.");
  const billing = agent({ name: "billing", instructions: "You bill.", model });
  const desk = passing("desk", billing, {
    instructions: "You route.",
    tools: [noting(ledger, "log")],
    model: scriptedModel([calls("transfer_to_billing", "log", "transfer_to_billing")]),
  });
  const run = await (await start({ agents: [desk] })).run(desk, "Refund me");

  expect(run).toMatchObject({ output: "Refunded.", children: [{ agent: "billing" }] });
  expect(model.requests[0].messages).toMatchObject([
    { role: "system", content: "You bill." },
    { role: "user", content: "Refund me" },
    { role: "assistant", toolCalls: [{ name: "log" }] },
    { role: "tool", content: "log" },
  ]);
  expect(ledger).toEqual(["log"]);
});

test("a chain of handoffs pauses at the root, and ends with the last agent's answer", async () => {
  const tools = [noting([], "pay", { needsApproval: true })];
  const desk = passing(
    "desk",
    passing("billing", agent({ name: "bank", tools, model: scriptedModel([calls("pay"), "Paid."]) })),
  );
  const runtime = await start({ agents: [desk] });
  const { id, pending } = await runtime.run(desk, "Go.");

  expect(pending[0].path).toEqual(["desk", "billing", "bank"]);
  expect((await runtime.resume(id, approving(pending))).output).toBe("Paid.");
});

test("the answer streams as the root's own text, once", async () => {
  const desk = passing(
    "desk",
    passing("billing", agent({ name: "bank", model: scriptedModel([{ deltas: ["Pa", "id."] }]) })),
  );
  const events = (await collect((await start({ agents: [desk] })).stream(desk, "Go."))).filter(({ rootId }) => !rootId);

  expect(events.flatMap(({ text }) => text ?? [])).toEqual(["Pa", "id."]);
  expect(textOf(events)).toBe(events.at(-1).run.output);
});

test("the run fails if whoever took over does", async () => {
  const desk = passing("desk", agent({ name: "billing", model: scriptedModel([{ refusal: "No." }]) }));
  const { error } = await (await start({ agents: [desk] })).run(desk, "Go.");
  expect(error).toEqual({ code: "MODEL_REFUSED", message: expect.stringContaining('"billing" took over') });
});

test("two agents that pass a conversation back and forth are stopped", async () => {
  const ping = passing("ping", { name: "pong" }, { handoffs: () => [pong] });
  const pong = passing("pong", ping);
  expect((await (await start({ agents: [ping] })).run(ping, "Go.")).error.code).toBe("DEPTH_LIMIT");
});

test("steering reaches whoever takes over, whether it comes before the handoff or after", async () => {
  const [asked, replied] = [gate(), gate()];
  const model = scriptedModel([calls("pay"), "Paid."]);
  const billing = agent({ name: "billing", model, tools: [noting([], "pay", { needsApproval: true })] });
  const slow = () => {
    asked.open();
    return replied.opened;
  };
  const runtime = await start({ agents: [passing("desk", billing, { model: scriptedModel([slow]) })] });
  const handle = await runtime.spawn("desk", "Go.");
  await asked.opened;
  await handle.steer("Before.");
  replied.open(calls("transfer_to_billing"));
  const { pending } = await handle.result();
  await handle.steer("After.");
  await runtime.resume(handle.id, approving(pending));

  const heard = model.requests.at(-1).messages.filter(({ role }) => role === "user");
  expect(heard.map(({ content }) => content)).toEqual(["Go.", "Before.", "After."]);
});
