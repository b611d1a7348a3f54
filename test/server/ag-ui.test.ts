import { agent, TroupeError } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { agUi, chatDesk, heldReply, plain } from "../support/chat.ts";
import { refusal, served } from "../support/http.ts";

async function expectSameAfterRefresh(client, server, user = "ann") {
  const page = agUi(server, user);
  await page.runAgent();
  expect(plain(page.messages)).toEqual(plain(client.messages));
  return page;
}

const resolve = ({ pendingInterrupts }, payload) => ({
  resume: pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload })),
});

test("text, reasoning, calls, progress and attachments arrive, and running again repeats nothing", async () => {
  const { desk, paid } = chatDesk();
  const { server } = await served([desk]);
  const image = { type: "image", source: { type: "data", value: "AQID", mimeType: "image/png" } };
  const client = agUi(server, "ann", [{ type: "text", text: "Refund order 7" }, image]);
  const onCustomEvent = vi.fn();
  expect((await client.runAgent({}, { onCustomEvent })).result).toBe("Refunded.");
  const expected = [
    { role: "user" },
    { role: "reasoning", content: "Find it." },
    { content: "Let me look.", toolCalls: [{ function: { name: "look_up", arguments: '{"order":7}' } }] },
    { role: "tool", content: '{"order":7,"total":40}' },
    { content: "Found it." },
    { role: "tool" },
    { role: "assistant", content: "Refunded." },
  ];
  expect(client.messages).toMatchObject(expected);
  expect(onCustomEvent.mock.calls[0][0].event.value.message).toBe("Searching");
  await expectSameAfterRefresh(client, server);

  await client.runAgent();
  expect(client.messages).toMatchObject(expected);
  expect(paid).toEqual([7]);
  const stranger = agUi(server, "bob");
  await stranger.runAgent();
  expect(stranger.messages).toEqual([]);
});

test("a page that opens in mid-answer ends with the same messages", async () => {
  const { reply, release } = heldReply("It is ", "refunded.");
  const { server } = await served([chatDesk({ answer: reply }).desk]);
  const clients = [agUi(server, "ann", "Refund order 7"), agUi(server, "ann")];
  const runs = [];
  for (const client of clients) {
    runs.push(client.runAgent());
    await vi.waitFor(() => expect(client.messages.at(-1)?.content).toBe("It is "), { timeout: 10_000 });
  }
  release();
  await Promise.all(runs);
  expect(plain(clients[1].messages)).toEqual(plain(clients[0].messages));
  await expectSameAfterRefresh(clients[0], server);
});

test("an approval is an interrupt, which only an approver can resolve", async () => {
  const { desk, paid } = chatDesk({ refund: { needsApproval: true } });
  const { server } = await served([desk]);
  const customer = agUi(server, "ann", "Refund order 7");
  await customer.runAgent();
  await expect(customer.runAgent(resolve(customer, { approved: true }))).rejects.toThrow("403");

  const manager = agUi(server, "boss", "Refund order 7");
  await manager.runAgent();
  const page = await expectSameAfterRefresh(manager, server, "boss");
  expect(page.pendingInterrupts).toMatchObject([
    { reason: "tool_call", toolCallId: page.messages.at(-1).toolCalls[0].id },
  ]);
  await page.runAgent(resolve(page, { approved: true, editedArgs: { order: 8 } }));
  expect(page.messages.at(-1).content).toBe("Refunded.");
  expect(paid).toEqual([8]);
  await expectSameAfterRefresh(page, server, "boss");
});

test("an interrupt for input takes its values, and one that is cancelled cancels the run", async () => {
  const { desk, paid } = chatDesk({ refund: { needsInput: z.object({ iban: z.string() }) } });
  const { server, runtime } = await served([desk]);
  const [ann, bob] = ["ann", "bob"].map((user) => agUi(server, user, "Refund order 7"));
  await Promise.all([ann.runAgent(), bob.runAgent()]);
  await ann.runAgent(resolve(ann, { iban: "DE1" }));
  await bob.runAgent({ resume: [{ interruptId: bob.pendingInterrupts[0].id, status: "cancelled" }] });
  expect(paid).toEqual([7]);
  expect((await runtime.list({ userId: "bob" })).runs).toMatchObject([{ status: "CANCELLED" }]);
});

test("a client-side tool is answered with a tool message", async () => {
  const { server } = await served([chatDesk({ refund: { external: "client", execute: undefined } }).desk]);
  const client = agUi(server, "ann", "Refund order 7");
  await client.runAgent();
  client.addMessage({ id: "mine", role: "tool", toolCallId: client.messages.at(-1).toolCalls[0].id, content: "Sent" });
  await client.runAgent();
  expect(client.messages.slice(-2)).toMatchObject([{ role: "tool", content: "Sent" }, { content: "Refunded." }]);
  await expectSameAfterRefresh(client, server);
});

test("text and reasoning that a retry takes back leave the screen, and regenerating replaces the answer", async () => {
  let tries = 0;
  const model = scriptedModel((_, { onText, onReasoning }) => {
    if (++tries > 1) return { reasoning: "Sure.", text: `Right ${tries}.` };
    onReasoning("Unsure.");
    onText("Wrong");
    throw new TroupeError("MODEL_UNAVAILABLE", "Overloaded.");
  });
  const { server } = await served([agent({ name: "desk", model })], {}, { modelRetryDelayMs: 1 });
  const client = agUi(server, "ann", "Hi");
  await client.runAgent();
  expect(client.messages.map(({ content }) => content)).toEqual(["Hi", "Sure.", "Right 2."]);

  client.setMessages(client.messages.slice(0, 1));
  await client.runAgent({ forwardedProps: { regenerate: true } });
  expect(client.messages.at(-1).content).toBe("Right 3.");
  await expectSameAfterRefresh(client, server);
});

test("a sub-agent, structured output and sources are activities", async () => {
  const { desk: billing } = chatDesk({ name: "billing", description: "Bills." });
  const desk = agent({
    name: "desk",
    model: scriptedModel([{ toolCalls: [{ name: "billing", args: { input: "7" } }] }, { deltas: ['{"days"', ":30}"] }]),
    agents: [billing],
    outputSchema: z.object({ days: z.number() }),
    knowledge: () => [{ source: "policy.md", text: "30 days." }],
  });
  const { server } = await served([desk]);
  const client = agUi(server, "ann", "Hi");
  await client.runAgent();
  expect(client.messages.filter(({ role }) => role === "activity")).toMatchObject([
    { activityType: "agent", content: { agent: "billing", status: "SUCCEEDED" } },
    { activityType: "output", content: { output: { days: 30 } } },
    { activityType: "source", content: { source: "policy.md" } },
  ]);
  await expectSameAfterRefresh(client, server);
});

test("a failed run ends with RUN_ERROR, and a malformed body gets a 400 that names the field", async () => {
  const model = scriptedModel([new TroupeError("MODEL_BAD_REQUEST", "No such model.")]);
  const { server, ann } = await served([agent({ name: "desk", model })]);
  const onRunErrorEvent = vi.fn();
  await agUi(server, "ann", "Hi").runAgent({}, { onRunErrorEvent });
  expect(onRunErrorEvent.mock.calls[0][0].event.code).toBe("MODEL_BAD_REQUEST");

  const reply = await ann.post("/v1/ag-ui/desk", { threadId: "t", runId: "r", messages: [{ id: "m", role: "user" }] });
  expect(reply).toMatchObject(refusal(400, "INVALID_REQUEST"));
  expect(reply.body.error.message).toContain("messages[0].content");
});
