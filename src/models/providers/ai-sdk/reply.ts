import type { CitedSource, Message, ModelContext, ModelReply } from "../../model.ts";
import { validArguments } from "../openai/body.ts";
import { type ErrorSource, unfinished } from "../openai/provider-error.ts";
import { ToolCallJoiner } from "../openai/tool-call-joiner.ts";
import { joined } from "./prompt.ts";
import type { Block, SdkPart } from "./protocol.ts";
import { usageOf } from "./usage.ts";

/** Builds one reply from an AI SDK model's parts. */
export class AiSdkReply {
  readonly #sender: ErrorSource;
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

  constructor(sender: ErrorSource, context: ModelContext, provider: string) {
    this.#provider = provider;
    this.#sender = sender;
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
    if (reason === "unknown" || isMadeUp) throw unfinished(this.#sender);
    if (reason === "error") throw unfinished(this.#sender, reason);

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
      ...(hasEcho && { opaque: { provider: this.#sender.maker, data: blocks, ...toolChars } }),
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
