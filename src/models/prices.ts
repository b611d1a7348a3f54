import type { PriceCalculation } from "@pydantic/genai-prices";
import libraries from "../base/libraries.cts";
import type { Settings } from "../base/settings.ts";
import type { TokenUsage } from "./model.ts";

/** In dollars for a million tokens. */
export type Prices = NonNullable<Settings["models"][string]["prices"]>;

/** The providers in the price list, by their names here and in the AI SDK. */
const LISTED = new Map([
  ..."openai azure anthropic google openrouter groq deepseek mistral baseten cerebras cohere fireworks minimax moonshotai perplexity together"
    .split(" ")
    .map((name) => [name, name] as const),
  ...Object.entries({ gemini: "google", vertex: "google", xai: "x-ai", togetherai: "together" }),
  ...Object.entries({ bedrock: "aws", "amazon-bedrock": "aws" }),
]);

/** Vercel's gateway charges the list price of the provider that it names next. */
const MODEL_ID = /^(?:gateway\/(?=[\w-]+\/))?([\w-]+)[\w.-]*\/(.+)$/;

/** Any compatible server's models are "openai/…" too. */
const OPENAIS_OWN = /^(?:ft:)?(?:gpt-|chatgpt-|o\d|codex-|computer-use)/;

const NO_TOKENS: TokenUsage = { inputTokens: 0, outputTokens: 0 };

let priceList: typeof import("@pydantic/genai-prices") | undefined;

/** Nothing if the model has no known price: unknown is not free. */
export function costUsdOf(modelId: string, usage: TokenUsage, prices: Prices | undefined): number | undefined {
  if (!prices) return usage.billing?.costUsd ?? lookUp(modelId, usage)?.total_price;
  const { input, output, cachedInput = input, cacheWrite = input } = prices;
  const { read, written } = cachedTokensOf(usage);
  const inputCost = (usage.inputTokens - read - written) * input + read * cachedInput + written * cacheWrite;
  return (inputCost + usage.outputTokens * output) / 1e6;
}

export function hasPrice(modelId: string, prices: Prices | undefined): boolean {
  return costUsdOf(modelId, NO_TOKENS, prices) !== undefined;
}

/** The most tokens that the model can hold, if the price list says. */
export function contextWindowOf(modelId: string): number | undefined {
  return lookUp(modelId, NO_TOKENS)?.model.context_window;
}

/** Reads only the data that the package ships with. Its updater, which would fetch more, is never called. */
function lookUp(modelId: string, usage: TokenUsage): PriceCalculation | undefined {
  const [, provider = "", name = ""] = MODEL_ID.exec(modelId) ?? [];
  const providerId = LISTED.get(provider);
  // The list takes tens of milliseconds to load, which a model that cannot be in it does not pay for.
  if (!providerId || (providerId === "openai" && !OPENAIS_OWN.test(name))) return undefined;
  priceList ??= libraries.prices();
  const { serviceTier, hourCacheWriteTokens, webSearches } = usage.billing ?? {};
  const { read, written } = cachedTokensOf(usage);
  const units = {
    input_tokens: usage.inputTokens,
    cache_read_tokens: read,
    cache_write_tokens: written,
    cache_write_1h_tokens: partOf(written, hourCacheWriteTokens),
    output_tokens: usage.outputTokens,
    web_searches: webSearches ?? 0,
  };
  const priceContext = serviceTier ? { service_tier: serviceTier } : undefined;
  return priceList?.calcPrice(units, name, { providerId, priceContext }) ?? undefined;
}

function cachedTokensOf({ inputTokens, cachedInputTokens, cacheWriteTokens }: TokenUsage): {
  read: number;
  written: number;
} {
  const read = partOf(inputTokens, cachedInputTokens);
  return { read, written: partOf(inputTokens - read, cacheWriteTokens) };
}

/** The price list throws on a part that is larger than its whole, which must not cost a run its reply. */
function partOf(whole: number, part = 0): number {
  return part > 0 ? Math.min(part, whole) : 0;
}
