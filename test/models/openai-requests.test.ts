import { getEventListeners } from "node:events";
import { inspect } from "node:util";
import { openai } from "troupe";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { ask, calling, result, user } from "../support/ask.ts";
import { chunk, mockOpenAI } from "../support/mock-openai.ts";

const KEY = "sk-secret-0123456789";
const refund = { name: "refund", description: "Pay back.", inputSchema: { type: "object" } };

beforeEach(() => {
  vi.stubEnv("OPENAI_API_KEY", "");
  vi.stubEnv("OPENAI_BASE_URL", "");
});
afterEach(() => vi.unstubAllEnvs());

test("a conversation, its tools and the settings reach the server in its own format", async () => {
  const { baseURL, requests } = await mockOpenAI("Done.");
  const settings = { temperature: 0, maxOutputTokens: 50, parallelToolCalls: false, extraBody: { top_k: 3 } };
  const model = openai("m", {
    baseURL: `${baseURL}?api-version=1`,
    apiKey: KEY,
    headers: { "X-Team": "a" },
    ...settings,
  });
  const system = { role: "system", content: "Be brief." };
  await ask(model, { messages: [system, user, calling("a"), result("a")], tools: [refund] });

  expect(requests[0].url).toBe("/v1/chat/completions?api-version=1");
  expect(requests[0].headers).toMatchObject({ authorization: `Bearer ${KEY}`, "x-team": "a" });
  expect(requests[0].body).toEqual({
    model: "m",
    temperature: 0,
    max_completion_tokens: 50,
    parallel_tool_calls: false,
    top_k: 3,
    messages: [
      system,
      user,
      {
        role: "assistant",
        content: null,
        tool_calls: [{ id: "a", type: "function", function: { name: "refund", arguments: "{}" } }],
      },
      { role: "tool", tool_call_id: "a", content: "Paid." },
    ],
    tools: [
      {
        type: "function",
        function: { name: "refund", description: "Pay back.", parameters: { type: "object" }, strict: false },
      },
    ],
  });
});

test("with no tools on offer, nothing about tools is sent", async () => {
  const { baseURL, requests } = await mockOpenAI("Done.");
  await ask(openai("m", { baseURL, parallelToolCalls: true, extraBody: { tool_choice: "auto" } }));
  expect(requests[0].body).toEqual({ model: "m", messages: [user] });
});

test.each([
  ["", "{}"],
  ['{"or', '{"invalid_json":"{\\"or"}'],
])("the arguments %j go back in the history as valid JSON", async (written, sent) => {
  const { baseURL, requests } = await mockOpenAI("Done.");
  const turn = { role: "assistant", content: "", toolCalls: [{ id: "a", name: "refund", arguments: written }] };
  await ask(openai("m", { baseURL }), { messages: [turn, result("a")] });
  expect(requests[0].body.messages[0].tool_calls[0].function.arguments).toBe(sent);
});

test.each([
  [undefined, undefined, ["All done."]],
  [undefined, true, ["All ", "done."]],
  [true, false, ["All ", "done."]],
  [false, true, ["All done."]],
])("with stream set to %s and a reader %s, the text arrives as %j", async (stream, reader, deltas) => {
  const { baseURL, requests } = await mockOpenAI("All done.");
  const seen = [];
  const reply = await ask(openai("m", { baseURL, stream }), { stream: reader, onText: (delta) => seen.push(delta) });
  expect(seen).toEqual(deltas);
  expect(reply).toMatchObject({ text: "All done.", usage: { inputTokens: 10, outputTokens: 5 } });
  expect(requests[0].body.stream_options).toEqual(deltas.length > 1 ? { include_usage: true } : undefined);
});

test("calls share one connection, and leave no listener on the run's signal", async () => {
  const mock = await mockOpenAI("Done.");
  const model = openai("m", { baseURL: mock.baseURL });
  const { signal } = new AbortController();
  for (const stream of [false, true, true, false]) await ask(model, { signal, stream });
  expect(mock.connections).toBe(1);
  expect(getEventListeners(signal, "abort")).toEqual([]);
});

test("signed reasoning goes back, after being stored, to the server that made it and to no other", async () => {
  const signature = { google: { thought_signature: "abc" } };
  const detail = (more) => ({ type: "reasoning.text", index: 0, ...more });
  const chunks = [
    chunk({ reasoning_content: "Pay ", reasoning_details: [detail({ text: "Pay " })] }),
    chunk({ reasoning_content: "it.", reasoning_details: [detail({ text: "it." }), detail({ signature: "s" })] }),
    chunk({ tool_calls: [{ id: "a", function: { name: "refund", arguments: "{}" } }] }),
    chunk({ tool_calls: [{ extra_content: signature }] }, "tool_calls"),
  ];
  const [maker, other] = [await mockOpenAI([{ chunks }, "Done."]), await mockOpenAI("Done.")];
  const reply = await ask(openai("m", { baseURL: maker.baseURL, stream: true }));
  const messages = [{ ...calling("a"), opaque: JSON.parse(JSON.stringify(reply.opaque)) }, result("a")];
  for (const { baseURL } of [maker, other]) await ask(openai("m", { baseURL }), { messages });

  expect(maker.requests[1].body.messages[0]).toMatchObject({
    reasoning_content: "Pay it.",
    reasoning_details: [detail({ text: "Pay it.", signature: "s" })],
    tool_calls: [{ extra_content: signature }],
  });
  expect(JSON.stringify(other.requests[0].body)).not.toMatch(/reasoning|extra_content/);
});

test("the environment is read at the first request, not when the model is defined", async () => {
  const model = openai("m");
  const { baseURL, requests } = await mockOpenAI("Done.");
  vi.stubEnv("OPENAI_BASE_URL", baseURL);
  vi.stubEnv("OPENAI_API_KEY", `${KEY}\n`);
  await ask(model);
  expect(requests[0].headers.authorization).toBe(`Bearer ${KEY}`);
});

test("a missing key says what to set, and setting it is enough", async () => {
  const { baseURL, requests } = await mockOpenAI("Done.");
  const toMock = vi.fn((_, init) => fetch(`${baseURL}/chat/completions`, init));
  const model = openai("m", { fetch: toMock, api: "chat" });
  await expect(ask(model)).rejects.toMatchObject({
    code: "MISSING_API_KEY",
    message: expect.stringContaining("Set OPENAI_API_KEY"),
  });

  vi.stubEnv("OPENAI_API_KEY", KEY);
  expect(await ask(model, { stream: true })).toMatchObject({ text: "Done." });
  expect(toMock.mock.calls.map(([url]) => url)).toEqual(["https://api.openai.com/v1/chat/completions"]);
  expect(requests[0].headers.authorization).toBe(`Bearer ${KEY}`);
});

test("OpenAI's credentials are never sent to a server named in code", async () => {
  for (const name of ["API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"]) vi.stubEnv(`OPENAI_${name}`, KEY);
  vi.stubEnv("OPENAI_CUSTOM_HEADERS", `x-gateway: ${KEY}`);
  const { baseURL, requests } = await mockOpenAI(["Done.", { status: 401, body: { error: "Who are you?" } }]);
  await ask(openai("m", { baseURL }));
  expect(requests[0].headers.authorization).toBeUndefined();
  expect(JSON.stringify(requests)).not.toContain(KEY);
  await expect(ask(openai("m", { baseURL }))).rejects.toMatchObject({
    code: "MISSING_API_KEY",
    message: expect.stringContaining("Pass a valid apiKey"),
  });
});

test("a key shows neither in the model nor in its errors, even when the server quotes it", async () => {
  const { baseURL } = await mockOpenAI([
    { status: 401, body: { error: { message: `Bad key ${KEY}` } } },
    { body: `<p>${KEY}</p>` },
  ]);
  const failingFetch = (_, init) => Promise.reject(Object.assign(new Error("No route"), { sent: [...init.headers] }));
  const models = [
    openai("m", { baseURL, apiKey: KEY }),
    openai("m", { baseURL, headers: { "api-key": KEY } }),
    openai("m", { baseURL: `${baseURL}?key=${KEY}` }),
    openai("m", { baseURL, apiKey: KEY, fetch: failingFetch }),
  ];
  for (const model of models) {
    const error = await ask(model).catch((error) => error);
    expect(error.code).toMatch(/^MODEL_/);
    expect(inspect([model, error], { depth: null, showHidden: true }) + JSON.stringify(model)).not.toContain(KEY);
  }
});

test.each([
  [{ baseUrl: "http://127.0.0.1" }, 'Unrecognized key: "baseUrl"'],
  [{ baseURL: "localhost:11434" }, "http or https URL"],
  [{ baseURL: `http://me:${KEY}@127.0.0.1` }, "no user name or password"],
  [{ apiKey: `${KEY}\nmore` }, "one line"],
  [{ headers: { "x-a": "b\r\nx-c: d" } }, "one line"],
  [{ timeoutMs: 2 ** 31 }, "timeoutMs"],
  [{ extraBody: { messages: [] } }, "cannot set"],
])("the options %j are refused at once", (options, why) => {
  expect(() => openai("m", options)).toThrow(expect.objectContaining({ code: "INVALID_DEFINITION" }));
  expect(() => openai("m", options)).toThrow(why);
  expect(() => openai("m", options)).not.toThrow(KEY);
});

test("a malformed variable is named", async () => {
  vi.stubEnv("OPENAI_BASE_URL", "localhost:11434");
  await expect(ask(openai("m"))).rejects.toThrow("OPENAI_BASE_URL is malformed");
});
