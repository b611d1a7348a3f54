import { once } from "node:events";
import { openai } from "troupe";
import { expect, test } from "vitest";
import { ask } from "../support/ask.ts";
import { chunk, event, mockOpenAI } from "../support/mock-openai.ts";

const started = chunk({ content: "I will" });

async function failure(reply, options) {
  const { baseURL, requests } = await mockOpenAI(reply);
  const model = openai("m", { baseURL, apiKey: "none", stream: Boolean(reply.chunks), ...options });
  const error = await ask(model).catch((error) => error);
  expect(error.name).toBe("TroupeError");
  expect(requests.length).toBeLessThanOrEqual(1);
  return error;
}

test.each([
  ["MODEL_AUTH", 401, { message: "Wrong key", code: "invalid_api_key" }],
  ["MODEL_QUOTA", 429, { message: "Out of credit", code: "insufficient_quota" }],
  ["MODEL_RATE_LIMIT", 429, { message: "Slow down", code: 429 }],
  ["MODEL_CONTEXT_OVERFLOW", 400, { message: "Too much", code: "context_length_exceeded" }],
  ["MODEL_CONTEXT_OVERFLOW", 400, { message: "The maximum context length is 8", code: null }],
  ["MODEL_BAD_REQUEST", 404, { message: "No such model", type: "invalid_request_error" }],
  ["MODEL_BAD_RESPONSE", 400, { message: "The call was malformed", code: "tool_use_failed" }],
  ["MODEL_UNAVAILABLE", 500, { message: "Upstream fell over", code: 500 }],
])("%s is recognised under status %i, inside a success and in mid-stream", async (code, status, error) => {
  const expected = { code, message: expect.stringContaining(error.message) };
  expect(await failure({ status, body: { error } })).toMatchObject(expected);
  expect(await failure({ body: { error } })).toMatchObject(expected);
  expect(await failure({ chunks: [started, chunk({}, "stop"), { error }] })).toMatchObject(expected);
});

test.each([
  [{ message: "Not today" }],
  [[{ error: { message: "Not today" } }]],
  [{ detail: "Not today" }],
  ["Not today"],
])("the provider's message is found in %j", async (body) => {
  expect((await failure({ status: 503, body })).message).toContain("Not today");
});

test.each([
  [{ "retry-after-ms": "250", "retry-after": "1" }, 250],
  [{ "retry-after": "2" }, 2000],
  [{ "retry-after": "Wed, 01 Jan 2020 00:00:00 GMT" }, 0],
  [{ "retry-after": "soon" }, undefined],
])("the headers %j ask for a wait of %s ms", async (headers, retryAfterMs) => {
  expect((await failure({ status: 429, headers, body: "" })).retryAfterMs).toBe(retryAfterMs);
});

test.each([
  ["a stream that closes early", { chunks: [started], end: "close" }, "MODEL_UNAVAILABLE"],
  ["a stream that is reset", { chunks: [started], end: "reset" }, "MODEL_UNAVAILABLE"],
  ["a stream that finishes with an error", { chunks: [started, chunk({}, "error")] }, "MODEL_UNAVAILABLE"],
  ["a flat error event", { chunks: [started, { type: "error", message: "Overloaded" }] }, "MODEL_UNAVAILABLE"],
  ["a dropped connection", (_, response) => void response.destroy(), "MODEL_UNAVAILABLE"],
  ["an empty stream", { chunks: [] }, "MODEL_BAD_RESPONSE"],
  ["a web page", { body: "<html>" }, "MODEL_BAD_RESPONSE"],
  ["a reply without choices", { body: {} }, "MODEL_BAD_RESPONSE"],
  ["a reply of another shape", { body: { choices: "none" } }, "MODEL_BAD_RESPONSE"],
  ["a redirect", { status: 307, headers: { location: "/v2" }, body: "" }, "MODEL_BAD_REQUEST"],
])("%s is never taken for an answer", async (_, reply, code) => {
  expect(await failure(reply)).toMatchObject({ code });
});

test("each limit ends a request that passes it, and is named", async () => {
  const endless = (_, response) => {
    const timer = setInterval(() => response.write(event(started)), 2);
    response.on("close", () => clearInterval(timer));
  };
  for (const [reply, options, code] of [
    [() => {}, { timeoutMs: 30 }, "MODEL_TIMEOUT"],
    [(_, response) => void response.writeHead(500).write("{"), { timeoutMs: 30 }, "MODEL_TIMEOUT"],
    [endless, { timeoutMs: 30, stream: true }, "MODEL_TIMEOUT"],
    [{ chunks: [started], end: "hang" }, { idleTimeoutMs: 30 }, "MODEL_TIMEOUT"],
    [endless, { maxResponseBytes: 200, stream: true }, "MODEL_BAD_RESPONSE"],
  ]) {
    const message = expect.stringContaining(Object.keys(options)[0]);
    expect(await failure(reply, options)).toMatchObject({ code, message });
  }
});

test.each([
  ["the built-in client", undefined],
  ["the global fetch", fetch],
])("cancelling in mid-stream with %s throws the reason and hangs up", async (_, fetch) => {
  let hungUp = null;
  const { baseURL } = await mockOpenAI((_, response) => {
    hungUp = once(response, "close");
    return { chunks: [started], end: "hang" };
  });
  const controller = new AbortController();
  const reason = new Error("cancelled");
  const onText = () => controller.abort(reason);
  const model = openai("m", { baseURL, fetch, stream: true });
  await expect(ask(model, { signal: controller.signal, onText })).rejects.toBe(reason);
  await hungUp;
});
