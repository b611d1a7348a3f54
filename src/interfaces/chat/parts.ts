// A turn of a chat as a person sees it, in no protocol's words. It is all plain data, so a page can use it as it is.

import type { Pending, Run } from "../../../actors/index.ts";
import type { RunStatus } from "../../../machines/run.ts";
import type { Attachment } from "../../models/attachment.ts";
import type { SourcedPassage } from "../../models/sources.ts";

export interface UserMessage {
  readonly id: string;
  readonly text: string;
  readonly attachments?: readonly Attachment[] | undefined;
}

export interface WordsPart {
  readonly type: "text" | "reasoning";
  readonly id: string;
  /** The id of its step. */
  readonly step: string;
  text: string;
}

export interface CallPart {
  readonly type: "call";
  readonly id: string;
  readonly step: string;
  readonly tool: string;
  input: unknown;
  /** One that has `moved` goes on in a later part, because `useChat` answers only those of the latest step. */
  status: "asked" | "waiting" | "running" | "succeeded" | "failed" | "denied" | "moved";
  /** The id of the latest pending item that has held it up. */
  pendingId?: string;
  /** The id of the pending item that asked for its approval. */
  approvalId?: string;
  isApproved?: boolean;
  /** For one that failed or was denied: why. */
  output?: unknown;
  /** Sorts by the time at which calls got their output, and other parts came. */
  order?: string;
}

/** What a child run has done so far. Its answer is the output of the call that started it. */
export interface AgentWork {
  readonly runId: string;
  readonly agent: string;
  status: RunStatus;
  /** What its model is writing now. It is not stored. */
  text?: string | undefined;
  readonly calls: Record<string, { readonly tool: string; input?: unknown; output?: unknown; isError?: boolean }>;
  readonly agents: AgentWork[];
}

export interface DataPart {
  readonly type: "agent" | "task" | "output";
  readonly id: string;
  data: unknown;
  order?: string;
}

/** An id is the same for every reader. A step is one reply of the model, with the calls that it asks for. */
export type ChatPart =
  | { readonly type: "step"; readonly id: string }
  | WordsPart
  | CallPart
  | DataPart
  | { readonly type: "source"; readonly id: string; readonly source: SourcedPassage; order?: string };

export interface ChatTurn {
  readonly message: UserMessage;
  readonly parts: readonly ChatPart[];
  readonly run: Run;
}

export interface CallProgress {
  readonly toolCallId: string;
  readonly tool: string;
  readonly message?: string | undefined;
  readonly done?: number | undefined;
  readonly total?: number | undefined;
}

/** Hears an answer take shape. */
export interface AnswerListener {
  /** The part is new, or its status or data has changed. */
  changed(part: Exclude<ChatPart, WordsPart>): void;
  wrote(part: WordsPart, delta: string): void;
  progressed?(progress: CallProgress): void;
  /** These are no longer part of the answer. `run` is given if that is because it has settled. */
  retracted(parts: readonly (WordsPart | DataPart)[], run?: Run): void;
}

/** The call that each pending item holds up. */
export type WaitingCalls = ReadonlyMap<Pending, CallPart | undefined>;

/** A change to an answer, for a page that keeps the parts as they are. Ids are unique among the parts of one type. */
export type PartsEvent =
  | { readonly type: "changed"; readonly part: ChatPart }
  /** Its `text` is to be added to that of the part. */
  | { readonly type: "wrote"; readonly part: WordsPart }
  | { readonly type: "retracted"; readonly part: ChatPart };

/** Puts an answer into one protocol's frames. */
export interface AnswerWriter extends AnswerListener {
  /** It can say nothing more, whatever the run goes on to do. */
  readonly isClosed: boolean;
  begin?(runId: string, parts: readonly ChatPart[]): void;
  /** The run has paused, and the stream stays open. */
  paused?(run: Run, waiting: WaitingCalls): void;
  resumed?(): void;
  end?(run: Run, waiting: WaitingCalls): void;
  fail?(error: { readonly code: string; readonly message: string }): void;
  /** The frames that have been written since it was last asked. */
  take(): string;
}

/** Ids of calls and pending items repeat from run to run, and a chat has many runs. */
export function idWithin(runId: string, id: string | number): string {
  return `${runId}:${id}`;
}

/** The id of the part for a question that holds up none of the run's own calls. */
export function questionIdOf(runId: string, pendingId: string): string {
  return idWithin(runId, `ask:${pendingId}`);
}

/** The client answers these with a call's output. */
export function takesOutput({ kind }: Pending): boolean {
  return kind === "external" || kind === "input";
}

export function isQuestion({ id, step }: CallPart): boolean {
  return id.startsWith(step.replace(/step:\d+$/, "ask:"));
}

/** The id of the user's message in a turn that no chat began. */
export function inputIdOf(runId: string): string {
  return idWithin(runId, "input");
}

/** The run of an id that `idWithin` has made. */
export function runIdIn(id: string): string | undefined {
  return /^([^:]+):/.exec(id)?.[1];
}
