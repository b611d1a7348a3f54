import type { CitedSource, Message, ModelContext, ModelReply, TokenUsage } from "../../model.ts";
import { type Upstream, unfinished } from "../common/provider-error.ts";
import { ToolCallJoiner, validArguments } from "../common/tool-calls.ts";
import { joined } from "./prompt.ts";
import type { Block, FlatUsage, NestedUsage, SdkPart } from "./protocol.ts";

/** Builds one reply from an AI SDK model's parts. */
export class AiSdkReply {
  readonly #upstream: Upstream;
  readonly #context: ModelContext;
  readonly #joiner = new ToolCallJoiner();
  readonly #blocks: Block[] = [];
  readonly #sources: CitedSource[] = [];
  readonly #open = new Map<string, Block>();
  readonly #provider: string;
  /** One for each request: a turn that was paused takes several. */
  readonly #finishes: SdkPart[] = [];
  #last: SdkPart | undefined;
  #awaitsProvider = false;

  constructor(upstream: Upstream, context: ModelContext, provider: string) {
    this.#provider = provider;
    this.#upstream = upstream;
    this.#context = context;
  }

  /** Whether the provider has stopped in the middle of its own tools, to go on when it is sent the turn so far. */
  get isPaused(): boolean {
    const reason = this.#last?.finishReason;
    // Version 2 has no raw reason, and calls a pause "stop".
    return typeof reason === "object" ? reason.raw === "pause_turn" : reason === "stop" && this.#awaitsProvider;
  }

  /** The turn so far. The parts that follow are added to it. */
  resume(history: readonly Message[]): Message {
    const { text, opaque } = this.finish(history);
    this.#finishes.push(this.#last as SdkPart);
    this.#last = undefined;
    return { role: "assistant", content: text, opaque };
  }

  add(part: SdkPart): void {
    if (/^(tool-call|tool-result|text|text-delta)$/.test(part.type)) {
      this.#awaitsProvider = part.type === "tool-call" && part.providerExecuted === true;
    }
    const [kind, stage] = part.type.split("-");
    if (kind === "finish") this.#last = part;
    else if (part.type === "tool-call" && !part.providerExecuted) {
      const { toolCallId: id, toolName: name, input, providerMetadata } = part;
      this.#joiner.add({ index: this.#blocks.length, id, function: { name, arguments: input } });
      this.#blocks.push({ type: "tool-call", providerOptions: providerMetadata });
    } else if (part.type === "tool-call" || part.type === "tool-result") {
      if (!part.preliminary) this.#blocks.push(toProviderBlock(part));
    } else if (kind === "source") {
      const { url, title, filename } = part;
      const source = url ?? filename ?? title;
      if (source) this.#sources.push({ source, text: "", ...(url && { url }), ...(title && { title }) });
    } else if ((kind === "text" || kind === "reasoning") && stage !== "file") {
      const key = `${kind}:${part.id}`;
      const block: Block = (stage && stage !== "start" && this.#open.get(key)) || { type: kind, text: "" };
      if (block !== this.#open.get(key)) this.#blocks.push(block);
      this.#open.set(key, block);
      const text = part.delta ?? part.text ?? "";
      block.text += text;
      block.providerOptions = part.providerMetadata ?? block.providerOptions;
      if (kind === "text" && text) this.#context.onText(text);
      else if (text) this.#context.onReasoning?.(text);
    }
  }

  finish(history: readonly Message[]): ModelReply {
    const finishReason = this.#last?.finishReason ?? "unknown";
    const reason = typeof finishReason === "string" ? finishReason : finishReason.unified;
    // Providers close a stream that ended early with a finish of their own making, which has no raw reason.
    const isMadeUp = reason === "other" && typeof finishReason === "object" && !finishReason.raw;
    if (reason === "unknown" || isMadeUp) throw unfinished(this.#upstream);
    if (reason === "error") throw unfinished(this.#upstream, reason);

    const toolCalls = this.#joiner.finish(history);
    const blocks = this.#blocks.filter((block) => block.text !== "" || block.providerOptions);
    const reasoning = joined(blocks, "reasoning");
    const usage = usageOf([...this.#finishes, this.#last as SdkPart], this.#provider);
    const whole = toolCalls.length > 0 ? "tool_calls" : "stop";
    const ran = blocks.filter(({ toolCallId }) => toolCallId);
    const toolChars = ran.length > 0 ? { toolChars: JSON.stringify(ran).length } : undefined;
    const hasEcho = toolChars || blocks.some(({ type, providerOptions }) => type === "reasoning" || providerOptions);
    return {
      text: joined(blocks, "text"),
      toolCalls,
      finishReason: reason === "length" ? reason : reason === "content-filter" ? "content_filter" : whole,
      ...(usage && { usage }),
      ...(reasoning && { reasoning }),
      ...(this.#sources.length > 0 && { sources: this.#sources }),
      ...(hasEcho && { opaque: { provider: this.#upstream.opaqueKey, data: blocks, ...toolChars } }),
    };
  }
}

/** A call or a result of the provider's own tool, as a prompt holds it. */
function toProviderBlock({
  type,
  toolCallId,
  toolName,
  input = "",
  result,
  isError,
  providerMetadata,
}: SdkPart): Block {
  const common = { toolCallId, toolName, providerOptions: providerMetadata };
  const call = { providerExecuted: true, input: JSON.parse(validArguments({ arguments: input })) };
  const output = { type: isError ? "error-json" : typeof result === "string" ? "text" : "json", value: result };
  return type === "tool-call" ? { type, ...common, ...call } : { type: "tool-result", ...common, ...{ output } };
}

type Counts = Partial<Omit<TokenUsage, "billing">>;

/** What Anthropic's own usage says of the things that have a price of their own. */
interface AnthropicUsage {
  readonly cache_creation?: { readonly ephemeral_1h_input_tokens?: number };
  readonly server_tool_use?: { readonly web_search_requests?: number };
}

/** The usage of a reply, from the `finish` part of each request that it took. Unknown if any of them has none. */
function usageOf(finishes: readonly SdkPart[], provider: string): TokenUsage | undefined {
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
