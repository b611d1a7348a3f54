import type { z } from "zod";
import { describeIssues } from "../../../base/validate.ts";
import type { Message, ModelContext, ModelReply } from "../../model.ts";
import { badResponse, providerError, unfinished } from "../common/provider-error.ts";
import { ToolCallJoiner } from "../common/tool-calls.ts";
import type { ApiEndpoint } from "./endpoint.ts";
import { isHostedCall, sourcesIn } from "./hosted-tools.ts";
import {
  itemDone,
  lastEvent,
  messageTextOf,
  type OutputItem,
  type ResponseBody,
  responseBody,
  textDelta,
} from "./responses-payload.ts";
import { toTokenUsage } from "./usage.ts";

/** Builds one reply of the Responses API. Deltas are only for readers: the reply is made of whole items. */
export class ResponsesReply {
  readonly #endpoint: ApiEndpoint;
  readonly #context: ModelContext;
  readonly #done: OutputItem[] = [];
  #said = "";
  #hasReasoned = false;
  #response: ResponseBody | undefined;

  constructor(endpoint: ApiEndpoint, context: ModelContext) {
    this.#endpoint = endpoint;
    this.#context = context;
  }

  /** Gives true for the last event of a stream. */
  add(payload: unknown): boolean {
    const type = (payload as { type?: unknown } | null)?.type;
    switch (type) {
      case undefined:
        this.#response = this.#read(responseBody, payload);
        break;
      case "response.output_text.delta":
        this.#say(this.#read(textDelta, payload).delta);
        break;
      case "response.reasoning_text.delta":
      case "response.reasoning_summary_text.delta":
        this.#reason(this.#read(textDelta, payload).delta);
        break;
      case "response.reasoning_summary_part.added":
        if (this.#hasReasoned) this.#reason("\n\n");
        break;
      case "response.output_item.done":
        this.#done.push(this.#read(itemDone, payload).item);
        break;
      case "response.completed":
      case "response.incomplete":
      case "response.failed": {
        const { response } = this.#read(lastEvent, payload);
        this.#response = { ...response, status: response.status ?? type.slice("response.".length) };
        return true;
      }
    }
    return false;
  }

  /** Only the last event shows that a stream is whole, whatever the transport saw. */
  finish(_isWhole: boolean, history: readonly Message[]): ModelReply {
    const { status, items, usage, cutBy } = this.#outcome();
    const reasoning = reasoningOf(items);
    if (!this.#hasReasoned) this.#reason(reasoning);
    const text = messageTextOf(items);
    if (text.startsWith(this.#said)) this.#say(text.slice(this.#said.length));

    const joiner = new ToolCallJoiner();
    for (const [index, item] of items.entries()) {
      if (item.type !== "function_call") continue;
      if (!item.name) throw badResponse(this.#endpoint, "a tool call with no name");
      joiner.add({ index, id: item.call_id, function: { name: item.name, arguments: item.arguments } });
    }
    const toolCalls = joiner.finish(history);
    const isCut = status === "incomplete" || items.some((item) => item.status === "incomplete");
    const refusal = messageTextOf(items, "refusal");
    // Reasoning that nothing follows is refused when it is sent back.
    const echo = items.slice(0, items.findLastIndex(({ type }) => type !== "reasoning") + 1);
    const hasEcho = echo.some(({ type, phase }) => type !== "message" || phase);
    const hosted = items.filter(isHostedCall);
    const toolChars = hosted.length > 0 ? { toolChars: JSON.stringify(hosted).length } : undefined;
    const sources = sourcesIn(items);
    return {
      text,
      toolCalls,
      finishReason:
        cutBy === "content_filter" ? cutBy : isCut ? "length" : toolCalls.length > 0 ? "tool_calls" : "stop",
      ...(usage && { usage }),
      ...(reasoning && { reasoning }),
      ...(refusal && { refusal }),
      ...(sources.length > 0 && { sources }),
      ...(hasEcho && { opaque: { provider: this.#endpoint.opaqueKey, data: echo, ...toolChars } }),
    };
  }

  #outcome(): { status: string; items: OutputItem[]; usage: ModelReply["usage"]; cutBy: string | null | undefined } {
    if (!this.#response) throw unfinished(this.#endpoint);
    const { error, output, usage, service_tier, incomplete_details } = this.#response;
    const status = this.#response.status ?? "completed";
    if (error) throw providerError(this.#endpoint, error);
    if (status !== "completed" && status !== "incomplete") throw unfinished(this.#endpoint, status);
    // Some servers do not repeat the items in the last event.
    const items = output?.length ? output : this.#done;
    if (items.length === 0 && (!output || this.#said))
      throw badResponse(this.#endpoint, "a reply with no output in it");
    return {
      status,
      items,
      cutBy: incomplete_details?.reason,
      usage: usage ? toTokenUsage(usage, service_tier) : undefined,
    };
  }

  #say(text: string): void {
    this.#said += text;
    if (text) this.#context.onText(text);
  }

  #reason(text: string): void {
    if (!text) return;
    this.#hasReasoned = true;
    this.#context.onReasoning?.(text);
  }

  #read<Schema extends z.ZodType>(schema: Schema, payload: unknown): z.output<Schema> {
    const result = schema.safeParse(payload);
    if (result.success) return result.data;
    throw badResponse(this.#endpoint, `something that is not a response: ${describeIssues(result.error.issues)}`);
  }
}

function reasoningOf(items: readonly OutputItem[]): string {
  return items
    .flatMap(({ type, content, summary }) => (type === "reasoning" && (content?.length ? content : summary)) || [])
    .map(({ text }) => text)
    .join("\n\n");
}
