import { createAnthropic } from "@ai-sdk/anthropic";
import { calcPrice } from "@pydantic/genai-prices";
import { agent, providerModel } from "troupe";
import { expect, test } from "vitest";
import { mockOpenAI } from "../support/mock-openai.ts";
import { start } from "../support/world.ts";

async function usageOf(model, settings = {}) {
  const desk = agent({ name: "desk", model });
  return (await (await start({ agents: [desk], ...settings })).run(desk, "Hi")).usage.own;
}

async function reporting(id, usage, more = {}) {
  const choices = [{ message: { content: "Hi." }, finish_reason: "stop" }];
  const body = { choices, usage: { prompt_tokens: 1000, completion_tokens: 0, ...usage }, ...more };
  return providerModel(id, { baseURL: (await mockOpenAI({ body })).baseURL });
}

const listed = (name, providerId, units, priceContext?) =>
  expect.closeTo(calcPrice({ output_tokens: 0, ...units }, name, { providerId, priceContext }).total_price, 9);

const CACHED = { prompt_tokens_details: { cached_tokens: 300, cache_write_tokens: 600 } };

test("cache reads and writes are counted, and each has its own price", async () => {
  const model = await reporting("openai/gpt-6.1-sol", CACHED);
  expect(await usageOf(model)).toEqual({
    inputTokens: 1000,
    outputTokens: 0,
    cachedInputTokens: 300,
    cacheWriteTokens: 600,
    modelCalls: 1,
    costUsd: listed("gpt-6.1-sol", "openai", { input_tokens: 1000, cache_read_tokens: 300, cache_write_tokens: 600 }),
  });
  const prices = { input: 1000, cachedInput: 100, cacheWrite: 2000, output: 0 };
  expect((await usageOf(model, { models: { [model.id]: { prices } } })).costUsd).toBeCloseTo(0.1 + 0.03 + 1.2);
});

test.each(["prompt_cache_hit_tokens", "cached_tokens", "cache_read_input_tokens"])("%s is read", async (field) => {
  expect((await usageOf(await reporting("deepseek/m", { [field]: 300 }))).cachedInputTokens).toBe(300);
});

test("a dearer service tier costs more", async () => {
  const { costUsd } = await usageOf(await reporting("openai/gpt-6.1-sol", {}, { service_tier: "priority" }));
  expect(costUsd).toEqual(listed("gpt-6.1-sol", "openai", { input_tokens: 1000 }, { service_tier: "priority" }));
  expect(costUsd).toBeGreaterThan((await usageOf(await reporting("openai/gpt-6.1-sol", {}))).costUsd);
});

test.each([
  ["xai/m", { cost_in_usd_ticks: 5e9 }, 0.5],
  ["openrouter/m", { cost: 0.5, is_byok: false, cost_details: { upstream_inference_cost: 0.5 } }, 0.5],
  ["openrouter/m", { cost: 0.25, is_byok: true, cost_details: { upstream_inference_cost: 5 } }, 5.25],
  ["openai/m", { cost: { total_cost: 3 } }, undefined],
  ["openai/m", { cost: 3 }, undefined],
])("%s that reports %j costs %s dollars", async (id, usage, costUsd) => {
  expect(await usageOf(await reporting(id, usage))).toEqual({
    inputTokens: 1000,
    outputTokens: 0,
    modelCalls: 1,
    costUsd,
  });
});

test("Claude's hour-long cache writes and its searches are priced", async () => {
  const usage = {
    input_tokens: 100,
    output_tokens: 0,
    cache_creation_input_tokens: 900,
    cache_creation: { ephemeral_1h_input_tokens: 500 },
    server_tool_use: { web_search_requests: 2 },
  };
  const chunks = [
    { type: "message_start", message: { id: "m", usage } },
    { type: "message_delta", delta: { stop_reason: "end_turn" }, usage },
    { type: "message_stop" },
  ];
  const { baseURL } = await mockOpenAI({ chunks, end: "close" });
  const units = { input_tokens: 1000, cache_write_tokens: 900, cache_write_1h_tokens: 500, web_searches: 2 };
  expect(await usageOf(createAnthropic({ baseURL, apiKey: "k" })("claude-opus-5-5"))).toMatchObject({
    inputTokens: 1000,
    cacheWriteTokens: 900,
    costUsd: listed("claude-opus-5-5", "anthropic", units),
  });
});

const FLAT = { inputTokens: 10, outputTokens: 5, totalTokens: 15 };

test.each([
  [
    "anthropic.messages",
    "claude-opus-5-5",
    { cachedInputTokens: 70 },
    { anthropic: { cacheCreationInputTokens: 20 } },
    100,
    5,
  ],
  ["amazon-bedrock", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", { cachedInputTokens: 70 }, {}, 80, 5],
  ["openai.responses", "gpt-6.1-sol", { cachedInputTokens: 7, reasoningTokens: 2 }, {}, 10, 5],
  ["google.generative-ai", "gemini-3.5-flash", { reasoningTokens: 30, totalTokens: 45 }, {}, 10, 35],
  ["gateway", "xai/grok-4.7", {}, {}, 10, 5],
])(
  "AI SDK 5's %s is counted whole, and priced",
  async (provider, modelId, more, providerMetadata, inputTokens, outputTokens) => {
    const finish = { type: "finish", finishReason: "stop", usage: { ...FLAT, ...more }, providerMetadata };
    const doStream = async () => ({ stream: ReadableStream.from([finish]) });
    const usage = await usageOf({ specificationVersion: "v2", provider, modelId, doGenerate() {}, doStream });
    expect(usage).toMatchObject({ inputTokens, outputTokens, costUsd: expect.any(Number) });
  },
);
