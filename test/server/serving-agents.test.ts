import { resolve } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import OpenAI from "openai";
import { agent, createRuntime, graph, memoryStore, policy, rules, TroupeError, tool } from "troupe";
import { serve } from "troupe/server";
import { scriptedModel } from "troupe/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { project } from "../support/cli.ts";

async function served(...agents) {
  const runtime = await createRuntime({ agents, store: memoryStore() });
  const server = await serve(runtime);
  onTestFinished(() => server.close().then(() => runtime.close()));
  const openai = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: server.token });
  const ask = (more = {}, options = {}) =>
    openai.chat.completions.create({ model: "desk", messages: [user("Hi")], ...more }, options);
  const requestInit = { headers: { authorization: `Bearer ${server.token}` } };
  const mcp = () => connected(new StreamableHTTPClientTransport(new URL(`${server.url}/mcp`), { requestInit }));
  return { runtime, openai, ask, mcp };
}

async function connected(transport) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(transport);
  onTestFinished(() => client.close());
  return client;
}

async function textOf(stream) {
  let text = "";
  for await (const chunk of await stream) text += chunk.choices[0]?.delta.content ?? "";
  return text;
}

const user = (content) => ({ role: "user", content });
const desk = (script, more = {}) => agent({ name: "desk", model: scriptedModel(script), ...more });
const keyed = { headers: { "Idempotency-Key": "ticket-7" } };

function refundDesk(last, needsApproval) {
  const execute = vi.fn(() => "paid");
  const refund = tool({ name: "refund", description: "Pay.", inputSchema: z.object({}), needsApproval, execute });
  return { execute, agent: desk([{ toolCalls: [{ name: "refund" }] }, last], { tools: [refund] }) };
}

test("a chat reaches the agent with its images, under the agent's own instructions", async () => {
  const model = scriptedModel(() => ({ text: "A teapot.", usage: { inputTokens: 5, outputTokens: 2 } }));
  const { ask, openai } = await served(agent({ name: "desk", model, instructions: "Be brief." }));
  const image = { type: "image_url", image_url: { url: "data:image/png;base64,AQID" } };
  const earlier = [user("Hi"), { role: "assistant", content: "Hello." }];
  const messages = [
    { role: "system", content: "Be long." },
    ...earlier,
    user([{ type: "text", text: "This?" }, image]),
  ];

  const completion = await ask({ messages, temperature: 0, novelty: true });

  expect(completion).toMatchObject({ choices: [{ message: { content: "A teapot." } }], usage: { total_tokens: 7 } });
  expect(model.requests[0].messages).toMatchObject([
    { role: "system", content: "Be brief." },
    ...earlier,
    user([{ text: "This?" }, { mediaType: "image/png", data: new Uint8Array([1, 2, 3]) }]),
  ]);
  expect((await openai.models.list()).data).toMatchObject([{ id: "desk" }]);
});

const quoting = (task) => `${task}\n<chat_history>\nUSER: Refund order 7\nASSISTANT: Refunded.\n</chat_history>`;

test.each([
  ["a title", quoting("### Task:\nGenerate a concise title summarizing the chat history."), 0],
  ["follow-ups", quoting("### Task:\nSuggest 3-5 relevant follow-up questions."), 0],
  ["a task of the admin's own", quoting("# Name this chat"), 0],
  ["an emoji", "Your task is to reflect the speaker's likely facial expression. Message: Refund order 7", 0],
  ["the user's question with sources", "### Task:\nRespond to the user query using the provided context. Refund 7", 1],
  ["what the user typed", "### Task:\nRefund order 7", 1],
])("Open WebUI's prompt for %s is answered, with as many writes as it may make", async (_, prompt, writes) => {
  const { execute, agent: refunder } = refundDesk("Done.");
  const { ask } = await served(refunder);
  expect((await ask({ messages: [user(prompt)] })).choices[0].message.content).toBe("Done.");
  expect(execute).toHaveBeenCalledTimes(writes);
});

test("such a prompt makes no plan, calls no sub-agent, is not remembered, and starts no graph", async () => {
  const execute = vi.fn();
  const flow = graph({ name: "flow", tasks: { pay: { execute } } });
  const model = scriptedModel([{ toolCalls: [{ name: "flow", args: { input: "7" } }] }, "Refund"]);
  const { ask, runtime } = await served(agent({ name: "desk", model, agents: [flow], plan: true, memory: true }), flow);
  const messages = [user(quoting("Name this chat"))];

  expect((await ask({ messages })).choices[0].message.content).toBe("Refund");
  await expect(ask({ model: "flow", messages })).rejects.toThrow(/400.*task model/);
  expect((await runtime.run("desk", "Hi", { answerOnly: true, userId: "ann" })).steps).toContainEqual(
    expect.objectContaining({ name: "start_background", status: "SKIPPED" }),
  );
  expect((await runtime.run(flow, "7", { answerOnly: true })).error.code).toBe("INVALID_OPTION");
  expect(model.requests.flatMap(({ tools }) => tools)).toEqual([]);
  expect(execute).not.toHaveBeenCalled();
});

test("a model can be looked up by its id", async () => {
  const { openai } = await served(desk([]));
  expect(await openai.models.retrieve("desk")).toMatchObject({ id: "desk", object: "model" });
  await expect(openai.models.retrieve("nobody")).rejects.toMatchObject({ status: 404, type: "invalid_request_error" });
});

test("a file reaches the agent as a data URL or as base64, and one that was only uploaded is refused", async () => {
  const model = scriptedModel(() => "Read.");
  const { ask } = await served(agent({ name: "desk", model }));
  const send = (...files) => ask({ messages: [user(files.map((file) => ({ type: "file", file })))] });

  await send({ file_data: "data:text/plain;charset=utf-8;base64,AQID" }, { filename: "bill.pdf", file_data: "AQID" });
  const data = new Uint8Array([1, 2, 3]);
  expect(model.requests[0].messages[0].content).toMatchObject([
    { mediaType: "text/plain", data },
    { mediaType: "application/pdf", name: "bill.pdf", data },
  ]);
  await expect(send({ file_id: "file-7" })).rejects.toThrow(/400.*file_data/);
  await expect(send({ file_data: "AQID" })).rejects.toThrow(/400.*must begin like/);
  await expect(send({ filename: "bill.pdf", file_data: "%%" })).rejects.toThrow(/400/);
});

test("earlier messages pass the agent's pre hooks, as the last does", async () => {
  const model = scriptedModel(() => "Hello.");
  const { ask } = await served(agent({ name: "desk", model, hooks: { pre: [(text) => text.replace("1234", "PIN")] } }));
  await ask({ messages: [user("It is 1234"), user("Yes, 1234")] });
  expect(model.requests[0].messages).toEqual([user("It is PIN"), user("Yes, PIN")]);
});

test("a policy blocks a card number in an earlier message", async () => {
  const input = [policy({ name: "cards", rule: rules.card(), action: "block" })];
  const model = scriptedModel(() => "Hello.");
  const { ask } = await served(agent({ name: "desk", model, policies: { input } }));
  const messages = [{ role: "assistant", content: "4111 1111 1111 1111" }, user("Hi")];
  await expect(ask({ messages })).rejects.toMatchObject({ status: 400, code: "POLICY_BLOCKED" });
  expect(model.requests).toEqual([]);
});

test("a signed-in user chats as themselves, and is offered no sub-agent", async () => {
  const clerk = agent({ name: "clerk", model: scriptedModel(["Private."]) });
  const runtime = await createRuntime({ agents: [desk(["Hello."], { agents: [clerk] })], store: memoryStore() });
  const server = await serve(runtime, { authenticate: () => ({ userId: "u1" }) });
  onTestFinished(() => server.close().then(() => runtime.close()));
  const { chat } = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: "theirs" });
  const client = await connected(new StreamableHTTPClientTransport(new URL(`${server.url}/mcp`)));

  const { id } = await chat.completions.create({ model: "desk", messages: [user("Hi")], user: "u2" });

  expect((await runtime.get(id)).userId).toBe("u1");
  await expect(chat.completions.create({ model: "clerk", messages: [user("Hi")] })).rejects.toThrow("404");
  await expect(client.callTool({ name: "clerk", arguments: { input: "Hi" } })).rejects.toThrow("no tool");
});

test("bad requests get OpenAI's errors", async () => {
  const { ask } = await served(desk(["Hello."]));
  await expect(ask({ model: "gpt" })).rejects.toMatchObject({ status: 404, code: "UNKNOWN_AGENT" });
  await expect(ask({ messages: [] })).rejects.toMatchObject({ status: 400, type: "invalid_request_error" });
  await expect(ask({ messages: [{ role: "assistant", content: "Hi" }] })).rejects.toThrow("must end with a user's");
});

test("a run that pays and then fails is not run again by the client, or by its key", async () => {
  const { agent, execute } = refundDesk(new TroupeError("MODEL_BAD_REQUEST", "No."), false);
  const { ask } = await served(agent);
  await expect(ask()).rejects.toMatchObject({ status: 500, code: "MODEL_BAD_REQUEST" });
  expect(execute).toHaveBeenCalledTimes(1);

  await expect(ask({}, keyed)).rejects.toThrow("ticket-7");
  await expect(textOf(ask({ stream: true }, keyed))).rejects.toThrow("ticket-7");
  await expect(ask({ messages: [user("Other"), user("Hi")] }, keyed)).rejects.toMatchObject({ status: 409 });
  expect(execute).toHaveBeenCalledTimes(2);
});

test("a stream has the root's text alone, and its usage", async () => {
  const clerk = agent({ name: "clerk", model: scriptedModel(["Private."]) });
  const asks = { text: "One moment.", toolCalls: [{ name: "clerk", args: { input: "?" } }] };
  const { openai, ask } = await served(desk([asks, { deltas: ["Do", "ne."] }], { agents: [clerk] }));
  const request = { model: "desk", messages: [user("Hi")], stream_options: { include_usage: true } };
  expect(await openai.chat.completions.stream(request, keyed).finalChatCompletion()).toMatchObject({
    choices: [{ message: { content: "One moment.\n\nDone." }, finish_reason: "stop" }],
    usage: { total_tokens: expect.any(Number) },
  });
  expect(await textOf(ask({ stream: true }, keyed))).toBe("Done.");
});

test("a stream whose text is taken back ends with an error, and the key gets the answer", async () => {
  let calls = 0;
  const script = async (_request, { onText }) => {
    if (calls++ > 0) return "Whole.";
    onText("Hal");
    throw new TroupeError("MODEL_UNAVAILABLE", "Dropped.");
  };
  const { ask } = await served(desk(script));
  await expect(textOf(ask({ stream: true }, keyed))).rejects.toThrow("took back");
  expect((await ask({}, keyed)).choices[0].message.content).toBe("Whole.");
});

test("output that needs repair is streamed only once it has passed", async () => {
  const { ask } = await served(desk(['{"n":"x"}', '{"n":1}'], { outputSchema: z.object({ n: z.number() }) }));
  expect(await textOf(ask({ stream: true }))).toBe('{"n":1}');
});

test("a pause says what waits and where, and neither protocol can approve it", async () => {
  const { agent, execute } = refundDesk("Refunded.", true);
  const { ask, mcp, runtime } = await served(agent);
  const notice = /refund {} waits for a person's approval[\s\S]*\/v1\/runs\/run_\w+\/resume/;
  expect((await ask()).choices[0].message.content).toMatch(notice);
  expect(await textOf(ask({ stream: true }))).toMatch(notice);
  const client = await mcp();
  const result = await client.callTool({ name: "desk", arguments: { input: "Refund", approve: true } });

  expect(result.content[0].text).toMatch(notice);
  expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(["desk"]);
  expect(await runtime.get(result._meta["troupe/run"].id)).toMatchObject({ status: "PAUSED", source: "mcp" });
  expect(execute).not.toHaveBeenCalled();
});

test("MCP tools take `input` or the agent's schema, and report progress", async () => {
  const typed = agent({ name: "typed", model: scriptedModel(["Seen."]), inputSchema: z.object({ order: z.int() }) });
  const client = await (await served(refundDesk("Refunded.", false).agent, typed)).mcp();
  const heard = [];
  const onprogress = ({ message }) => heard.push(message);
  const call = (name, args) => client.callTool({ name, arguments: args }, undefined, { onprogress });

  expect((await client.listTools()).tools.map((one) => one.inputSchema.required)).toEqual([["input"], ["order"]]);
  expect(await call("desk", { input: "Refund" })).toMatchObject({ content: [{ text: "Refunded." }] });
  expect(heard).toContain("desk calls refund");
  expect(await call("typed", { order: 7 })).toMatchObject({ content: [{ text: "Seen." }], isError: false });
  expect(await call("typed", { order: "x" })).toMatchObject({ isError: true });
  expect(await call("desk", {})).toMatchObject({ isError: true });
  await expect(call("nobody", {})).rejects.toThrow('no tool "nobody"');
});

test("an input with an integer that parsing rounds starts no run, over MCP or as a chat", async () => {
  const { runtime, ask, mcp } = await served(desk(["Paid."], { inputSchema: z.object({ order: z.number() }) }));
  const json = '{"order":1234567890123456789}';
  const refusal = expect.stringContaining("cannot be read exactly");

  await expect(ask({ messages: [user(json)] })).rejects.toMatchObject({ status: 400, message: refusal });
  const result = await (await mcp()).callTool({ name: "desk", arguments: JSON.parse(json) });
  expect(result).toMatchObject({ isError: true, content: [{ text: refusal }] });
  expect((await runtime.list()).runs).toEqual([]);
});

test("a typed agent's answer is structured content too", async () => {
  const typed = (name, json, outputSchema) => agent({ name, model: scriptedModel([json]), outputSchema });
  const count = typed("count", '{"n":"7"}', z.object({ n: z.bigint() }));
  const client = await (await served(desk(["Hello."]), count, typed("list", "[1]", z.array(z.int())))).mcp();
  const structure = async (name) => (await client.callTool({ name, arguments: { input: "Hi" } })).structuredContent;
  expect(await Promise.all(["count", "list", "desk"].map(structure))).toEqual([{ n: "7" }, { result: [1] }, undefined]);
});

test("troupe mcp keeps standard output for the protocol, however the file prints", async () => {
  const { cwd } = project({
    "desk.ts": `import { writeSync } from "node:fs";
      import { agent } from "troupe";
      import { scriptedModel } from "troupe/testing";
      process.stdout.write("loading\\n");
      export default agent({ name: "desk", model: scriptedModel(() => (writeSync(1, "thinking\\n"), "Hello.")) });`,
  });
  const args = [resolve("dist/src/interfaces/cli/main.js"), "mcp", "desk.ts"];
  const transport = new StdioClientTransport({ command: process.execPath, args, cwd, stderr: "pipe" });
  let stderr = "";
  transport.stderr.on("data", (text) => (stderr += text));
  const client = await connected(transport);
  client.onerror = vi.fn();

  const result = await client.callTool({ name: "desk", arguments: { input: "Hi" } });

  expect(result.content).toEqual([{ type: "text", text: "Hello." }]);
  await vi.waitFor(() => expect(stderr).toContain("loading\nthinking\n"));
  expect(client.onerror).not.toHaveBeenCalled();
});
