import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { simulateReadableStream, wrapLanguageModel } from "ai";
import fc from "fast-check";
import { aiSdkModel } from "troupe";
import { expect, test } from "vitest";
import { z } from "zod";
import { ask } from "../support/ask.ts";
import { payAcrossRestart, payDesk, runOnce } from "../support/desk.ts";
import { chunk, mockOpenAI } from "../support/mock-openai.ts";

const acme = ({ baseURL }) => createOpenAICompatible({ name: "acme", baseURL, supportsStructuredOutputs: true })("m");

test("an AI SDK model, with its middleware, is an agent's model as it is", async () => {
  const mock = await mockOpenAI([{ toolCalls: [{ name: "pay", args: { order: "7" } }] }, "Done."]);
  const { desk, paid } = payDesk(wrapLanguageModel({ model: acme(mock), middleware: { specificationVersion: "v3" } }));
  expect(await runOnce(desk)).toMatchObject({ output: "Done.", usage: { inputTokens: 20, outputTokens: 10 } });
  expect([desk.model.id, paid]).toEqual(["acme/m", [{ order: "7" }]]);
  expect(mock.requests[1].body.messages.at(-1)).toEqual({ role: "tool", tool_call_id: "call_1_1", content: "Paid." });
});

test("Claude's signed thinking, and a PDF, go back to it after a restart", async () => {
  const block = (index, content_block, ...deltas) => [
    { type: "content_block_start", index, content_block },
    ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
    { type: "content_block_stop", index },
  ];
  const usage = { input_tokens: 10, output_tokens: 5 };
  const chunks = [
    { type: "message_start", message: { id: "msg", usage } },
    ...block(
      0,
      { type: "thinking", thinking: "" },
      { type: "thinking_delta", thinking: "Pay." },
      { type: "signature_delta", signature: "sig" },
    ),
    ...block(
      1,
      { type: "tool_use", id: "t", name: "pay", input: {} },
      { type: "input_json_delta", partial_json: '{"order":"7"}' },
    ),
    { type: "message_delta", delta: { stop_reason: "tool_use" }, usage },
    { type: "message_stop" },
  ];
  const body = { type: "message", content: [{ type: "text", text: "Done." }], stop_reason: "end_turn", usage };
  const { baseURL, requests } = await mockOpenAI([{ chunks, end: "close" }, { body }]);
  const claude = createAnthropic({ baseURL, apiKey: "k" })("claude-sonnet-4-5");
  const attachments = [{ data: Buffer.from([255, 0]), mediaType: "application/pdf" }];

  expect((await payAcrossRestart(aiSdkModel(claude, { stream: true }), claude, { attachments })).output).toBe("Done.");
  const [user, assistant] = requests[1].body.messages;
  expect(user.content[1]).toMatchObject({ type: "document", source: { data: "/wA=" } });
  expect(assistant.content).toMatchObject([
    { thinking: "Pay.", signature: "sig" },
    { id: "t", input: { order: "7" } },
  ]);
});

test("settings and a strict schema reach the provider", async () => {
  const mock = await mockOpenAI('{"ok":true}');
  const model = aiSdkModel(acme(mock), { strictOutput: true, settings: { temperature: 0 } });
  expect((await runOnce(payDesk(model, { outputSchema: z.object({ ok: z.boolean() }) }).desk)).output).toEqual({
    ok: true,
  });
  expect(mock.requests[0].body).toMatchObject({ temperature: 0, response_format: { type: "json_schema" } });
});

const half = [chunk({ content: "Half" })];
test.each([
  [
    { status: 429, headers: { "retry-after": "2" }, body: { error: { message: "Slow" } } },
    { code: "MODEL_RATE_LIMIT", retryAfterMs: 2000 },
  ],
  [{ status: 429, body: { error: { message: "Spent", code: "insufficient_quota" } } }, { code: "MODEL_QUOTA" }],
  [
    { status: 401, body: { error: { message: "Who?" } } },
    { code: "MODEL_AUTH", message: expect.stringContaining("Who?") },
  ],
  [{ chunks: [...half, { error: { message: "Fell over" } }] }, { code: "MODEL_UNAVAILABLE" }],
  [{ chunks: half, end: "close" }, { code: expect.stringMatching(/MODEL_UNAVAILABLE|MODEL_BAD_RESPONSE/) }],
  [{ chunks: half, end: "reset" }, { code: "MODEL_UNAVAILABLE" }],
  [{ chunks: half, end: "hang" }, { code: "MODEL_TIMEOUT" }, 50],
])("a failure is classified, and tried once: %#", async (reply, error, idleTimeoutMs = undefined) => {
  const mock = await mockOpenAI(reply);
  await expect(ask(aiSdkModel(acme(mock), { stream: true, idleTimeoutMs }))).rejects.toMatchObject(error);
  expect(mock.requests.length).toBeLessThan(2);
});

test("a model of a version that is not understood is refused when the agent is defined", () => {
  expect(() =>
    payDesk({ specificationVersion: "v1", provider: "a", modelId: "m", doGenerate() {}, doStream() {} }),
  ).toThrow("must be v2, v3 or v4");
});

test("text and reasoning stay apart, however their deltas are interleaved", async () => {
  const deltas = fc.array(
    fc.record({ type: fc.constantFrom("text-delta", "reasoning-delta"), id: fc.constant("0"), delta: fc.string() }),
  );
  const property = fc.asyncProperty(deltas, async (parts) => {
    const chunks = [...parts, { type: "finish", finishReason: "stop", usage: { inputTokens: 1, outputTokens: 2 } }];
    const doStream = async () => ({
      stream: simulateReadableStream({ chunks, initialDelayInMs: null, chunkDelayInMs: null }),
    });
    const model = aiSdkModel({ specificationVersion: "v2", provider: "a", modelId: "m", doGenerate() {}, doStream });
    const { text, reasoning = "", usage } = await ask(model, { stream: true });
    const all = (type) => parts.map((part) => (part.type === type ? part.delta : "")).join("");
    expect([text, reasoning, usage]).toEqual([
      all("text-delta"),
      all("reasoning-delta"),
      { inputTokens: 1, outputTokens: 2 },
    ]);
  });
  await fc.assert(property, { seed: 3 });
});
