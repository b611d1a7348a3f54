// The AI SDK's UI messages, and the stream of chunks from which its client builds them.

import type { Run } from "../../../actors/index.ts";
import { toJson } from "../../base/json.ts";
import { urlOf } from "../../models/attachment.ts";
import { toText } from "../../tools/result.ts";
import {
  type AnswerWriter,
  type CallPart,
  type CallProgress,
  type ChatPart,
  type ChatTurn,
  takesOutput,
  type WaitingCalls,
  type WordsPart,
} from "./parts.ts";

/** The parts of the message that the client goes on from, as it has sent them. */
export interface HeldPart {
  readonly type: string;
  readonly toolCallId?: string | undefined;
  readonly approval?: { readonly id: string } | undefined;
}

const AT_WORK = { status: "RUNNING", pending: [] };

const RETRACTED = "Text that this stream sent has been taken back. Resume the stream for the message as it now is.";

export function toUiMessages({ message, parts, run }: ChatTurn): object[] {
  const files = (message.attachments ?? []).map((file) => ({
    type: "file",
    mediaType: file.mediaType,
    filename: file.name,
    url: urlOf(file),
  }));
  const text = message.text ? [{ type: "text", text: message.text }] : [];
  return [
    { id: message.id, role: "user", parts: [...files, ...text] },
    { id: run.id, role: "assistant", metadata: metadataOf(run), parts: parts.map((part) => toUiPart(part, run)) },
  ];
}

function metadataOf({ status, pending, error }: Run): object {
  return { status, pending, error };
}

function toUiPart(part: ChatPart, run: Run): object {
  switch (part.type) {
    case "step":
      return { type: "step-start" };
    case "text":
      return { type: "text", text: part.text, state: "done" };
    case "reasoning":
      return { type: "reasoning", id: part.id, text: part.text, state: "done" };
    case "call":
      return toToolPart(part, run);
    default:
      return toChunk(part);
  }
}

function toToolPart(part: CallPart, run: Run): object {
  const { id, tool, input, status, approvalId, output } = part;
  const approved = status === "waiting" ? undefined : status !== "denied";
  return {
    type: `tool-${tool}`,
    toolCallId: id,
    input,
    providerExecuted: !run.pending.some((item) => item.id === part.pendingId && takesOutput(item)),
    approval: approvalId && { id: approvalId, approved },
    ...{
      asked: { state: "input-available" },
      running: { state: "input-available" },
      waiting: { state: "approval-requested" },
      denied: { state: "output-denied" },
      succeeded: { state: "output-available", output: output ?? null },
      moved: { state: "output-available", output: null },
      failed: { state: "output-error", errorText: status === "failed" && toText(output).text },
    }[status],
  };
}

/** These have the same form as parts and as chunks. */
function toChunk(part: Exclude<ChatPart, WordsPart | CallPart | { type: "step" }>): object {
  if (part.type !== "source") return { type: `data-${part.type}`, id: part.id, data: part.data ?? null };
  const { url, title, source, document } = part.source;
  return url
    ? { type: "source-url", sourceId: part.id, url, title }
    : { type: "source-document", sourceId: part.id, mediaType: "text/plain", title: source, filename: document };
}

export class UiMessageWriter implements AnswerWriter {
  isClosed = false;
  #frames = "";
  /** How many more steps, texts and reasonings are to be passed over, because the client has them. */
  readonly #held = { step: 0, text: 0, reasoning: 0 };
  readonly #heldApprovals = new Set<string>();
  readonly #calls = new Set<string>();
  /** The words of this step, and whether each is being sent. */
  readonly #words = new Map<WordsPart, boolean>();
  #step: string | undefined;
  #isStepOpen = false;

  constructor(held: readonly HeldPart[] = []) {
    for (const { type, toolCallId, approval } of held) {
      if (type === "step-start") this.#held.step++;
      if (type === "text" || type === "reasoning") this.#held[type]++;
      if (toolCallId) this.#calls.add(toolCallId);
      if (approval) this.#heldApprovals.add(approval.id);
    }
  }

  begin(runId: string): void {
    this.#send({ type: "start", messageId: runId, messageMetadata: AT_WORK });
  }

  changed(part: Exclude<ChatPart, WordsPart>): void {
    if (part.type === "call") return this.#sendCall(part);
    if (part.type !== "step") return this.#send(toChunk(part));
    this.#endStep();
    this.#step = part.id;
    this.#isStepOpen = this.#held.step-- <= 0;
    if (this.#isStepOpen) this.#send({ type: "start-step" });
  }

  wrote(part: WordsPart, delta: string): void {
    const { type, id } = part;
    if (!this.#words.has(part)) {
      const isNew = this.#held[type]-- <= 0;
      this.#words.set(part, isNew);
      if (isNew) this.#send({ type: `${type}-start`, id });
    }
    if (this.#words.get(part)) this.#send({ type: `${type}-delta`, id, delta });
  }

  progressed(data: CallProgress): void {
    this.#send({ type: "data-progress", data, transient: true });
  }

  /** The protocol has no way to take a part back. */
  retracted(_: unknown, run?: Run): void {
    if (run) this.#send({ type: "message-metadata", messageMetadata: metadataOf(run) });
    this.fail(run?.error ?? { message: RETRACTED });
  }

  paused(run: Run, waiting: WaitingCalls): void {
    // Only now, so that a replay never has the client run a tool that has been answered.
    // A child's output may be heard before its root's pause, if someone else has answered meanwhile.
    for (const [item, part] of waiting)
      if (part && takesOutput(item) && !("output" in part)) this.#sendInput(part, false);
    this.#endStep();
    this.#send({ type: "message-metadata", messageMetadata: metadataOf(run) });
  }

  resumed(): void {
    this.#send({ type: "message-metadata", messageMetadata: AT_WORK });
  }

  end(run: Run, waiting: WaitingCalls): void {
    this.paused(run, waiting);
    if (run.error && run.status !== "CANCELLED") return this.fail(run.error);
    const finishReason = run.status === "SUCCEEDED" ? "stop" : run.status === "PAUSED" ? "tool-calls" : "other";
    this.#close({ type: "finish", finishReason });
  }

  fail({ message }: { readonly message: string }): void {
    this.#close({ type: "error", errorText: message });
  }

  take(): string {
    const frames = this.#frames;
    this.#frames = "";
    return frames;
  }

  #sendCall(part: CallPart): void {
    const { id: toolCallId, status, approvalId, output } = part;
    if (status === "asked" || status === "running") {
      this.#endWords();
      this.#sendInput(part, true);
    } else if (status === "waiting") {
      if (!this.#heldApprovals.has(approvalId as string))
        this.#send({ type: "tool-approval-request", toolCallId, approvalId });
    } else if (status === "denied") this.#send({ type: "tool-output-denied", toolCallId });
    else if (status === "failed")
      this.#send({ type: "tool-output-error", toolCallId, errorText: toText(output).text, providerExecuted: true });
    else this.#send({ type: "tool-output-available", toolCallId, output: output ?? null, providerExecuted: true });
  }

  /** The client runs `onToolCall` for a call that is not `providerExecuted`. */
  #sendInput({ id, step, tool, input, status }: CallPart, providerExecuted: boolean): void {
    if (this.#calls.has(id)) {
      // The client looks for the call in its latest step only, and would add it a second time.
      if (step !== this.#step || this.#held.step > 0) return;
      if (status === "asked" && providerExecuted) return;
    }
    this.#calls.add(id);
    this.#send({ type: "tool-input-available", toolCallId: id, toolName: tool, input, providerExecuted });
  }

  #endWords(): void {
    for (const [{ type, id }, isSent] of this.#words) if (isSent) this.#send({ type: `${type}-end`, id });
    this.#words.clear();
  }

  #endStep(): void {
    this.#endWords();
    if (this.#isStepOpen) this.#send({ type: "finish-step" });
    this.#isStepOpen = false;
  }

  #close(chunk: object): void {
    if (this.isClosed) return;
    this.#send(chunk);
    this.#frames += "data: [DONE]\n\n";
    this.isClosed = true;
  }

  #send(chunk: object): void {
    if (!this.isClosed) this.#frames += `data: ${toJson(chunk)}\n\n`;
  }
}
