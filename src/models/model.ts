import type { Attachment } from "./attachment.ts";

export interface ToolCall {
  readonly id: string;
  readonly name: string;
  /** As the model wrote them: possibly empty, possibly not JSON. */
  readonly arguments: string;
}

export type ContentPart =
  { readonly type: "text"; readonly text: string } | ({ readonly type: "attachment" } & Attachment);

export interface AssistantMessage {
  readonly role: "assistant";
  readonly content: string;
  readonly toolCalls?: readonly ToolCall[];
  readonly reasoning?: string;
  readonly opaque?: Opaque;
}

export interface ToolMessage {
  readonly role: "tool";
  readonly toolCallId: string;
  readonly name: string;
  readonly content: string;
  readonly isError?: boolean;
  /** The images and documents in the result. */
  readonly attachments?: readonly Attachment[];
}

/** One format for every provider. A message never changes once it is in a request. */
export type Message =
  | { readonly role: "system"; readonly content: string }
  /** `content` is a string unless the message has attachments. */
  | {
      readonly role: "user";
      readonly content: string | readonly ContentPart[];
      /** The next turn's requests may differ from here on, so what comes before is worth caching by itself. */
      readonly mayChange?: boolean;
    }
  | AssistantMessage
  | ToolMessage;

/** Fields that a provider wants back unchanged, such as signatures. They are stored with the reply as JSON. */
export interface Opaque {
  /** Who made them. No other provider is sent them. */
  readonly provider: string;
  readonly data: unknown;
  /** A digest of the request that they answered, if the provider takes them back only after that. */
  readonly prefix?: string;
  /** Present if the provider has run tools of its own: the size of their calls and results, which `data` holds. */
  readonly toolChars?: number;
}

/** A page or a file that a provider's own tool has found. */
export interface CitedSource {
  /** Its URL, or else its name. */
  readonly source: string;
  /** Empty, unless the provider gives a passage. */
  readonly text: string;
  readonly url?: string;
  readonly title?: string;
}

export interface ToolSpec {
  readonly name: string;
  readonly description: string;
  /** A JSON Schema. */
  readonly inputSchema: Readonly<Record<string, unknown>>;
  /** For a tool that a provider defines, such as "openai.web_search". It may run the tool too, within a request. */
  readonly provider?: {
    readonly id: string;
    readonly args: Readonly<Record<string, unknown>>;
    readonly runsIt: boolean;
  };
  /** An AI SDK tool's own. */
  readonly providerOptions?: object;
  /** The agent's author did not ask for it, and may have chosen a model that takes no tools. */
  readonly isOptional?: boolean;
}

export interface ModelRequest {
  readonly messages: readonly Message[];
  /** The same array from call to call while the offer is unchanged, so a model may cache what it makes of it. */
  readonly tools: readonly ToolSpec[];
  /** A JSON Schema for the final answer, in the form that strict mode takes. Only a `strictOutput` model need read it. */
  readonly outputSchema?: Readonly<Record<string, unknown>>;
  /** True when someone is reading the run's text as it is written. */
  readonly stream?: boolean;
}

export interface ModelContext {
  readonly signal: AbortSignal;
  onText(delta: string): void;
  /** Takes reasoning as it is written. A runtime always gives it. */
  onReasoning?(delta: string): void;
}

export interface TokenUsage {
  readonly inputTokens: number;
  readonly outputTokens: number;
  /** The part of `inputTokens` that the provider read from its cache. */
  readonly cachedInputTokens?: number;
  /** The part of `inputTokens` that the provider wrote to its cache. */
  readonly cacheWriteTokens?: number;
  /** The part of `outputTokens` that was reasoning. */
  readonly reasoningTokens?: number;
  readonly billing?: Billing;
}

/** What a call's price depends on, beside its tokens. */
export interface Billing {
  /** What the provider says that it charged. */
  readonly costUsd?: number;
  /** Such as "flex" or "priority". */
  readonly serviceTier?: string;
  /** The part of `cacheWriteTokens` that is kept for an hour. */
  readonly hourCacheWriteTokens?: number;
  readonly webSearches?: number;
}

export interface ModelReply {
  readonly text: string;
  readonly toolCalls: readonly ToolCall[];
  readonly finishReason: "stop" | "tool_calls" | "length" | "content_filter";
  /** Absent when the provider did not say: unknown is not zero. */
  readonly usage?: TokenUsage;
  readonly reasoning?: string;
  readonly refusal?: string;
  readonly sources?: readonly CitedSource[];
  readonly opaque?: Opaque;
}

export interface Model {
  readonly id: string;
  /** True if it holds its answer to a request's `outputSchema`, which can then be left out of the prompt. */
  readonly strictOutput?: boolean;
  /** Changes when settings that shape its answers do. The cache tells models of one `id` apart by it. */
  readonly version?: string;
  /** Throws if no request could succeed, as when there is no key. It sends nothing. */
  check?(): void;
  /** Makes one attempt, and throws a classified `TroupeError` that keeps the provider's message. */
  generate(request: ModelRequest, context: ModelContext): Promise<ModelReply>;
}

/** A reply as the journal keeps it. */
export type Reply = Omit<ModelReply, "usage">;

/** Models to try in turn, by the kind of failure. */
export interface FallbackChains<Item = Model> {
  readonly rateLimit?: readonly Item[];
  readonly contextOverflow?: readonly Item[];
  /** For any failure that has no chain of its own. */
  readonly other?: readonly Item[];
}

export interface ChainedModel extends Model {
  readonly chains?: FallbackChains;
}
