import { setImmediate } from "node:timers/promises";
import fc from "fast-check";
import { openai } from "troupe";
import { expect, test } from "vitest";
import { ask, calling, result, user } from "../support/ask.ts";
import { chunk, event, mockOpenAI } from "../support/mock-openai.ts";

async function read(reply, request) {
  const { baseURL } = await mockOpenAI(reply);
  return ask(openai("m", { baseURL, stream: !reply.body }), request);
}

const fragment = (name, args, more) => chunk({ tool_calls: [{ function: { name, arguments: args }, ...more }] });
const [A, B] = ['{"order":"7"}', '{"order":"8"}'];

test.each([
  ["no index and an empty id", [fragment("pay", A, { id: "" }), fragment("pay", B, { id: "" })], [A, B]],
  ["index 0 for all", [fragment("pay", A, { index: 0, id: "a" }), fragment("pay", B, { index: 0, id: "b" })], [A, B]],
  ["one id for all", [fragment("pay", A, { index: 0, id: "0" }), fragment("pay", B, { index: 1, id: "0" })], [A, B]],
  ["a first index of 1", [fragment("pay", "", { index: 1, id: "a" }), fragment("", A, { index: 1, id: "" })], [A]],
  ["a repeated name", ['{"order"', ':"7"}', ""].map((args) => fragment("pay", args, { index: 0 })), [A]],
  ["a null name later", [fragment("pay", '{"order"', { id: "a" }), fragment(null, ':"7"}')], [A]],
  ["an object for arguments", [fragment("pay", { order: "7" })], [A]],
  ["no arguments", [fragment("pay", "", { index: 0, id: "a" })], [""]],
])("tool calls streamed with %s come out whole, each with its own id", async (_, chunks, expected) => {
  const reply = await read({ chunks: [chunk({ content: "Paying." }), ...chunks, chunk({}, "stop")] });
  expect(reply).toMatchObject({
    text: "Paying.",
    finishReason: "tool_calls",
    toolCalls: expected.map((args) => ({ id: expect.stringMatching(/./), name: "pay", arguments: args })),
  });
  expect(new Set(reply.toolCalls.map(({ id }) => id)).size).toBe(expected.length);
});

test("an id that an earlier turn used is replaced", async () => {
  const messages = [user, calling("0"), result("0")];
  const { toolCalls } = await read({ chunks: [fragment("pay", A, { id: "0" })] }, { messages });
  expect(toolCalls[0].id).toMatch(/^[a-z0-9]{9}$/);
});

const thinking = { type: "thinking", thinking: [{ type: "text", text: "Hm." }] };

test.each([
  [{ content: "Hi", reasoning_content: "Hm." }, "stop", { text: "Hi", reasoning: "Hm." }],
  [{ content: "Hi", reasoning: "Hm.", refusal: "" }, "", { text: "Hi", reasoning: "Hm." }],
  [{ content: [thinking, { type: "text", text: "Hi" }] }, "stop", { text: "Hi", reasoning: "Hm." }],
  [{ content: null, refusal: "No." }, "stop", { refusal: "No." }],
  [{ content: "" }, "length", { finishReason: "length" }],
  [{ content: null }, "content_filter", { finishReason: "content_filter" }],
  [
    { tool_calls: [{ id: "a", function: { name: "pay", arguments: '{"or' } }] },
    "length",
    { finishReason: "length", toolCalls: [{ id: "a", name: "pay", arguments: '{"or' }] },
  ],
])("%j ending in %j reads the same plain and streamed", async (message, finish_reason, fields) => {
  const expected = { text: "", toolCalls: [], finishReason: "stop", ...fields };
  expect(await read({ body: { choices: [{ message, finish_reason }] } })).toEqual(expected);
  expect(await read({ chunks: [{ choices: [] }, chunk(message, finish_reason)] })).toEqual(expected);
});

test("reasoning that a provider counts apart is part of the output tokens", async () => {
  const usage = {
    prompt_tokens: 9,
    completion_tokens: 2,
    total_tokens: 31,
    prompt_tokens_details: { cached_tokens: 4 },
  };
  const reply = await read({ chunks: [chunk({ content: "Hi" }, "stop"), { choices: [], usage }] });
  expect(reply.usage).toEqual({ inputTokens: 9, outputTokens: 22, cachedInputTokens: 4, reasoningTokens: 20 });
});

test("a finish reason or [DONE] completes a stream, even if the server then leaves it open", async () => {
  expect(await read({ chunks: [chunk({ content: "Hi" }, "stop")], end: "close" })).toMatchObject({ text: "Hi" });
  const leftOpen = (_, response) => void response.write(`${event(chunk({ content: "Hi" }))}data: [DONE]\n\n`);
  expect(await read(leftOpen)).toMatchObject({ text: "Hi" });
});

test("a server that cannot stream is still understood", async () => {
  expect(await read(() => ({ body: { choices: [{ message: { content: "Hi" } }] } }))).toMatchObject({ text: "Hi" });
});

test("text and interleaved calls survive being cut at any byte", async () => {
  let packets = [];
  const { baseURL } = await mockOpenAI(async (_, response) => {
    for (const packet of packets) await setImmediate(response.write(packet));
    response.end();
  });
  const model = openai("m", { baseURL, stream: true });
  const pieces = fc.array(fc.string({ unit: "grapheme" }), { minLength: 1, maxLength: 4 });

  await fc.assert(
    fc.asyncProperty(
      pieces,
      fc.array(pieces, { maxLength: 3 }),
      fc.integer({ min: 5, max: 200 }),
      async (texts, calls, size) => {
        const chunks = [0, 1, 2, 3].flatMap((round) => [
          chunk({ content: texts[round] }),
          ...calls.map((args, index) => fragment(`tool${index}`, args[round], { index, id: `id${index}` })),
        ]);
        const bytes = Buffer.from(`: hello\r\n\r\n${[...chunks, chunk({}, "stop")].map(event).join("")}`);
        packets = Array.from({ length: Math.ceil(bytes.length / size) }, (_, i) =>
          bytes.subarray(i * size, (i + 1) * size),
        );

        expect(await ask(model)).toMatchObject({
          text: texts.join(""),
          toolCalls: calls.map((args, index) => ({ id: `id${index}`, name: `tool${index}`, arguments: args.join("") })),
        });
      },
    ),
    { seed: 1, numRuns: 50 },
  );
});
