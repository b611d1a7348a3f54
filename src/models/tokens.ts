import type { Message, ToolSpec } from "./model.ts";
import { estimateTokens, MOST_TOKENS_PER_CHAR } from "./token-estimate.ts";

/** What providers add around each message. */
const TOKENS_PER_MESSAGE = 4;
/** About what one image or page costs. Its size in bytes says little of that. */
const TOKENS_PER_ATTACHMENT = 1000;
/** For the results of a provider's own tools, which come encrypted, so that reading them would tell nothing. */
const CHARS_PER_TOOL_TOKEN = 5;
/** The estimator takes white space to be free, however much of it there is. */
const MOST_CHARS_PER_TOKEN = 16;
/** Reading megabytes would hold up every other run for seconds, so a longer text is judged by evenly spaced samples. */
const SAMPLES = 128;
const SAMPLE_CHARS = 4096;

const toolTexts = new WeakMap<ToolSpec, string>();
const estimates = new WeakMap<Message | ToolSpec, number>();

/** An estimate. Messages never change, so each is read once. */
export function tokensOf(message: Message): number {
  return remembered(message, () => measure(message, tokensIn));
}

export function tokensOfAll(messages: readonly Message[]): number {
  return messages.reduce((sum, message) => sum + tokensOf(message), 0);
}

/** Tool by tool, since each run may be offered another choice of the same ones. */
export function tokensOfTools(tools: readonly ToolSpec[]): number {
  return tools.reduce((sum, tool) => sum + remembered(tool, () => tokensIn(textOf(tool))), 0);
}

/** The most that the estimate can be, found without reading any text. */
export function mostTokensOf(message: Message): number {
  return measure(message, mostTokensIn);
}

export function mostTokensOfTools(tools: readonly ToolSpec[]): number {
  return tools.reduce((sum, tool) => sum + mostTokensIn(textOf(tool)), 0);
}

function tokensIn(text: string): number {
  return Math.max(sampledTokensIn(text), Math.floor(text.length / MOST_CHARS_PER_TOKEN));
}

function sampledTokensIn(text: string): number {
  if (text.length <= SAMPLES * SAMPLE_CHARS) return estimateTokens(text);
  const stride = text.length / SAMPLES;
  let tokens = 0;
  for (let n = 0; n < SAMPLES; n++) tokens += estimateTokens(text.slice(n * stride, n * stride + SAMPLE_CHARS));
  return Math.ceil((tokens * stride) / SAMPLE_CHARS);
}

function mostTokensIn(text: string): number {
  return text.length * MOST_TOKENS_PER_CHAR;
}

function measure(message: Message, count: (text: string) => number): number {
  let tokens = TOKENS_PER_MESSAGE;
  if (typeof message.content === "string") tokens += count(message.content);
  else for (const part of message.content) tokens += part.type === "text" ? count(part.text) : TOKENS_PER_ATTACHMENT;
  if (message.role === "assistant" && message.toolCalls)
    for (const call of message.toolCalls) tokens += count(call.name) + count(call.arguments);
  if (message.role === "assistant") tokens += Math.ceil((message.opaque?.toolChars ?? 0) / CHARS_PER_TOOL_TOKEN);
  if (message.role === "tool") tokens += (message.attachments?.length ?? 0) * TOKENS_PER_ATTACHMENT;
  return tokens;
}

function textOf(tool: ToolSpec): string {
  let text = toolTexts.get(tool);
  if (text === undefined) {
    text = JSON.stringify([tool]);
    toolTexts.set(tool, text);
  }
  return text;
}

function remembered(key: Message | ToolSpec, estimate: () => number): number {
  let tokens = estimates.get(key);
  if (tokens === undefined) {
    tokens = estimate();
    estimates.set(key, tokens);
  }
  return tokens;
}
