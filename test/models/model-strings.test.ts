import { addProvider, agent, createRuntime, memoryStore, providerModel, tool } from "troupe";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { ask, calling, result } from "../support/ask.ts";
import { mockOpenAI } from "../support/mock-openai.ts";

afterEach(() => vi.unstubAllEnvs());

test("an agent on a model string calls its tool through the server that the environment names", async () => {
  const lookUp = tool({ name: "look_up", description: "Find it.", inputSchema: z.object({}), execute: () => "Lost." });
  const desk = agent({ name: "desk", model: "openai/vendor/m", tools: [lookUp] });
  const { baseURL, requests } = await mockOpenAI([{ toolCalls: [{ name: "look_up" }] }, "It was lost."]);
  vi.stubEnv("OPENAI_BASE_URL", baseURL);
  vi.stubEnv("OPENAI_API_KEY", "from-the-environment");
  const runtime = await createRuntime({ agents: [desk], store: memoryStore() });
  onTestFinished(() => runtime.close());

  expect(await runtime.run(desk, "Where is order 7?")).toMatchObject({
    status: "SUCCEEDED",
    output: "It was lost.",
    usage: { inputTokens: 20, outputTokens: 10 },
  });
  expect(requests[1].headers.authorization).toBe("Bearer from-the-environment");
  expect(requests[1].body.model).toBe("vendor/m");
  expect(requests[1].body.messages.at(-1)).toEqual({ role: "tool", tool_call_id: "call_1_1", content: "Lost." });
});

test.each([
  ["gpt-5", 'not of the form "provider/name"'],
  ["openai/", 'not of the form "provider/name"'],
  ["acme/m", 'unknown provider "acme"'],
  ["constructor/m", 'unknown provider "constructor"'],
  [{ id: "m" }, "must be a Model"],
])("the model %j is refused when the agent is defined", (model, why) => {
  expect(() => agent({ name: "desk", model })).toThrow(
    expect.objectContaining({ code: "INVALID_DEFINITION", message: expect.stringContaining(why) }),
  );
});

test.each(["azure", "anthropic", "gemini", "openrouter", "groq", "deepseek", "mistral", "xai", "ollama"])(
  "%s is reached through its own variables, and never with OpenAI's",
  async (provider) => {
    const { baseURL, requests } = await mockOpenAI("Hi.");
    const prefix = provider === "azure" ? "AZURE_OPENAI" : provider.toUpperCase();
    vi.stubEnv(`${prefix}_BASE_URL`, baseURL);
    vi.stubEnv(`${prefix}_API_KEY`, "its-own");
    for (const name of ["OPENAI_API_KEY", "OPENAI_ORG_ID"]) vi.stubEnv(name, "not-for-others");
    const model = providerModel(`${provider}/m`);
    expect([model.id, (await ask(model)).text]).toEqual([`${provider}/m`, "Hi."]);
    expect(requests[0].headers.authorization).toBe(provider === "ollama" ? undefined : "Bearer its-own");
    expect(JSON.stringify(requests)).not.toContain("not-for-others");
  },
);

test.each([
  ["groq", "GROQ_API_KEY"],
  ["azure", "AZURE_OPENAI_BASE_URL"],
])("%s says which variable it lacks", (provider, variable) => {
  for (const name of [variable, "GROQ_BASE_URL"]) vi.stubEnv(name, "");
  expect(() => providerModel(`${provider}/m`).check()).toThrow(`Set ${variable}`);
});

test("Mistral gets its own names for things, and short ids for another provider's calls", async () => {
  const { baseURL, requests } = await mockOpenAI("Hi.");
  await ask(providerModel("mistral/m", { baseURL, maxOutputTokens: 9 }), {
    stream: true,
    messages: [calling("call_long_id"), result("call_long_id")],
  });
  const { messages, max_tokens, stream_options } = requests[0].body;
  expect([max_tokens, stream_options, messages[0].tool_calls[0].id]).toEqual([9, undefined, messages[1].tool_call_id]);
  expect(messages[1].tool_call_id).toMatch(/^\w{9}$/);
});

test("a provider that the user adds is a model string like the others", async () => {
  const { baseURL, requests } = await mockOpenAI("Hi.");
  vi.stubEnv("OURS_KEY", "secret");
  addProvider("ours", { baseURL, keyVariable: "OURS_KEY", defaults: { temperature: 0 } });
  await ask(agent({ name: "desk", model: "ours/m" }).model);
  expect(requests[0]).toMatchObject({ headers: { authorization: "Bearer secret" }, body: { temperature: 0 } });
  expect(() => addProvider("nowhere", {})).toThrow("needs a baseURL");
});
