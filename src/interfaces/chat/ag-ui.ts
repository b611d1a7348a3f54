// AG-UI's messages, and the events from which its client builds them.

import { isSettledByRuntime, type Pending, type Run } from "../../../actors/index.ts";
import { toJson } from "../../base/json.ts";
import { type Attachment, isImage } from "../../models/attachment.ts";
import { toText } from "../../tools/result.ts";
import {
  type AnswerWriter,
  type CallPart,
  type CallProgress,
  type ChatPart,
  type ChatTurn,
  type DataPart,
  idWithin,
  inputIdOf,
  isQuestion,
  type UserMessage,
  type WaitingCalls,
  type WordsPart,
} from "./parts.ts";

export interface AgUiMessage {
  readonly id: string;
  readonly [field: string]: unknown;
}

export interface AgUiRequest {
  readonly threadId: string;
  readonly runId: string;
  /** What the client shows. A snapshot replaces all of that, so it has to give these back. */
  readonly messages: readonly AgUiMessage[];
  /** They are from the store, and the client has yet to get them. */
  readonly isHistory?: boolean;
}

const APPROVAL_SCHEMA = {
  type: "object",
  properties: { approved: { type: "boolean" }, reason: { type: "string" }, editedArgs: { type: "object" } },
  required: ["approved"],
};

export function toAgUiMessages({ message, parts }: Omit<ChatTurn, "run">): AgUiMessage[] {
  return [toUserMessage(message), ...toMessages(parts)];
}

function toUserMessage({ id, text, attachments }: UserMessage): AgUiMessage {
  const content = attachments ? [...(text ? [{ type: "text", text }] : []), ...attachments.map(toMedia)] : text;
  return { id, role: "user", content };
}

function toMedia(file: Attachment): object {
  const { url, data, mediaType: mimeType } = file;
  const source = data ? { type: "data", value: Buffer.from(data).toString("base64") } : { type: "url", value: url };
  return { type: isImage(file) ? "image" : "document", source: { ...source, mimeType } };
}

function toMessages(parts: readonly ChatPart[]): AgUiMessage[] {
  const steps: ChatPart[][] = [[]];
  for (const part of parts) {
    if (part.type === "step" || (part.type === "call" && isQuestion(part))) steps.push([]);
    if (part.type !== "step") steps.at(-1)?.push(part);
  }
  return steps.flatMap(messagesOfStep);
}

/** A step's text and calls are one message. Results and activities follow, as the client has heard them. */
function messagesOfStep(parts: readonly ChatPart[]): AgUiMessage[] {
  const calls = parts.filter((part) => part.type === "call");
  const text = parts.find((part): part is WordsPart => part.type === "text");
  const first = text ?? calls[0];
  const toolCalls = calls.map(({ id, tool, input }) => ({
    id,
    type: "function",
    function: { name: tool, arguments: toJson(input) },
  }));
  const messages = parts.flatMap((part): AgUiMessage[] => {
    if (part === first)
      return [
        { id: messageIdOf(first), role: "assistant", content: text?.text, ...(calls.length > 0 && { toolCalls }) },
      ];
    return part.type === "reasoning" ? [{ id: part.id, role: "reasoning", content: part.text }] : [];
  });
  const later = parts.filter((part) => "order" in part) as (CallPart | DataPart)[];
  for (const part of later.sort((a, b) => (`${a.order}` < `${b.order}` ? -1 : 1))) {
    if (part.type === "call") messages.push({ id: resultIdOf(part), role: "tool", ...resultOf(part) });
    else messages.push({ id: part.id, role: "activity", ...activityOf(part) });
  }
  return messages;
}

/** Each question has a message of its own, because no two readers need hear of their results in the same order. */
function messageIdOf(part: WordsPart | CallPart): string {
  return part.type === "call" && isQuestion(part) ? `${part.id}:message` : part.step;
}

function activityOf(part: DataPart | Extract<ChatPart, { type: "source" }>): object {
  const content = part.type === "source" ? part.source : part.type === "output" ? { output: part.data } : part.data;
  return { activityType: part.type, content };
}

function resultIdOf({ id }: CallPart): string {
  return `${id}:result`;
}

function resultOf({ id, output }: CallPart): object {
  return { toolCallId: id, content: toText(output ?? "").text };
}

function toInterrupt(item: Pending, part: CallPart | undefined, run: Run): object {
  const { id, kind, reason, schema, expiresAt } = item;
  return {
    id: idWithin(run.id, id),
    reason: kind === "approval" ? "tool_call" : kind === "input" ? "input_required" : `troupe:${kind}`,
    message: reason,
    toolCallId: part?.id,
    responseSchema: kind === "approval" ? APPROVAL_SCHEMA : schema,
    expiresAt,
    metadata: { runId: run.id, pending: item },
  };
}

export class AgUiWriter implements AnswerWriter {
  isClosed = false;
  #frames = "";
  readonly #request: AgUiRequest;
  /** The ids of the messages and calls that the client has. */
  readonly #held = new Set<string>();
  readonly #open = new Set<WordsPart>();
  /** The arguments of each call as they were sent. A schema or an approver may change them. */
  readonly #inputs = new Map<CallPart, string>();
  #runId = "";
  #parts: readonly ChatPart[] = [];
  /** What the client has of this answer may differ from what events can build, so it ends with a snapshot. */
  #needsSnapshot = false;

  constructor(request: AgUiRequest) {
    this.#request = request;
    const { threadId, runId, messages, isHistory } = request;
    for (const { id, toolCalls } of messages) {
      this.#held.add(id);
      if (Array.isArray(toolCalls)) for (const call of toolCalls) this.#held.add(call?.id);
    }
    this.#send({ type: "RUN_STARTED", threadId, runId });
    if (isHistory) this.#send({ type: "MESSAGES_SNAPSHOT", messages });
  }

  begin(runId: string, parts: readonly ChatPart[]): void {
    this.#runId = runId;
    this.#parts = parts;
    this.#needsSnapshot = this.#request.messages.some((message) => this.#isOfAnswer(message));
  }

  changed(part: Exclude<ChatPart, WordsPart>): void {
    if (part.type === "step") return this.#endWords();
    if (part.type !== "call") return this.#send({ type: "ACTIVITY_SNAPSHOT", messageId: part.id, ...activityOf(part) });
    const { id: toolCallId, tool, input } = part;
    this.#endWords();
    if (!this.#held.has(toolCallId)) {
      this.#held.add(toolCallId);
      this.#send({ type: "TOOL_CALL_START", toolCallId, toolCallName: tool, parentMessageId: messageIdOf(part) });
      this.#send({ type: "TOOL_CALL_ARGS", toolCallId, delta: toJson(input) });
      this.#send({ type: "TOOL_CALL_END", toolCallId });
    } else if (part.status === "running") this.#needsSnapshot ||= toJson(input) !== this.#inputs.get(part);
    if (!this.#inputs.has(part)) this.#inputs.set(part, toJson(input));
    if (!("output" in part) || this.#held.has(resultIdOf(part))) return;
    this.#send({ type: "TOOL_CALL_RESULT", messageId: resultIdOf(part), role: "tool", ...resultOf(part) });
  }

  wrote(part: WordsPart, delta: string): void {
    const { id: messageId, type } = part;
    if (this.#held.has(messageId)) return;
    if (!this.#open.has(part)) {
      this.#open.add(part);
      if (type === "text") this.#send({ type: "TEXT_MESSAGE_START", messageId, role: "assistant" });
      else {
        this.#send({ type: "REASONING_START", messageId });
        this.#send({ type: "REASONING_MESSAGE_START", messageId, role: "reasoning" });
      }
    }
    this.#send({ type: type === "text" ? "TEXT_MESSAGE_CONTENT" : "REASONING_MESSAGE_CONTENT", messageId, delta });
  }

  progressed(value: CallProgress): void {
    this.#send({ type: "CUSTOM", name: "progress", value });
  }

  /** A client may keep the reasoning and activity that a snapshot leaves out, so those are emptied instead. */
  retracted(parts: readonly (WordsPart | DataPart)[]): void {
    this.#endWords();
    for (const { id } of parts) this.#held.delete(id);
    const emptied = parts.filter(({ type }) => type !== "text").map((part) => ({ ...part, text: "", data: null }));
    this.#sendSnapshot([...this.#parts, ...emptied]);
  }

  paused({ pending }: Run): void {
    this.#send({ type: "CUSTOM", name: "paused", value: { pending } });
  }

  resumed(): void {
    this.#send({ type: "CUSTOM", name: "resumed", value: {} });
  }

  /** Without a run, the thread is empty. */
  end(run?: Run, waiting: WaitingCalls = new Map()): void {
    this.#endWords();
    if (this.#needsSnapshot) this.#sendSnapshot(this.#parts);
    // No outcome says that a run waits for a timer or a signal.
    if (run?.status === "PAUSED") this.paused(run);
    if (run?.error && run.status !== "CANCELLED") return this.fail(run.error);
    const { threadId, runId } = this.#request;
    const outcome = run && outcomeOf(run, waiting);
    this.#send({ type: "RUN_FINISHED", threadId, runId, result: run?.output ?? undefined, outcome });
  }

  fail({ code, message }: { readonly code: string; readonly message: string }): void {
    this.#send({ type: "RUN_ERROR", code, message });
  }

  take(): string {
    const frames = this.#frames;
    this.#frames = "";
    return frames;
  }

  #isOfAnswer({ id, toolCallId }: AgUiMessage): boolean {
    return String(toolCallId ?? id).startsWith(idWithin(this.#runId, "")) && id !== inputIdOf(this.#runId);
  }

  #sendSnapshot(parts: readonly ChatPart[]): void {
    const others = this.#request.messages.filter((message) => !this.#isOfAnswer(message));
    this.#send({ type: "MESSAGES_SNAPSHOT", messages: [...others, ...toMessages(parts)] });
  }

  #endWords(): void {
    for (const { type, id: messageId } of this.#open) {
      this.#send({ type: type === "text" ? "TEXT_MESSAGE_END" : "REASONING_MESSAGE_END", messageId });
      if (type === "reasoning") this.#send({ type: "REASONING_END", messageId });
    }
    this.#open.clear();
  }

  #send(event: object): void {
    this.#frames += `data: ${toJson(event)}\n\n`;
  }
}

/** An external call is a client-side tool, and every other question that a person can answer is an interrupt. */
function outcomeOf(run: Run, waiting: WaitingCalls): object {
  if (run.status === "CANCELLED") return { type: "cancelled" };
  const open = [...waiting].filter(([item]) => !isSettledByRuntime(item));
  const asked = open.filter(([{ kind }]) => kind !== "external");
  if (asked.length > 0)
    return { type: "interrupt", interrupts: asked.map(([item, part]) => toInterrupt(item, part, run)) };
  return {
    type: "success",
    ...(open.length > 0 && { pendingToolCallIds: open.flatMap(([, part]) => part?.id ?? []) }),
  };
}
