import type { PriceCalculation } from "@pydantic/genai-prices";
import libraries from "../libraries.cts";
import type { Settings } from "../settings.ts";
import type { TokenUsage } from "./model.ts";

/** In dollars for a million tokens. */
export type Prices = NonNullable<Settings["models"][string]["prices"]>;

/**
 * The ids that the price list may know. It takes tens of milliseconds to load, which no other id pays for. Any
 * compatible server's models are "openai/…" too, so there the name must be of one of OpenAI's own families.
 */
const MAY_BE_LISTED =
  /^(?:(openai)(?=[\w.]*\/(?:ft:)?(?:gpt-|chatgpt-|o\d|codex-|computer-use))|(azure|anthropic|gemini|google|openrouter|groq|deepseek|mistral|xai|cerebras|cohere|fireworks|perplexity|together))(?:\.[\w.-]+)?\/(.+)$/;

const NO_TOKENS: TokenUsage = { inputTokens: 0, outputTokens: 0 };

let priceList: typeof import("@pydantic/genai-prices") | undefined;

/** Nothing if the model has no known price: unknown is not free. */
export function costUsdOf(modelId: string, usage: TokenUsage, prices: Prices | undefined): number | undefined {
  if (!prices) return lookUp(modelId, usage)?.total_price;
  const { input, output, cachedInput = input } = prices;
  const cached = cachedTokensOf(usage);
  return ((usage.inputTokens - cached) * input + cached * cachedInput + usage.outputTokens * output) / 1e6;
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
  const match = MAY_BE_LISTED.exec(modelId);
  if (!match) return undefined;
  const [, openai, providerId = openai, name = ""] = match;
  priceList ??= libraries.prices();
  const tokens = {
    input_tokens: usage.inputTokens,
    cache_read_tokens: cachedTokensOf(usage),
    output_tokens: usage.outputTokens,
  };
  return priceList.calcPrice(tokens, name, { providerId }) ?? undefined;
}

/** The price list throws on a part that is larger than its whole, which must not cost a run its reply. */
function cachedTokensOf({ inputTokens, cachedInputTokens = 0 }: TokenUsage): number {
  return cachedInputTokens > 0 ? Math.min(cachedInputTokens, inputTokens) : 0;
}
