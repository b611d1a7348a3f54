import { describeIssues } from "../../../base/validate.ts";
import type { CitedSource, Message, ModelContext, ModelReply, TokenUsage } from "../../model.ts";
import { badResponse, providerError, unfinished } from "../common/provider-error.ts";
import { type JoinedCall, ToolCallJoiner } from "../common/tool-calls.ts";
import { chatPayload, type Delta, type ReasoningDetail } from "./chat-payload.ts";
import type { ApiEndpoint } from "./endpoint.ts";
import { toSources } from "./hosted-tools.ts";
import { toTokenUsage } from "./usage.ts";

/** What DeepSeek, OpenRouter and Gemini want back with a turn that called tools, and refuse to go on without. */
export interface Echo {
  readonly message: { reasoning_content?: string; reasoning_details?: ReasoningDetail[]; extra_content?: unknown };
  readonly calls: readonly Pick<JoinedCall, "id" | "extra_content">[];
}

const CUT_OFF = ["length", "model_length", "max_tokens"];
const BROKEN_OFF = ["error", "insufficient_system_resource"];

/** Builds one reply from a stream's chunks. A plain reply is read as a stream of one. */
export class ChatReply {
  readonly #endpoint: ApiEndpoint;
  readonly #context: ModelContext;
  readonly #joiner = new ToolCallJoiner();
  readonly #echo: Echo["message"] = {};
  readonly #sources: CitedSource[] = [];
  #text = "";
  #reasoning = "";
  #refusal = "";
  #finishReason = "";
  #usage: TokenUsage | undefined;
  #hasChoice = false;

  constructor(endpoint: ApiEndpoint, context: ModelContext) {
    this.#endpoint = endpoint;
    this.#context = context;
  }

  add(payload: unknown, isEvent: boolean): undefined {
    const { data, error } = chatPayload.safeParse(payload);
    if (error)
      throw badResponse(this.#endpoint, `something that is not a chat completion: ${describeIssues(error.issues)}`);
    if (data.usage) this.#usage = toTokenUsage(data.usage, data.service_tier) ?? this.#usage;
    const choice = data.choices?.[0];
    if (!choice) return;
    if (choice.error) throw providerError(this.#endpoint, choice.error);

    // Perplexity sends both: an empty delta in a plain reply, and the message so far in a stream.
    const delta = isEvent ? (choice.delta ?? choice.message) : (choice.message ?? choice.delta);
    // A later "stop" must not hide that the reply was cut off.
    if (choice.finish_reason && ["", "stop"].includes(this.#finishReason)) this.#finishReason = choice.finish_reason;
    if (!delta) return;
    this.#hasChoice = true;
    this.#addContent(delta);
    this.#addEcho(delta);
    if (delta.annotations) this.#sources.push(...toSources(delta.annotations.map((one) => one.url_citation)));
    for (const [index, fragment] of (delta.tool_calls ?? []).entries()) {
      this.#joiner.add(delta === choice.delta ? fragment : { ...fragment, index });
    }
  }

  /** `isWhole` is the transport's evidence that nothing is missing. A finish reason is evidence too. */
  finish(isWhole: boolean, history: readonly Message[]): ModelReply {
    if ((!isWhole && !this.#finishReason) || BROKEN_OFF.includes(this.#finishReason)) {
      throw unfinished(this.#endpoint, this.#finishReason);
    }
    if (!this.#hasChoice && !this.#finishReason) throw badResponse(this.#endpoint, "a reply with no message in it");
    const calls = this.#joiner.finish(history);
    if (calls.some(({ name }) => !name)) throw badResponse(this.#endpoint, "a tool call with no name");

    const echo: Echo = {
      message: this.#echo,
      calls: calls.filter((call) => call.extra_content).map(({ id, extra_content }) => ({ id, extra_content })),
    };
    const hasEcho = calls.length > 0 && echo.calls.length + Object.keys(echo.message).length > 0;
    return {
      text: this.#text,
      toolCalls: calls.map(({ id, name, arguments: args }) => ({ id, name, arguments: args })),
      finishReason: toFinishReason(this.#finishReason, calls.length > 0),
      ...(this.#usage && { usage: this.#usage }),
      ...(this.#reasoning && { reasoning: this.#reasoning }),
      ...(this.#refusal && { refusal: this.#refusal }),
      ...(this.#sources.length > 0 && { sources: this.#sources }),
      ...(hasEcho && { opaque: { provider: this.#endpoint.opaqueKey, data: echo } }),
    };
  }

  #addContent({ content, refusal, reasoning, reasoning_content }: Delta): void {
    // Some servers fill both with the same text.
    this.#addReasoning(reasoning_content || reasoning);
    this.#refusal += refusal ?? "";
    for (const { text, thinking } of Array.isArray(content) ? content : [{ text: content }]) {
      this.#addReasoning(Array.isArray(thinking) ? thinking.map((part) => part.text).join("") : thinking);
      if (!text) continue;
      this.#text += text;
      this.#context.onText(text);
    }
  }

  #addReasoning(text: string | null | undefined): void {
    if (!text) return;
    this.#reasoning += text;
    this.#context.onReasoning?.(text);
  }

  #addEcho({ reasoning_content, reasoning_details, extra_content }: Delta): void {
    const echo = this.#echo;
    if (reasoning_content != null) echo.reasoning_content = (echo.reasoning_content ?? "") + reasoning_content;
    if (extra_content) echo.extra_content = extra_content;
    for (const detail of reasoning_details ?? []) {
      echo.reasoning_details ??= [];
      appendDetail(echo.reasoning_details, detail);
    }
  }
}

/** A block of reasoning is streamed in pieces, and its signature holds only for the whole. */
function appendDetail(details: ReasoningDetail[], detail: ReasoningDetail): void {
  const last = details.at(-1);
  const field = detail.type === "reasoning.text" ? "text" : detail.type === "reasoning.summary" ? "summary" : undefined;
  if (!field || !last || last.type !== detail.type || last.index !== detail.index || last.signature) {
    details.push(detail);
    return;
  }
  last[field] = (last[field] ?? "") + (detail[field] ?? "");
  if (detail.signature) last.signature = detail.signature;
}

function toFinishReason(reported: string, hasCalls: boolean): ModelReply["finishReason"] {
  if (CUT_OFF.includes(reported)) return "length";
  if (reported === "content_filter") return reported;
  return hasCalls ? "tool_calls" : "stop";
}
