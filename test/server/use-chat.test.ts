import {
  lastAssistantMessageIsCompleteWithApprovalResponses as afterApprovals,
  lastAssistantMessageIsCompleteWithToolCalls as afterTools,
  validateUIMessages,
} from "ai";
import { agent, graph, memoryStore, policy, rules, sqliteStore, TroupeError, tool, workflow } from "troupe";
import { createApp } from "troupe/server";
import { scriptedModel } from "troupe/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { chatDesk, comparable, FOLLOW, heldReply, plain, useChat } from "../support/chat.ts";
import { durableStores } from "../support/each-store.ts";
import { refusal, served } from "../support/http.ts";
import { scratchStorePath } from "../support/world.ts";

const historyOf = async (user, query = "") => (await user.get(`/v1/ui/desk/chat-1${query}`)).body.messages;
const textsOf = ({ parts }) => parts.filter(({ type }) => type === "text").map(({ text }) => text);
const partOf = (chat, type) => chat.lastMessage.parts.find((part) => part.type === type);
const waitFor = (check) => vi.waitFor(check, { timeout: 10_000 });
const talker = (script, options = {}) => agent({ name: "desk", model: scriptedModel(script), ...options });

/** The same store, with a function that sees each call of one method first. */
const spyingOn = (store, method, spy) => ({
  async open(options) {
    const connection = await store.open(options);
    const original = connection[method].bind(connection);
    async function spied(...args) {
      spy(...args);
      return original(...args);
    }
    return Object.assign(connection, { [method]: spied });
  },
});

/** Expects the same messages of history, and of a page that resumes with no answer of its own. */
async function expectSameEverywhere(chat, server, user, name = "ann") {
  const history = await historyOf(user);
  await validateUIMessages({ messages: history });
  expect(comparable(history)).toEqual(comparable(chat.messages));
  const resumed = useChat(server, name, { messages: history.slice(0, -1) });
  await resumed.resumeStream();
  expect(comparable(resumed.messages)).toEqual(comparable(history));
}

test("text, reasoning, typed calls and progress arrive, and history and resuming give the same", async () => {
  const { server, ann, bob } = await served([chatDesk().desk]);
  const [onData, onToolCall] = [vi.fn(), vi.fn()];
  const chat = useChat(server, "ann", { onData, onToolCall });
  const file = { type: "file", mediaType: "image/png", filename: "a.png", url: "data:image/png;base64,AQID" };
  await chat.sendMessage({ text: "Refund order 7", files: [file] });

  expect(chat.error).toBeUndefined();
  expect(chat.lastMessage.parts.filter(({ type }) => type !== "step-start")).toMatchObject([
    { type: "reasoning", text: "Find it." },
    { type: "text", text: "Let me look." },
    { type: "tool-look_up", state: "output-available", input: { order: 7 }, output: { order: 7, total: 40 } },
    { type: "text", text: "Found it." },
    { type: "tool-refund", output: { paid: true } },
    { type: "text", text: "Refunded." },
  ]);
  expect(onData.mock.calls[0][0]).toMatchObject({ type: "data-progress", data: { message: "Searching" } });
  expect(onToolCall).not.toHaveBeenCalled();
  await expectSameEverywhere(chat, server, ann);
  expect(await historyOf(bob)).toEqual([]);
  expect((await bob.send("/v1/ui/desk/chat-1/stream")).status).toBe(204);
});

test.each(["the same server", "another replica"])("a refresh in mid-answer goes on, on %s", async (where) => {
  const { reply, release } = heldReply("It is ", "refunded.");
  const { desk, paid } = chatDesk({ answer: reply });
  const path = scratchStorePath();
  const first = await served([desk], {}, { store: sqliteStore(path) });
  const chat = useChat(first.server, "ann");
  void chat.sendMessage({ text: "Refund order 7" });
  await waitFor(() => expect(textsOf(chat.lastMessage)).toContain("It is "));
  await chat.stop();

  const { server, ann } = where === "the same server" ? first : await served([desk], {}, { store: sqliteStore(path) });
  const page = useChat(server, "ann", { messages: await historyOf(ann) });
  const resumed = page.resumeStream();
  await waitFor(() => expect(textsOf(page.lastMessage)).toEqual(["Let me look.", "Found it.", "It is "]));
  release();
  await resumed;
  expect(page.error).toBeUndefined();
  expect(textsOf(page.lastMessage).at(-1)).toBe("It is refunded.");
  await expectSameEverywhere(page, server, ann);
  expect(paid).toEqual([7]);
});

test.each([true, false])("an approval answered with %s goes on in the same message", async (approved) => {
  const { desk, paid } = chatDesk({ refund: { needsApproval: true } });
  const { server, boss } = await served([desk]);
  const chat = useChat(server, "boss", { sendAutomaticallyWhen: afterApprovals });
  await chat.sendMessage({ text: "Refund order 7" });
  await expectSameEverywhere(chat, server, boss, "boss");

  await chat.addToolApprovalResponse({ id: partOf(chat, "tool-refund").approval.id, approved });
  await waitFor(() => expect([chat.status, chat.lastMessage.metadata.status]).toEqual(["ready", "SUCCEEDED"]));
  expect(partOf(chat, "tool-refund").state).toBe(approved ? "output-available" : "output-denied");
  expect(paid).toEqual(approved ? [7] : []);
  await expectSameEverywhere(chat, server, boss, "boss");
});

test("a customer cannot approve, and sees how it went on once a manager has", async () => {
  const { desk, paid } = chatDesk({ refund: { needsApproval: true } });
  const { server, ann, boss } = await served([desk]);
  const chat = useChat(server, "ann", { sendAutomaticallyWhen: afterApprovals });
  await chat.sendMessage({ text: "Refund order 7" });
  const { id } = partOf(chat, "tool-refund").approval;
  await chat.addToolApprovalResponse({ id, approved: true });
  await waitFor(() => expect(chat.error?.message).toContain("FORBIDDEN"));
  expect(paid).toEqual([]);

  await boss.post(`/v1/runs/${chat.lastMessage.id}/resume`, { answers: { [id]: { approve: true } } });
  await chat.resumeStream();
  expect(textsOf(chat.lastMessage).at(-1)).toBe("Refunded.");
  await expectSameEverywhere(chat, server, ann);
});

test.each([
  ["a client-side tool", { external: "client", execute: undefined }, "ann", { sent: true }],
  ["an approver's external tool", { external: true, execute: undefined }, "boss", { sent: true }],
  ["a request for input", { needsInput: z.object({ sent: z.boolean() }) }, "ann", { paid: true }],
])("%s is handed to the browser once", async (_, refund, name, output) => {
  const world = await served([chatDesk({ refund }).desk]);
  const onToolCall = vi.fn(({ toolCall: { toolCallId } }) => {
    void chat.addToolOutput({ tool: "refund", toolCallId, output: { sent: true } });
  });
  const chat = useChat(world.server, name, { onToolCall, sendAutomaticallyWhen: afterTools });
  await chat.sendMessage({ text: "Refund order 7" });
  await waitFor(() => expect([chat.status, chat.lastMessage.metadata.status]).toEqual(["ready", "SUCCEEDED"]));
  await chat.resumeStream();
  expect(onToolCall).toHaveBeenCalledOnce();
  expect(partOf(chat, "tool-refund").output).toEqual(output);
  await expectSameEverywhere(chat, world.server, world[name], name);
});

test("the result of a client-side tool needs no scope, and lets nothing else through", async () => {
  const tools = [
    tool({ name: "locate", external: "client", effect: "read" }),
    tool({ name: "bank", external: true }),
    tool({ name: "share", external: "client", needsApproval: true }),
  ];
  const { runtime, ann, bob } = await served([talker([calls("locate", "bank", "share"), "Done."], { tools })]);
  const { id, pending } = (await ann.run()).body;
  const [locate, bank, share] = ["locate", "bank", "share"].map(
    (name) => pending.find((item) => item.tool === name).id,
  );
  const answer = (user, answers) => user.post(`/v1/runs/${id}/resume`, { answers });
  const result = { result: "here" };

  for (const answers of [{ [bank]: result }, { [share]: { approve: true } }, { [locate]: result, [bank]: result }])
    expect(await answer(ann, answers)).toMatchObject(refusal(403, "FORBIDDEN"));
  expect(await answer(bob, { [locate]: result })).toMatchObject(refusal(404, "UNKNOWN_RUN"));
  expect((await runtime.get(id)).pending).toHaveLength(3);
  expect((await answer(ann, { [locate]: result })).body.pending).toHaveLength(2);
});

test("a sub-agent's client-side tool is run by the browser too", async () => {
  const tools = [tool({ name: "locate", external: "client" })];
  const agents = [talker([calls("locate"), "In Oslo."], { name: "helper", tools })];
  const script = [{ toolCalls: [{ name: "helper", args: { input: "Where?" } }] }, "Done."];
  const { server, ann } = await served([talker(script, { agents })]);
  const onToolCall = ({ toolCall }) => void chat.addToolOutput({ ...toolCall, output: "Oslo" });
  const chat = useChat(server, "ann", { onToolCall, sendAutomaticallyWhen: afterTools });
  await chat.sendMessage({ text: "Go" });
  await waitFor(() => expect([chat.status, chat.lastMessage.metadata.status]).toEqual(["ready", "SUCCEEDED"]));
  await expectSameEverywhere(chat, server, ann);
});

test("a client-side tool is run once, also beside a sub-agent that waits for a manager", async () => {
  const { desk: billing, paid } = chatDesk({ name: "billing", refund: { needsApproval: true } });
  const tools = [tool({ name: "locate", external: "client" })];
  const toolCalls = [{ name: "locate" }, { name: "billing", args: { input: "Refund 7" } }];
  const desk = talker([{ toolCalls }, ({ messages }) => messages.at(-2).content], { tools, agents: [billing] });
  const { server, runtime, ann } = await served([desk]);
  const onToolCall = vi.fn(({ toolCall }) => void chat.addToolOutput({ ...toolCall, output: "Oslo" }));
  const chat = useChat(server, "ann", { onToolCall, sendAutomaticallyWhen: afterTools });
  await chat.sendMessage({ text: "Go" });
  await waitFor(() => expect([chat.status, chat.lastMessage.metadata.pending.length]).toEqual(["ready", 1]));

  const { id, metadata } = chat.lastMessage;
  await runtime.resume(id, { [metadata.pending[0].id]: { approve: true } });
  await chat.resumeStream();
  expect([textsOf(chat.lastMessage), paid, onToolCall.mock.calls.length]).toEqual([["Oslo"], [7], 1]);
  await expectSameEverywhere(chat, server, ann);
});

test("an answer that steering overtakes is taken back, and a page that resumes gets the new one", async () => {
  const [first, second] = [heldReply("Long", " one."), heldReply("Short", ".")];
  const { server, runtime, ann } = await served([talker([first.reply, second.reply])]);
  const chat = useChat(server, "ann");
  const sent = chat.sendMessage({ text: "Go" });
  await waitFor(() => expect(textsOf(chat.lastMessage)).toEqual(["Long"]));
  await runtime.steer(chat.lastMessage.id, "Be brief");
  first.release();
  await sent;
  expect(chat.error.message).toContain("taken back");

  const resumed = chat.resumeStream();
  await waitFor(() => expect(textsOf(chat.lastMessage)).not.toContain("Long one."));
  second.release();
  await resumed;
  expect([chat.error, textsOf(chat.lastMessage)]).toEqual([undefined, ["Short."]]);
  await expectSameEverywhere(chat, server, ann);
});

test("a stream that follows stays open while a manager decides, and ends for one who may decide", async () => {
  const { server, ann, boss } = await served([chatDesk({ refund: { needsApproval: true } }).desk]);
  const own = useChat(server, "boss", { headers: FOLLOW });
  await own.sendMessage({ text: "Refund order 7" });
  expect(own.lastMessage.metadata.status).toBe("PAUSED");

  const chat = useChat(server, "ann", { headers: FOLLOW });
  const sent = chat.sendMessage({ text: "Refund order 7" });
  await waitFor(() => expect([chat.status, chat.lastMessage.metadata.status]).toEqual(["streaming", "PAUSED"]));
  const answers = { [partOf(chat, "tool-refund").approval.id]: { approve: true } };
  await boss.post(`/v1/runs/${chat.lastMessage.id}/resume`, { answers });
  await sent;
  expect(textsOf(chat.lastMessage).at(-1)).toBe("Refunded.");
  await expectSameEverywhere(chat, server, ann);
});

test.each([
  [20, "SUCCEEDED"],
  [3_600_000, "PAUSED"],
])("a stream whose run sleeps for %d ms ends with it %s", async (ms, status) => {
  const nap = tool({ name: "nap", effect: "read", execute: (_, { sleep }) => sleep("nap", ms) });
  const chat = useChat((await served([talker([calls("nap"), "Awake."], { tools: [nap] })])).server, "ann");
  await chat.sendMessage({ text: "Go" });
  expect(chat.lastMessage.metadata.status).toBe(status);
});

test("an approval that nobody gave is not shown as given", async () => {
  const { server, ann } = await served([chatDesk({ refund: { needsApproval: true } }).desk]);
  await useChat(server, "ann").sendMessage({ text: "Refund order 7" });
  await ann.post("/v1/ui/desk/chat-1/cancel");
  expect((await historyOf(ann))[1].parts.at(-1)).toMatchObject({
    state: "output-denied",
    approval: { approved: false },
  });
});

test.each([
  [
    "a sub-agent's text is shown while it is written",
    "agents",
    "helper",
    (chat) => partOf(chat, "data-agent").data.text,
  ],
  [
    "whoever takes over writes in the message",
    "handoffs",
    "transfer_to_helper",
    (chat) => textsOf(chat.lastMessage)[0],
  ],
])("%s", async (_, option, name, textOf) => {
  const { reply, release } = heldReply("Half", " done.");
  const script = [{ toolCalls: [{ name, args: { input: "Go" } }] }, "Done."];
  const { server, ann } = await served([talker(script, { [option]: [talker(reply, { name: "helper" })] })]);
  const chat = useChat(server, "ann");
  const sent = chat.sendMessage({ text: "Go" });
  await waitFor(() => expect(textOf(chat)).toBe("Half"));
  release();
  await sent;
  await expectSameEverywhere(chat, server, ann);
});

test("a sub-agent's work and its approval are shown, and its write bars regenerating", async () => {
  const { desk: billing, paid } = chatDesk({ name: "billing", description: "Bills.", refund: { needsApproval: true } });
  const desk = talker([{ toolCalls: [{ name: "billing", args: { input: "Refund 7" } }] }, "Done."], {
    agents: [billing],
  });
  const { server, boss } = await served([desk]);
  const chat = useChat(server, "boss", { sendAutomaticallyWhen: afterApprovals });
  await chat.sendMessage({ text: "Refund order 7" });
  await chat.addToolApprovalResponse({ id: partOf(chat, "tool-refund").approval.id, approved: true });
  await waitFor(() => expect([chat.status, chat.lastMessage.metadata.status]).toEqual(["ready", "SUCCEEDED"]));

  const { data } = partOf(chat, "data-agent");
  expect(data).toMatchObject({ agent: "billing", status: "SUCCEEDED" });
  expect(Object.values(data.calls)).toMatchObject([{ tool: "look_up" }, { tool: "refund", output: { paid: true } }]);
  await expectSameEverywhere(chat, server, boss, "boss");
  await chat.regenerate();
  expect(chat.error.message).toContain("has made a write");
  expect(paid).toEqual([7]);
});

const helper = () => talker(() => ({ deltas: ["All ", "done."] }), { name: "helper", description: "Helps." });
const slow = (name, ms, options = {}) =>
  tool({ name, description: "Wait.", execute: () => new Promise((done) => setTimeout(done, ms, name)), ...options });
const calls = (...names) => ({ text: "One moment.", toolCalls: names.map((name) => ({ name })) });

test.each(
  Object.entries({
    "a handoff": () => talker([calls("transfer_to_helper")], { handoffs: [helper()] }),
    "calls side by side, of which one is unknown": () =>
      talker([calls("a", "b", "c"), "All done."], { tools: [slow("a", 30), slow("b", 0)] }),
    "an approval beside a call that runs": () =>
      talker([calls("a", "b"), "All done."], { tools: [slow("a", 0, { needsApproval: true }), slow("b", 30)] }),
    "a hook that rewrites the answer": () =>
      talker([calls("a"), "Draft."], { tools: [slow("a", 0)], hooks: { post: [() => "All done."] } }),
    "a graph": () =>
      graph({ name: "desk", tasks: { ask: { agent: helper(), input: () => "Go" } }, merge: ({ ask }) => ask }),
    "a workflow that asks": () =>
      workflow({
        name: "desk",
        async run(_, { step, approve }) {
          await step("look", () => 1, { effect: "read" });
          await approve("pay", { args: { order: 7 } });
          return "All done.";
        },
      }),
  }),
)("%s is the same live, resumed and in history", async (_, make) => {
  const desk = make();
  const { server, boss } = await served([desk]);
  const chat = useChat(server, "boss", { sendAutomaticallyWhen: afterApprovals });
  await chat.sendMessage({ text: "Go" });
  const asked = chat.lastMessage.parts.find(({ state }) => state === "approval-requested");
  if (asked) await chat.addToolApprovalResponse({ id: asked.approval.id, approved: true });
  await waitFor(() => expect([chat.status, chat.lastMessage.metadata.status]).toEqual(["ready", "SUCCEEDED"]));
  expect(textsOf(chat.lastMessage).at(-1)).toBe("All done.");
  await expectSameEverywhere(chat, server, boss, "boss");
});

test.each(durableStores())("a chat is regenerated, read, renamed and deleted on $name", async ({ make }) => {
  const { server, ann } = await served([talker(() => "Hello.")], {}, { store: make().store });
  const chat = useChat(server, "ann");
  await chat.sendMessage({ text: "Hi" });
  await chat.regenerate();
  await expectSameEverywhere(chat, server, ann);
  await ann.post("/v1/sessions/chat-1/rename", { title: "Greetings" });
  expect((await ann.get("/v1/sessions")).body.sessions).toMatchObject([{ title: "Greetings" }]);
  expect((await (await ann.send("/v1/sessions/chat-1", { method: "DELETE" })).json()).deleted).toHaveLength(2);
  expect(await historyOf(ann)).toEqual([]);
});

test("a page's origin is its Host header's, since Next.js gives every request a URL on localhost", async () => {
  const { runtime } = await served([talker(["Hi."])]);
  const app = createApp(runtime, { authenticate: () => ({ userId: "ann" }), allowedHosts: ["shop.example"] });
  const from = async (origin, host = "shop.example") =>
    (await app.request("http://localhost:3000/v1/ui/desk/chat-1", { headers: { host, origin } })).status;
  for (const host of ["shop.example", "shop.example:443"]) expect(await from("https://shop.example", host)).toBe(200);
  for (const origin of ["https://other.example", "https://shop.example:8443", "http://localhost:3000", "null"])
    expect(await from(origin)).toBe(403);
  expect(await from("https://other.example", "other.example")).toBe(403);
});

test("regenerating asks the model, although the cache has the answer", async () => {
  const answers = ["One.", "Two."];
  const { server } = await served([talker(() => answers.shift(), { cache: true })]);
  const chat = useChat(server, "ann");
  await chat.sendMessage({ text: "Hi" });
  await chat.regenerate();
  expect(textsOf(chat.lastMessage)).toEqual(["Two."]);
});

test("the same text with another file is an edit", async () => {
  const desk = talker(() => "Seen.");
  const { server, ann } = await served([desk]);
  const chat = useChat(server, "ann");
  const files = (data) => [{ type: "file", mediaType: "image/png", url: `data:image/png;base64,${data}` }];
  await chat.sendMessage({ text: "Look", files: files("AQID") });
  for (const _ of [1, 2])
    await chat.sendMessage({ text: "Look", files: files("BAUG"), messageId: chat.messages[0].id });
  expect(desk.model.requests).toHaveLength(2);
  await expectSameEverywhere(chat, server, ann);
});

test("a message that is turned away gives the reason", async () => {
  const { server } = await served([talker(["Hi."], { inputSchema: z.string().max(3) })]);
  const chat = useChat(server, "ann");
  await chat.sendMessage({ text: "Too long" });
  expect(chat.error.message).toMatch(/too big/i);
});

test("a message sent twice is one run, and regenerating after a write gets a 409", async () => {
  const { desk, paid } = chatDesk();
  const { runtime, ann } = await served([desk]);
  const body = { id: "chat-1", messages: [{ id: "m1", role: "user", parts: [{ type: "text", text: "Refund 7" }] }] };
  const send = () => ann.send("/v1/ui/desk", { method: "POST", body: JSON.stringify(body) }).then((r) => r.text());
  for (const stream of [...(await Promise.all([send(), send()])), await send()]) expect(stream).toContain("Refunded.");
  expect(await ann.post("/v1/ui/desk", { ...body, trigger: "regenerate-message" })).toMatchObject({ status: 409 });
  expect(paid).toEqual([7]);
  expect((await runtime.list()).runs).toHaveLength(1);
});

test("regenerating or editing the latest turn replaces it, also for the model, and an earlier one is refused", async () => {
  let count = 0;
  const desk = talker(() => `Answer ${++count}`);
  const { server, ann } = await served([desk]);
  const chat = useChat(server, "ann");
  await chat.sendMessage({ text: "One" });
  await chat.regenerate();
  await chat.regenerate();
  await chat.sendMessage({ text: "Too" });
  await chat.sendMessage({ text: "Two", messageId: chat.messages[2].id });
  expect(chat.messages.flatMap(textsOf)).toEqual(["One", "Answer 3", "Two", "Answer 5"]);
  const shown = desk.model.requests.at(-1).messages.filter(({ role }) => role !== "system");
  expect(shown.map(({ content }) => content)).toEqual(["One", "Answer 3", "Two"]);
  await expectSameEverywhere(chat, server, ann);

  await chat.sendMessage({ text: "Uno", messageId: chat.messages[0].id });
  expect(chat.error.message).toContain("ID_CONFLICT");
});

test("an edit that is turned away, or never stored, leaves the turn as it was", async () => {
  const desk = talker(() => "Yes.", { inputSchema: z.string().max(3) });
  const store = memoryStore();
  const { server, ann } = await served([desk], {}, { store });
  const chat = useChat(server, "ann");
  await chat.sendMessage({ text: "One" });
  const messageId = chat.messages[0].id;
  await chat.sendMessage({ text: "Too long", messageId });
  expect(chat.error.message).toMatch(/too big/i);

  const failing = spyingOn(store, "append", (_id, _head, entries) => {
    if (entries[0].type === "run.created") throw new TroupeError("STORE_FAILED", "The disk is full.");
  });
  const broken = useChat((await served([desk], {}, { store: failing })).server, "ann", { messages: chat.messages });
  await broken.sendMessage({ text: "Uno", messageId });
  expect(broken.error.message).toContain("STORE_FAILED");

  await useChat(server, "ann").sendMessage({ text: "Two" });
  expect((await historyOf(ann)).flatMap(textsOf)).toEqual(["One", "Yes.", "Two", "Yes."]);
  expect(desk.model.requests.at(-1).messages.map(({ content }) => content)).toEqual(["One", "Yes.", "Two"]);
});

test("opening a long chat reads its latest turns, and not its session", async () => {
  const desk = talker(() => "Yes.", { maxHistoryTurns: 1 });
  const store = memoryStore();
  const { runtime } = await served([desk], {}, { store });
  const ids = [];
  for (let turn = 0; turn < 40; turn++)
    ids.push((await runtime.run(desk, `${turn}`, { userId: "ann", sessionId: "chat-1" })).id);

  const read = new Set();
  const { server, ann } = await served([desk], {}, { store: spyingOn(store, "read", (id) => read.add(id)) });
  const chat = useChat(server, "ann", { messages: await historyOf(ann, "?limit=10") });
  await chat.resumeStream();
  expect(chat.messages).toHaveLength(20);
  expect([...read].filter((id) => !id.includes("inbox")).sort()).toEqual(ids.slice(-10).sort());
});

test.each(durableStores())(
  "pages leave out what was answered again, forgotten or another's, on $name",
  async ({ make }) => {
    const desk = talker(() => "Yes.");
    const { server, runtime, ann, operator } = await served([desk], {}, { store: make().store });
    const chat = useChat(server, "ann");
    for (const text of ["1", "2", "3"]) {
      await chat.sendMessage({ text });
      await chat.regenerate();
    }
    await runtime.run(desk, "Elsewhere", { tenantId: "acme", userId: "ann", sessionId: "chat-1" });
    await runtime.forget.run((await runtime.run(desk, "Gone", { userId: "ann", sessionId: "chat-1" })).id);
    await runtime.fork(chat.lastMessage.id);

    const messages = [];
    for (let query = ""; query !== undefined; ) {
      const { body } = await ann.get(`/v1/ui/desk/chat-1?limit=1${query}`);
      messages.unshift(...body.messages);
      query = body.cursor && `&cursor=${body.cursor}`;
    }
    expect(messages.flatMap(textsOf)).toEqual(["1", "2", "3", "3"].flatMap((text) => [text, "Yes."]));
    expect(new Set(messages.map(({ id }) => id)).size).toBe(8);
    expect(await historyOf(operator)).toEqual([]);
    expect(await ann.get("/v1/ui/desk/chat-1?cursor=x")).toMatchObject(refusal(400, "INVALID_REQUEST"));
  },
);

test("text that a retry takes back ends the stream with an error, and resuming gives the clean message", async () => {
  let tries = 0;
  const desk = talker((_, { onText }) => {
    if (++tries > 1) return "Right.";
    onText("Wrong");
    throw new TroupeError("MODEL_UNAVAILABLE", "Overloaded.");
  });
  const { server, ann } = await served([desk], {}, { modelRetryDelayMs: 1 });
  const chat = useChat(server, "ann");
  await chat.sendMessage({ text: "Hi" });
  expect(chat.error.message).toContain("taken back");
  await chat.resumeStream();
  expect(textsOf(chat.lastMessage)).toEqual(["Right."]);
  await expectSameEverywhere(chat, server, ann);
});

test("what a policy holds back is in no stream and no history", async () => {
  const secret = "ann@example.com";
  const reply = { reasoning: `Say ${secret}`, deltas: ["Write to ann@", "example.com today."] };
  const policies = { output: [policy({ name: "mail", rule: rules.email(), action: "redact" })] };
  const { server, ann } = await served([chatDesk({ policies, answer: reply }).desk]);
  const seen = [];
  const chat = useChat(server, "ann", { onFinish: ({ message }) => seen.push(message) });
  await chat.sendMessage({ text: "Hi" });
  expect(textsOf(chat.lastMessage).at(-1)).toMatch(/^Write to .* today\.$/);
  expect(JSON.stringify(seen)).not.toContain("ann@");
  await expectSameEverywhere(chat, server, ann);
});

test("structured output grows, and sources follow it", async () => {
  const deltas = ['{"title":"Ret', 'urns","days":', "30}"];
  const knowledge = () => [{ source: "policy.md", text: "30 days." }];
  const desk = talker([{ deltas }], { outputSchema: z.object({ title: z.string(), days: z.number() }), knowledge });
  const { server, ann } = await served([desk]);
  const grown = [];
  const chat = useChat(server, "ann", { onData: ({ data }) => grown.push(plain(data)) });
  await chat.sendMessage({ text: "Returns?" });
  expect([grown[0], grown.at(-1)]).toEqual([{ title: "Ret" }, { title: "Returns", days: 30 }]);
  expect(partOf(chat, "source-document").title).toBe("policy.md");
  await expectSameEverywhere(chat, server, ann);
});

test("a failed run is the chat's error, and Stop cancels a run that closing the tab would not", async () => {
  const { reply } = heldReply("Well", "");
  const desk = talker([new TroupeError("MODEL_BAD_REQUEST", "No such model."), reply]);
  const { server, runtime, ann, bob } = await served([desk]);
  const chat = useChat(server, "ann");
  await chat.sendMessage({ text: "Hi" });
  expect(chat.error.message).toContain("No such model.");

  void chat.sendMessage({ text: "Again" });
  await waitFor(() => expect(textsOf(chat.lastMessage)).toEqual(["Well"]));
  await chat.stop();
  expect((await runtime.get(chat.lastMessage.id)).status).toBe("RUNNING");
  expect(await bob.post("/v1/ui/desk/chat-1/cancel")).toMatchObject(refusal(404, "UNKNOWN_RUN"));
  expect((await ann.post("/v1/ui/desk/chat-1/cancel")).body.status).toBe("CANCELLED");
});

test("history comes in pages, and `authorize` applies to every route", async () => {
  let denied = "";
  const { server, ann } = await served([talker(() => "Yes.")], { authorize: (_, action) => action !== denied });
  const chat = useChat(server, "ann");
  for (const text of ["1", "2", "3"]) await chat.sendMessage({ text });
  const { body } = await ann.get("/v1/ui/desk/chat-1?limit=2");
  expect(body.messages.flatMap(textsOf)).toEqual(["2", "Yes.", "3", "Yes."]);
  expect((await historyOf(ann, `?cursor=${body.cursor}`)).flatMap(textsOf)).toEqual(["1", "Yes."]);

  denied = "start";
  await chat.regenerate();
  expect(chat.error.message).toContain("FORBIDDEN");
  expect(await historyOf(ann)).toHaveLength(6);
  denied = "read";
  expect(await historyOf(ann)).toEqual([]);
  expect(await ann.get("/v1/ui/desk/chat-1/stream")).toMatchObject(refusal(403, "FORBIDDEN"));
});

test.each([
  [{ messages: [] }, "id"],
  [{ id: "c", messages: [{ id: "m", role: "user" }] }, "parts"],
  [{ id: "c", messages: [{ id: "m", role: "user", parts: [] }] }, "messages[0].parts"],
  [{ id: "c", messages: [{ id: "m", role: "user", parts: [{ type: "text", text: 1 }] }] }, "parts[0]"],
  [
    { id: "c", messages: [{ id: "m", role: "user", parts: [{ type: "file", mediaType: "a/b", url: "data:,x" }] }] },
    "url",
  ],
])("the malformed body %j gets a 400 that names %s", async (body, field) => {
  const { ann } = await served([talker(["Hi."])]);
  const reply = await ann.post("/v1/ui/desk", body);
  expect(reply).toMatchObject(refusal(400, "INVALID_REQUEST"));
  expect(reply.body.error.message).toContain(field);
});
