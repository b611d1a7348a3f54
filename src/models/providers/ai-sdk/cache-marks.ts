// Claude caches a request only up to where it is marked.

import type { Message } from "../../model.ts";
import type { AiSdkLanguageModel, Metadata } from "./protocol.ts";

interface SdkCall {
  readonly prompt: readonly { readonly role: string }[];
  readonly providerOptions?: Readonly<Record<string, Metadata[string] & { readonly cacheControl?: object }>>;
}

/** Marks the end of the instructions, which other runs share, of what the next turn will begin with, and of it all. */
export function withCacheMarks(call: SdkCall, messages: readonly Message[], model: AiSdkLanguageModel): SdkCall {
  const { prompt, providerOptions } = call;
  // A mark may not have a shorter life than one after it, so the user's own stands for all.
  const cacheControl = providerOptions?.anthropic?.cacheControl ?? { type: "ephemeral" };
  const mark = { anthropic: { cacheControl }, bedrock: { cachePoint: { type: "default" } } };
  // Anthropic's own API moves the last mark by itself, which leaves earlier messages exactly as they were.
  const isAutomatic = model.provider.startsWith("anthropic.") && model.specificationVersion !== "v2";
  const answers = prompt.filter(({ role }) => role === "assistant");
  const answerBefore = (index: number): object | undefined =>
    answers[messages.slice(0, Math.max(index, 0)).filter(({ role }) => role === "assistant").length - 1];
  // Four at most are allowed.
  const marked = [
    prompt[prompt.findIndex(({ role }) => role !== "system") - 1],
    answerBefore(messages.findIndex(mayChange)),
    answerBefore(messages.findLastIndex(mayChange)),
    isAutomatic ? undefined : prompt.at(-1),
  ];
  return {
    ...call,
    prompt: prompt.map((entry) => (marked.includes(entry) ? { ...entry, providerOptions: mark } : entry)),
    ...(isAutomatic && {
      providerOptions: { ...providerOptions, anthropic: { ...providerOptions?.anthropic, cacheControl } },
    }),
  };
}

function mayChange(message: Message): boolean {
  return message.role === "user" && message.mayChange === true;
}
