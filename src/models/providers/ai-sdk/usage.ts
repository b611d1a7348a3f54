import type { TokenUsage } from "../../model.ts";
import type { FlatUsage, NestedUsage, SdkPart } from "./protocol.ts";

type Counts = Partial<Omit<TokenUsage, "billing">>;

/** What Anthropic's own usage says of the things that have a price of their own. */
interface AnthropicUsage {
  readonly cache_creation?: { readonly ephemeral_1h_input_tokens?: number };
  readonly server_tool_use?: { readonly web_search_requests?: number };
}

/** The usage of a reply, from the `finish` part of each request that it took. Unknown if any of them has none. */
export function usageOf(finishes: readonly SdkPart[], provider: string): TokenUsage | undefined {
  const all = finishes.map((finish) => countsOf(finish, provider));
  if (all.some((counts) => counts.inputTokens === undefined || counts.outputTokens === undefined)) return undefined;
  const billing = sumOf(finishes.map(extrasOf));
  return { inputTokens: 0, outputTokens: 0, ...sumOf(all), ...(Object.keys(billing).length > 0 && { billing }) };
}

function countsOf({ usage = {}, providerMetadata }: SdkPart, provider: string): Counts {
  if (typeof usage.inputTokens === "object") {
    const { inputTokens: input, outputTokens: output } = usage as NestedUsage;
    return {
      inputTokens: input.total,
      outputTokens: output.total,
      cachedInputTokens: input.cacheRead,
      cacheWriteTokens: input.cacheWrite,
      reasoningTokens: output.reasoning,
    };
  }
  const { inputTokens, outputTokens, totalTokens = 0, cachedInputTokens = 0, reasoningTokens = 0 } = usage as FlatUsage;
  if (inputTokens === undefined || outputTokens === undefined) return {};
  const { anthropic, bedrock } = (providerMetadata ?? {}) as {
    anthropic?: { cacheCreationInputTokens?: number | null };
    bedrock?: { usage?: { cacheWriteInputTokens?: number } };
  };
  const cacheWriteTokens = anthropic?.cacheCreationInputTokens ?? bedrock?.usage?.cacheWriteInputTokens ?? 0;
  // Version 2 passes each provider's way of counting on. These two count their cache beside the input,
  const input = inputTokens + (/anthropic|bedrock/.test(provider) ? cachedInputTokens + cacheWriteTokens : 0);
  // and Gemini and xAI count reasoning in the total alone.
  const output = Math.max(outputTokens, totalTokens - input);
  return { inputTokens: input, outputTokens: output, cachedInputTokens, cacheWriteTokens, reasoningTokens };
}

function extrasOf({ providerMetadata }: SdkPart): { hourCacheWriteTokens?: number; webSearches?: number } {
  const { usage } = (providerMetadata?.anthropic ?? {}) as { usage?: AnthropicUsage };
  return {
    hourCacheWriteTokens: usage?.cache_creation?.ephemeral_1h_input_tokens,
    webSearches: usage?.server_tool_use?.web_search_requests,
  };
}

/** Leaves out what comes to nothing. */
function sumOf<Name extends string>(all: readonly Partial<Record<Name, number>>[]): Partial<Record<Name, number>> {
  const sum: Partial<Record<Name, number>> = {};
  for (const [name, count] of all.flatMap(Object.entries) as [Name, number | undefined][]) {
    if (count) sum[name] = (sum[name] ?? 0) + count;
  }
  return sum;
}
