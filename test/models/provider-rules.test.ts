import { agent, openai, providerModel, tool } from "troupe";
import { expect, test } from "vitest";
import { z } from "zod";
import { ask, calling, result, user } from "../support/ask.ts";
import { chunk, mockOpenAI } from "../support/mock-openai.ts";
import { start } from "../support/world.ts";

const assistants = ({ messages }) => messages.filter(({ role }) => role === "assistant");
const onlyMaxTokens = (body) => "max_completion_tokens" in body && "max_completion_tokens is ignored or refused";
const noStrictOutput = (body) => body.response_format && "json_schema is not for every model, or not beside tools";
const noReasoningField = (body) => assistants(body).some((one) => "reasoning_content" in one) && "unknown field";
const noMaxTokens = (body) => "max_tokens" in body && "max_tokens is refused or deprecated";

/** What each provider refuses, or silently drops, in a Chat request. */
const RULES = {
  azure: [noMaxTokens, noReasoningField],
  anthropic: [noStrictOutput],
  openrouter: [noStrictOutput],
  groq: [noStrictOutput, noReasoningField, noMaxTokens],
  xai: [noMaxTokens],
  ollama: [onlyMaxTokens],
  gemini: [
    noStrictOutput,
    (body) => JSON.stringify(body).includes('"type":"file"') && "Invalid content part type: file",
    (body) =>
      assistants(body).some(({ tool_calls: calls }) => calls && !calls[0].extra_content?.google.thought_signature) &&
      "Function call is missing a thought_signature",
  ],
  deepseek: [
    onlyMaxTokens,
    noStrictOutput,
    (body) => body.tools && assistants(body).some((one) => !one.reasoning_content) && "pass reasoning_content back",
  ],
  mistral: [
    onlyMaxTokens,
    noReasoningField,
    (body) => ["seed", "stream_options"].find((field) => field in body),
    (body) => assistants(body).some((one) => !one.content && !one.tool_calls) && "an empty assistant message",
    ({ messages }) =>
      messages.some((one) => one.role === "tool" && !/^[a-z\d]{9}$/i.test(one.tool_call_id)) && "bad id",
    ({ messages }) => messages.some((one, at) => one.role === "user" && messages[at - 1]?.role === "tool") && "order",
  ],
};

const refusal = (message, more) => ({
  status: 400,
  body: { error: { type: "invalid_request_error", message, ...more } },
});

function standIn(provider, answer) {
  return mockOpenAI(async (body) => {
    const broken = RULES[provider].map((rule) => rule(body)).find(Boolean);
    return broken ? refusal(broken) : answer(body);
  });
}

test.each(Object.keys(RULES))("%s takes a session with tools, steering and a typed answer", async (provider) => {
  const { baseURL } = await standIn(provider, ({ messages }) =>
    messages.length > 2 ? '{"shipped":true}' : { toolCalls: [{ name: "look" }] },
  );
  const execute = async () => void (await runtime.steer("first", "Be brief."));
  const desk = agent({
    name: "desk",
    model: providerModel(`${provider}/m`, { baseURL, stream: true, seed: 1, maxOutputTokens: 99 }),
    tools: [tool({ name: "look", description: "Looks.", effect: "read", inputSchema: z.object({}), execute })],
    outputSchema: z.object({ shipped: z.boolean() }),
  });
  const runtime = await start({ agents: [desk] });
  for (const id of ["first", "second"]) {
    const run = await runtime.run(desk, "Where is order 7?", { id, sessionId: "s" });
    expect(run.error ?? run.output).toEqual({ shipped: true });
  }
});

test.each(Object.keys(RULES))("%s takes a history that another model wrote", async (provider) => {
  const { baseURL } = await standIn(provider, () => "Done.");
  const messages = [user, { role: "assistant", content: "" }, user, calling("toolu_1"), result("toolu_1"), user];
  const tools = [{ name: "refund", description: "Pays.", inputSchema: { type: "object" } }];
  expect((await ask(providerModel(`${provider}/m`, { baseURL }), { messages, tools })).text).toBe("Done.");
});

test("Gemini is sent a PDF in the only part that it takes one in", async () => {
  const { baseURL, requests } = await standIn("gemini", () => "Read.");
  const content = [{ type: "attachment", mediaType: "application/pdf", data: Buffer.from("%PDF") }];
  await ask(providerModel("gemini/m", { baseURL }), { messages: [{ role: "user", content }] });
  expect(requests[0].body.messages[0].content[0].image_url.url).toMatch(/^data:application\/pdf/);
});

test("a provider that is named by its address has its rules followed too", async () => {
  const { baseURL } = await standIn("mistral", () => "Done.");
  const toStandIn = (_, init) => fetch(baseURL, init);
  const model = openai("m", { baseURL: "https://api.mistral.ai/v1", apiKey: "k", seed: 1, fetch: toStandIn });
  expect((await ask(model)).text).toBe("Done.");
});

const response = { body: { output: [{ type: "message", content: [{ text: "Done." }] }] } };
const NO_TOOLS_ON_CHAT = refusal(
  "Function tools with reasoning_effort are not supported for gpt-6-sol in /v1/chat/completions. Use /v1/responses.",
);
const NO_INCLUDE = refusal("Encrypted content is not supported with this model.", { param: "include" });

test.each([
  ["azure/gpt-6.1-sol", ["responses", "responses"]],
  ["azure/our-deployment", ["completions", "responses", "responses"]],
  ["openai/gpt-6.1-sol", ["completions", "responses", "responses"]],
])("%s, which takes tools only on Responses, is asked there", async (id, paths) => {
  const { baseURL, requests } = await mockOpenAI((body) => (body.messages ? NO_TOOLS_ON_CHAT : response));
  const model = providerModel(id, { baseURL });
  expect([(await ask(model)).text, (await ask(model)).text]).toEqual(["Done.", "Done."]);
  expect(requests.map(({ url }) => url.split("/").at(-1))).toEqual(paths);
});

test("an API that the user chose is kept, and a refusal that nothing mends is given once", async () => {
  const { baseURL, requests } = await mockOpenAI((body) => (body.messages ? NO_TOOLS_ON_CHAT : NO_INCLUDE));
  await expect(ask(openai("m", { baseURL, api: "chat" }))).rejects.toThrow("Use /v1/responses");
  await expect(ask(openai("m", { baseURL }))).rejects.toThrow("Encrypted content");
  expect(requests).toHaveLength(4);
});

test.each([
  ["gpt-4.1", 2],
  ["our-deployment", 3],
])("%s, which does not reason, is not asked for its reasoning", async (name, count) => {
  const { baseURL, requests } = await mockOpenAI((body) => (body.include ? NO_INCLUDE : response));
  const model = openai(name, { baseURL, api: "responses" });
  expect([(await ask(model)).text, (await ask(model)).text, requests.length]).toEqual(["Done.", "Done.", count]);
});

test("of a message beside a delta, a plain reply is the message and a stream is the deltas", async () => {
  const both = (delta, message) => ({ choices: [{ delta: { content: delta }, message: { content: message } }] });
  const chunks = [both("Fo", "Fo"), both("ur.", "Four."), chunk({}, "stop")];
  const model = openai("m", { baseURL: (await mockOpenAI([{ body: both("", "Four.") }, { chunks }])).baseURL });
  expect([(await ask(model)).text, (await ask(model, { stream: true })).text]).toEqual(["Four.", "Four."]);
});

async function failure(status, body) {
  return ask(openai("m", { baseURL: (await mockOpenAI({ status, body })).baseURL, apiKey: "k" })).catch(
    (error) => error,
  );
}

test("Gemini's wait is read from the body of its error", async () => {
  const details = [{ "@type": "google.rpc.QuotaFailure" }, { "@type": "google.rpc.RetryInfo", retryDelay: "1.5s" }];
  const error = { code: 429, message: "Check your plan and billing details.", details };
  expect(await failure(429, [{ error }])).toMatchObject({ code: "MODEL_RATE_LIMIT", retryAfterMs: 1500 });
});

test.each([
  ["MODEL_CONTEXT_OVERFLOW", "The input token count (9) exceeds the maximum number of tokens allowed (8)."],
  ["MODEL_CONTEXT_OVERFLOW", "This model's maximum prompt length is 8 but the request contains 9 tokens."],
  ["MODEL_CONTEXT_OVERFLOW", "Please reduce the length of the messages or completion."],
  ["MODEL_CONTEXT_OVERFLOW", "Input is too long for requested model."],
  ["MODEL_AUTH", "API key expired. Please renew the API key."],
  ["MODEL_AUTH", "Incorrect API key provided: xa***."],
  ["MODEL_QUOTA", "Your credit balance is too low."],
  ["MODEL_QUOTA", "You have reached your specified API usage limits."],
])("a plain 400 is %s if it says %j", async (code, message) => {
  expect((await failure(400, { error: message })).code).toBe(code);
});

test.each([
  ["invalid_prompt", "MODEL_REFUSED"],
  ["image_too_large", "MODEL_BAD_REQUEST"],
  ["server_error", "MODEL_UNAVAILABLE"],
])("a response that failed with %s is %s", async (code, expected) => {
  expect((await failure(200, { status: "failed", error: { code, message: "No." } })).code).toBe(expected);
});

test.each([
  ["OpenAI", 404, { code: "model_not_found", message: "The model `m` does not exist or you do not have access." }],
  ["Azure", 404, { code: "DeploymentNotFound", message: "The API deployment for this resource does not exist." }],
  ["Anthropic", 404, { type: "not_found_error", message: "model: m" }],
  ["Gemini", 404, { message: "models/m is not found for API version v1main." }],
  ["OpenRouter", 400, { message: "m is not a valid model ID" }],
  ["Groq", 400, { code: "model_decommissioned", message: "The model `m` has been decommissioned." }],
  ["DeepSeek", 400, { message: "Model Not Exist" }],
  ["Mistral", 400, { message: "Invalid model: m" }],
  ["xAI", 400, "Model not found: m"],
  ["Ollama", 404, { message: 'model "m" not found, try pulling it first' }],
])("a model that %s does not know gets an error that says so", async (_, status, error) => {
  const message = expect.stringContaining("does not know this model");
  expect(await failure(status, { error })).toMatchObject({ code: "MODEL_BAD_REQUEST", message });
});
