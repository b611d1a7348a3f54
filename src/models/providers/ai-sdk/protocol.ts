// The little of the AI SDK's language model specification that the adapter reads, so that it needs none of its packages.

/** A language model from any `@ai-sdk/*` provider, of AI SDK 5, 6 or 7. */
export interface AiSdkLanguageModel {
  readonly specificationVersion: string;
  readonly provider: string;
  readonly modelId: string;
  doGenerate(options: never): PromiseLike<unknown>;
  doStream(options: never): PromiseLike<unknown>;
}

export type Metadata = Readonly<Record<string, object>>;

/** A piece of a plain reply, or an event of a stream. */
export interface SdkPart {
  readonly type: string;
  readonly id?: string;
  readonly text?: string;
  readonly delta?: string;
  readonly toolCallId?: string;
  readonly toolName?: string;
  readonly input?: string;
  readonly providerExecuted?: boolean;
  /** Of a tool that the provider has run. A preliminary one is followed by another. */
  readonly result?: unknown;
  readonly isError?: boolean;
  readonly preliminary?: boolean;
  /** Of a source. */
  readonly url?: string;
  readonly title?: string;
  readonly filename?: string;
  readonly providerMetadata?: Metadata;
  readonly error?: unknown;
  readonly finishReason?: string | { readonly unified: string; readonly raw?: string };
  readonly usage?: FlatUsage | NestedUsage;
}

export interface StreamResult {
  readonly stream: ReadableStream<SdkPart>;
  readonly response?: { readonly headers?: Readonly<Record<string, string>> };
}

/** Version 2. */
export interface FlatUsage {
  readonly inputTokens?: number;
  readonly outputTokens?: number;
  readonly totalTokens?: number;
  readonly cachedInputTokens?: number;
  readonly reasoningTokens?: number;
}

/** From version 3 on. */
export interface NestedUsage {
  readonly inputTokens: { readonly total?: number; readonly cacheRead?: number; readonly cacheWrite?: number };
  readonly outputTokens: { readonly total?: number; readonly reasoning?: number };
}

/** A piece of a reply, with what its provider wants back beside it. */
export interface Block {
  readonly type: "text" | "reasoning" | "tool-call" | "tool-result";
  text?: string;
  /** Present on the calls and results of the provider's own tools, which are whole parts of a prompt. */
  readonly toolCallId?: string;
  providerOptions?: Metadata;
}
