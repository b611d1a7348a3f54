import { z } from "zod";
import type { TokenUsage } from "../../model.ts";

/** A figure in a form that is not understood must not cost a run its reply. */
const figure = z.number().nonnegative().optional().catch(undefined);

const inputDetails = z.object({ cached_tokens: figure, cache_write_tokens: figure }).nullish();
const outputDetails = z.object({ reasoning_tokens: figure }).nullish();

/** Usage as Chat, Responses and the servers that follow either of them spell it. */
export const usagePayload = z.object({
  prompt_tokens: figure,
  input_tokens: figure,
  completion_tokens: figure,
  output_tokens: figure,
  total_tokens: figure,
  prompt_tokens_details: inputDetails,
  input_tokens_details: inputDetails,
  completion_tokens_details: outputDetails,
  output_tokens_details: outputDetails,
  // DeepSeek; Moonshot and Together; gateways in front of Claude.
  prompt_cache_hit_tokens: figure,
  cached_tokens: figure,
  cache_read_input_tokens: figure,
  cache_creation_input_tokens: figure,
  // xAI; OpenRouter.
  cost_in_usd_ticks: figure,
  cost: figure,
  is_byok: z.boolean().nullish(),
  cost_details: z.object({ upstream_inference_cost: figure }).nullish(),
});

type UsagePayload = z.output<typeof usagePayload>;

const TICKS_PER_USD = 1e10;

export function toTokenUsage(usage: UsagePayload, serviceTier: string | null | undefined): TokenUsage | undefined {
  const inputTokens = usage.prompt_tokens ?? usage.input_tokens;
  const written = usage.completion_tokens ?? usage.output_tokens;
  if (inputTokens === undefined || written === undefined) return undefined;
  // Gemini and xAI count reasoning in the total alone, and bill it as output.
  const outputTokens = Math.max(written, (usage.total_tokens ?? 0) - inputTokens);
  const input = usage.prompt_tokens_details ?? usage.input_tokens_details;
  const output = usage.completion_tokens_details ?? usage.output_tokens_details;
  const cachedInputTokens =
    input?.cached_tokens || usage.prompt_cache_hit_tokens || usage.cached_tokens || usage.cache_read_input_tokens;
  const cacheWriteTokens = input?.cache_write_tokens || usage.cache_creation_input_tokens;
  const reasoningTokens = output?.reasoning_tokens || outputTokens - written;
  const costUsd = billedUsd(usage);
  return {
    inputTokens,
    outputTokens,
    ...(cachedInputTokens ? { cachedInputTokens } : undefined),
    ...(cacheWriteTokens ? { cacheWriteTokens } : undefined),
    ...(reasoningTokens ? { reasoningTokens } : undefined),
    ...(costUsd === undefined ? serviceTier && { billing: { serviceTier } } : { billing: { costUsd } }),
  };
}

function billedUsd({ cost_in_usd_ticks, cost, is_byok, cost_details }: UsagePayload): number | undefined {
  if (cost_in_usd_ticks !== undefined) return cost_in_usd_ticks / TICKS_PER_USD;
  // Only OpenRouter, which says `is_byok`, is known to give `cost` in dollars.
  if (cost === undefined || is_byok == null) return undefined;
  // With the user's own key, `cost` is only its fee.
  return is_byok ? cost + (cost_details?.upstream_inference_cost ?? 0) : cost;
}
