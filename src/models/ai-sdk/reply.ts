import type { Message, ModelContext, ModelReply, TokenUsage } from "../model.ts";
import { type Sender, unfinished } from "../openai/provider-error.ts";
import { ToolCallJoiner } from "../openai/tool-call-joiner.ts";
import { joined } from "./prompt.ts";
import type { Block, FlatUsage, NestedUsage, Part } from "./protocol.ts";

/** Builds one reply from an AI SDK model's parts. */
export class AiSdkReply {
  readonly #sender: Sender;
  readonly #context: ModelContext;
  readonly #joiner = new ToolCallJoiner();
  readonly #blocks: Block[] = [];
  readonly #open = new Map<string, Block>();
  #last: Part | undefined;

  constructor(sender: Sender, context: ModelContext) {
    this.#sender = sender;
    this.#context = context;
  }

  add(part: Part): void {
    const [kind, stage] = part.type.split("-");
    if (kind === "finish") this.#last = part;
    else if (part.type === "tool-call" && !part.providerExecuted) {
      const { toolCallId: id, toolName: name, input, providerMetadata } = part;
      this.#joiner.add({ index: this.#blocks.length, id, function: { name, arguments: input } });
      this.#blocks.push({ type: "tool-call", providerOptions: providerMetadata });
    } else if ((kind === "text" || kind === "reasoning") && stage !== "file") {
      const key = `${kind}:${part.id}`;
      const block: Block = (stage && stage !== "start" && this.#open.get(key)) || { type: kind, text: "" };
      if (block !== this.#open.get(key)) this.#blocks.push(block);
      this.#open.set(key, block);
      const text = part.delta ?? part.text ?? "";
      block.text += text;
      block.providerOptions = part.providerMetadata ?? block.providerOptions;
      if (kind === "text" && text) this.#context.onText(text);
    }
  }

  finish(history: readonly Message[]): ModelReply {
    const { finishReason = "unknown", usage: reported } = this.#last ?? {};
    const reason = typeof finishReason === "string" ? finishReason : finishReason.unified;
    // Providers close a stream that ended early with a finish of their own making, which has no raw reason.
    const isMadeUp = reason === "other" && typeof finishReason === "object" && !finishReason.raw;
    if (reason === "unknown" || isMadeUp) throw unfinished(this.#sender);
    if (reason === "error") throw unfinished(this.#sender, reason);

    const toolCalls = this.#joiner.finish(history);
    const blocks = this.#blocks.filter((block) => block.text !== "" || block.providerOptions);
    const reasoning = joined(blocks, "reasoning");
    const usage = reported && toTokenUsage(reported);
    const whole = toolCalls.length > 0 ? "tool_calls" : "stop";
    const hasEcho = blocks.some(({ type, providerOptions }) => type === "reasoning" || providerOptions);
    return {
      text: joined(blocks, "text"),
      toolCalls,
      finishReason: reason === "length" ? reason : reason === "content-filter" ? "content_filter" : whole,
      ...(usage && { usage }),
      ...(reasoning && { reasoning }),
      ...(hasEcho && { opaque: { provider: this.#sender.maker, data: blocks } }),
    };
  }
}

function toTokenUsage(usage: FlatUsage | NestedUsage): TokenUsage | undefined {
  const { inputTokens, outputTokens, cachedInputTokens, reasoningTokens } =
    typeof usage.inputTokens === "object" ? flatten(usage as NestedUsage) : (usage as FlatUsage);
  if (inputTokens === undefined || outputTokens === undefined) return undefined;
  return {
    inputTokens,
    outputTokens,
    ...(cachedInputTokens ? { cachedInputTokens } : undefined),
    ...(reasoningTokens ? { reasoningTokens } : undefined),
  };
}

function flatten({ inputTokens: input, outputTokens: output }: NestedUsage): FlatUsage {
  return {
    inputTokens: input.total,
    outputTokens: output.total,
    cachedInputTokens: input.cacheRead,
    reasoningTokens: output.reasoning,
  };
}
