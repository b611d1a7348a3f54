import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { agent, aiSdkModel } from "troupe";
import { expect, test } from "vitest";
import { ask } from "../support/ask.ts";
import { runOnce } from "../support/desk.ts";
import { mockOpenAI } from "../support/mock-openai.ts";

const acme = ({ baseURL }) => createOpenAICompatible({ name: "acme", baseURL })("m");

test("a model is asked for a stream though nobody reads it, unless the user says otherwise", async () => {
  const mock = await mockOpenAI("Hi.");
  await ask(aiSdkModel(acme(mock)));
  await ask(aiSdkModel(acme(mock), { stream: false }));
  expect(mock.requests.map(({ body }) => body.stream)).toEqual([true, undefined]);
});

test("a server that has no streams is asked for one only once", async () => {
  const mock = await mockOpenAI({ body: { choices: [{ message: { content: "Hi." }, finish_reason: "stop" }] } });
  const model = aiSdkModel(acme(mock));
  expect([(await ask(model)).text, (await ask(model)).text]).toEqual(["Hi.", "Hi."]);
  expect(mock.requests.map(({ body }) => body.stream)).toEqual([true, undefined, undefined]);
});

test("a model that has no streams still answers", async () => {
  const doGenerate = async () => ({ content: [{ type: "text", text: "Hi." }], finishReason: "stop" });
  const doStream = () => Promise.reject(new Error("Not implemented"));
  const model = aiSdkModel({ specificationVersion: "v2", provider: "a", modelId: "m", doGenerate, doStream });
  expect((await ask(model)).text).toBe("Hi.");
});

function turn(stop_reason, ...blocks) {
  const usage = { input_tokens: 10, output_tokens: 5 };
  const events = blocks.flatMap((block, index) => [
    { type: "content_block_start", index, content_block: block.text ? { ...block, text: "" } : block },
    ...(block.text ? [{ type: "content_block_delta", index, delta: { type: "text_delta", text: block.text } }] : []),
    { type: "content_block_stop", index },
  ]);
  const last = [{ type: "message_delta", delta: { stop_reason }, usage }, { type: "message_stop" }];
  return { chunks: [{ type: "message_start", message: { id: "m", usage } }, ...events, ...last], end: "close" };
}

const search = (id) => ({ type: "server_tool_use", id, name: "web_search", input: { query: "rates" } });
const found = { type: "web_search_tool_result", tool_use_id: "srvtoolu_1", content: [] };

function searcher({ baseURL }) {
  const anthropic = createAnthropic({ baseURL, apiKey: "k" });
  const web_search = anthropic.tools.webSearch_20250305();
  return agent({ name: "desk", model: anthropic("claude-opus-5-5"), tools: [{ web_search }] });
}

test("a turn that Claude pauses is sent back to it, and its parts make one reply", async () => {
  const mock = await mockOpenAI([
    turn("pause_turn", { type: "text", text: "Let me search. " }, search("srvtoolu_1")),
    turn("end_turn", found, { type: "text", text: "It is 4%." }),
  ]);
  expect(await runOnce(searcher(mock))).toMatchObject({
    output: "Let me search. It is 4%.",
    usage: { inputTokens: 20, outputTokens: 10 },
  });
  expect(mock.requests[1].body.messages.at(-1)).toMatchObject({
    role: "assistant",
    content: [{ type: "text" }, { type: "server_tool_use", id: "srvtoolu_1" }],
  });
});

test("a turn that is paused for ever is no answer", async () => {
  let id = 0;
  const mock = await mockOpenAI(() => turn("pause_turn", search(`srvtoolu_${++id}`)));
  expect((await runOnce(searcher(mock))).error.code).toBe("OUTPUT_CUT_OFF");
});
