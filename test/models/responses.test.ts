import fc from "fast-check";
import { openai } from "troupe";
import { expect, test } from "vitest";
import { ask } from "../support/ask.ts";
import { payAcrossRestart, payDesk, runOnce } from "../support/desk.ts";
import { event, mockOpenAI } from "../support/mock-openai.ts";
import { functionCall, message, responding } from "../support/responses.ts";

const on = ({ baseURL }, options = {}, name = "m") => openai(name, { baseURL, api: "responses", ...options });
const turn = [
  { type: "reasoning", id: "rs_1", summary: [], encrypted_content: "sealed" },
  message("One moment.", { phase: "commentary" }),
  functionCall("pay", '{"order":"7"}'),
];
const result = { type: "function_call_output", call_id: "call_1", output: "Paid." };

test.each([false, true])("after a restart a turn's items go back unchanged (stream: %s)", async (stream) => {
  const mock = await mockOpenAI([responding(turn), responding([message("It is paid.")])]);
  const model = () => on(mock, { stream, maxOutputTokens: 99, reasoningEffort: "low" });
  expect(await payAcrossRestart(model(), model())).toMatchObject({ output: "It is paid.", usage: { inputTokens: 20 } });
  const { url, body } = mock.requests[1];
  expect(url).toBe("/v1/responses");
  expect(body.input).toEqual([{ role: "user", content: "Pay order 7" }, ...turn, result]);
  expect(body).toMatchObject({
    store: false,
    include: ["reasoning.encrypted_content"],
    max_output_tokens: 99,
    reasoning: { effort: "low" },
    tools: [{ type: "function", name: "pay", strict: false }],
  });
});

test.each([
  ["model", (mock) => on(mock, {}, "other"), responding([message("Done.")])],
  ["API", (mock) => on(mock, { api: "chat" }), "Done."],
])("another %s gets the turn without its sealed reasoning", async (_, other, reply) => {
  const mock = await mockOpenAI([responding(turn), reply]);
  expect((await payAcrossRestart(on(mock), other(mock))).output).toBe("Done.");
  const sent = JSON.stringify(mock.requests[1].body);
  expect(sent).toMatch(/One moment.*call_1.*call_1/);
  expect(sent).not.toMatch(/sealed|fc_/);
});

test("a call in an incomplete response is not run", async () => {
  const cut = responding(turn, { status: "incomplete", incomplete_details: { reason: "max_output_tokens" } });
  const { desk, paid } = payDesk(on(await mockOpenAI([cut, responding([message("Sorry.")])])));
  expect([(await runOnce(desk)).output, paid]).toEqual(["Sorry.", []]);
});

test.each([
  [{ chunks: [{ type: "response.output_item.done", item: turn[2] }] }, "MODEL_UNAVAILABLE"],
  [responding([], { status: "failed", error: { code: "rate_limit_exceeded", message: "Slow" } }), "MODEL_RATE_LIMIT"],
  [{ chunks: [{ type: "error", code: "insufficient_quota", message: "Spent" }] }, "MODEL_QUOTA"],
  [{ body: { choices: [] } }, "MODEL_BAD_RESPONSE"],
])("a reply that is not whole is an error: %#", async (reply, code) => {
  await expect(ask(on(await mockOpenAI(reply), { stream: true }))).rejects.toMatchObject({ code });
});

test("the last event ends a stream that the server leaves open", async () => {
  const mock = await mockOpenAI((body) => ({ ...responding([message("Hi.")])(body), end: "hang" }));
  expect((await ask(on(mock, { stream: true }))).text).toBe("Hi.");
});

test("OpenAI itself is asked through Responses, unless a setting needs Chat", async () => {
  const urls = [];
  const fetch = async (url) => urls.push(url) && new Response("{}", { status: 400 });
  for (const more of [{}, { seed: 1 }]) await ask(openai("m", { apiKey: "k", fetch, ...more })).catch(() => {});
  expect(urls.map((url) => new URL(url).pathname)).toEqual(["/v1/responses", "/v1/chat/completions"]);
  expect(() => openai("m", { api: "responses", seed: 1 })).toThrow("has no seed");
});

test("any items, cut at any byte and with any deltas missing, make the reply that they make unstreamed", async () => {
  const text = fc.string({ unit: "grapheme", minLength: 1 });
  const item = fc.oneof(
    text.map((said) => message(said)),
    text.map((order) => functionCall("pay", JSON.stringify({ order }))),
    text.map((thought) => ({ type: "reasoning", summary: [{ text: thought }] })),
  );
  const property = fc.asyncProperty(
    fc.array(item, { minLength: 1 }),
    fc.integer({ min: 1, max: 80 }),
    fc.boolean(),
    fc.boolean(),
    async (items, size, hasDeltas, repeatsItems) => {
      const output = items.map((each, index) => ({ ...each, call_id: `call_${index}` }));
      const { chunks } = responding(output, repeatsItems ? {} : { output: [] })({ stream: true });
      const bytes = Buffer.from(
        chunks
          .filter(({ delta }) => hasDeltas || !delta)
          .map(event)
          .join(""),
      );
      const pieces = Array.from({ length: Math.ceil(bytes.length / size) }, (_, i) =>
        bytes.subarray(i * size, (i + 1) * size),
      );
      const through = (body, stream) =>
        on({ baseURL: "http://127.0.0.1/v1" }, { stream, fetch: async () => new Response(body) });
      let said = "";
      const streamed = await ask(through(ReadableStream.from(pieces), true), { onText: (delta) => (said += delta) });
      expect(streamed).toEqual(await ask(through(JSON.stringify(responding(output)({}).body), false)));
      expect(said).toBe(items.map((each) => each.content?.[0].text).join(""));
    },
  );
  await fc.assert(property, { seed: 3, numRuns: 60 });
});
