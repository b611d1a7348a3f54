// What a journal holds. Entries are plain JSON, never change once made, and are the stored format:
// a change here needs a new FORMAT_VERSION and a migration.

import type { Effect } from "../../machines/call.ts";
import type { ErrorInfo } from "../../machines/error.ts";
import type { Ending, RunStatus, Transition } from "../../machines/run.ts";
import type { TaskEnding } from "../../machines/task.ts";
import type { Budget, Usage } from "./usage.ts";

export const FORMAT_VERSION = 2;

declare const encoded: unique symbol;
/** A user's value as the codec wrote it. Actors carry these and never look inside. */
export type Encoded<Value = unknown> = { readonly [encoded]: Value };

export interface Codec {
  /** Throws UNSTORABLE_VALUE, naming `what` and the path within it. */
  encode<Value>(value: Value, what: string): Encoded<Value>;
  decode<Value>(value: Encoded<Value>): NoInfer<Value>;
  decode<Value>(value: Encoded<Value> | undefined): NoInfer<Value> | undefined;
}

declare const holds: unique symbol;
/** Names a record and the type of its value. Its owner declares it once: `const PLAN: RecordKey<Plan> = "plan"`. */
export type RecordKey<Value> = string & { readonly [holds]?: Value };

/** What a run's steps have recorded, so as not to work it out again after a pause or a crash. */
export interface RunRecords extends Iterable<[key: string, value: unknown]> {
  has(key: string): boolean;
  get<Value>(key: RecordKey<Value>): NoInfer<Value> | undefined;
}

export type Source = "library" | "cli" | "parent" | "schedule" | "nats" | "http" | "mcp";

/** Where a child run stands in its tree. */
export interface Lineage {
  /** The parent's id. For a parent in another service, one that no run here can have, so that it leads to none. */
  readonly id: string;
  /** For a parent in another service: its id there, by its own word. */
  readonly remoteId?: string;
  /** The place in the parent that made the child. */
  readonly key: string;
  /** What the root puts before the ids of the parent's questions. Absent where that is nothing. */
  readonly prefix?: string;
  readonly root: string;
  /** Where the root is a fork: its `firstRoot`. */
  readonly firstRoot?: string;
  /** Agent names, from the root down to the parent. */
  readonly path: readonly string[];
}

/** At most `running` root runs with this key are at work at once, over all processes on the store. */
export interface Limit {
  readonly key: string;
  readonly running: number;
}

/** Everything that a run was asked to do. Times are milliseconds since the epoch. */
export interface Created {
  readonly type: "run.created";
  readonly at: number;
  readonly agent: string;
  readonly version?: string;
  readonly isWorkflow?: boolean;
  readonly input: Encoded;
  readonly source: Source;
  readonly tenantId?: string;
  readonly userId?: string;
  readonly sessionId?: string;
  /** Absent for `queue`. */
  readonly whenBusy?: "reject" | "interrupt";
  /** The turn of its session that it answers again. */
  readonly replaces?: string;
  readonly scopes?: readonly string[];
  readonly priority?: number;
  readonly deadline?: number;
  /** For a root: in the order in which it takes them, and with digests for keys. */
  readonly limits?: readonly Limit[];
  /** It has no owner, and no place in its session, until then. */
  readonly startAt?: number;
  /** A root whose notices are owed: the runtime that started it had `notify`. */
  readonly notifies?: boolean;
  readonly parent?: Lineage;
  /** For a follow-up: the run whose outcome it waits for. It is no child of that run, and outlives it. */
  readonly follows?: string;
  /** The run whose function started it. It is no child of that run either. */
  readonly spawnedBy?: string;
  /** In place of the agent's. A delay that is given here doubles each time, as a tool's does. */
  readonly retries?: number;
  readonly retryDelayMs?: number;
  readonly maxRetryDelayMs?: number;
  readonly timeoutMs?: number;
  readonly partialOnTimeout?: boolean;
  /** Its caller means to read its text as it is written. */
  readonly watched?: boolean;
  /** The runtimes in which it is read from its start, if it may run elsewhere. */
  readonly readers?: readonly string[] | undefined;
  /** It is redacted from its start, as its program or an ancestor is. */
  readonly guarded?: boolean;
  /** The name of a model to use in place of the agent's. */
  readonly model?: string;
  readonly budget?: Budget;
  readonly metadata?: Encoded;
  /** The W3C trace context that its spans go under, in whichever process. */
  readonly traceparent?: string;
  /** Options that only the steps read. */
  readonly options?: Encoded;
  /** The run whose work this one began with, up to the event `at`. */
  readonly forkOf?: { readonly id: string; readonly at?: number };
  /** For a fork: the root of the tree from which the first fork was made. They all share one ledger. */
  readonly firstRoot?: string;
  /** The fields of the input that its schema kept. Later code must still take them. */
  readonly fields?: readonly string[];
}

export type StepStatus = "RUNNING" | "SUCCEEDED" | "SKIPPED" | "PAUSED" | "FAILED" | "CANCELLED";

export type PendingKind = "approval" | "input" | "external" | "outcome_unknown" | "timer" | "signal";

/** Whether the runtime settles such a question itself, and nobody can answer it. */
export function isSettledByRuntime({ kind }: { readonly kind: PendingKind }): boolean {
  return kind === "timer" || kind === "signal";
}

/** Something that a run needs to be told before it can go on. */
export interface Question {
  readonly id: string;
  readonly kind: PendingKind;
  readonly tool: string;
  readonly args: Encoded;
  readonly schema?: object;
  /** For an approval: the arguments as the schema parsed them, if they can be stored. `null` for no different. */
  readonly parsed?: Encoded | null;
  /** For an external call: as in `call.started`. */
  readonly prints?: readonly string[];
  /** Why it is asked, where the kind does not say. */
  readonly reason?: string;
  /** For an approval: the answer that a person gave to the same call's request for input. */
  readonly given?: Encoded;
  /** For an external call: what the caller may have done, once it has been handed out. */
  readonly effect?: Effect;
  /** For an unknown outcome: what the attempt can be looked up by. The time is in ISO form. */
  readonly idempotencyKey?: string;
  readonly startedAt?: string;
  readonly isClientSide?: true | undefined;
  readonly expiresAt?: number;
  /** When a timer ends, or the wait for a signal does. */
  readonly wakeAt?: number | undefined;
  /** For a question that comes from further down the tree. */
  readonly path?: readonly string[];
}

/**
 * New values by name. A name that comes alone has been deleted. A value that takes in the changes of calls that ran
 * beside its own names the last of them all, whose place in the order of calls it takes.
 */
export type Changes = readonly (readonly [name: string, value?: Encoded, standsFor?: string])[];

export interface ModelCall {
  readonly id: string;
  readonly ms: number;
  readonly usage: Usage;
  /** When it was answered. Absent in format 1. */
  readonly at?: number;
  /** A run is charged for it here, and another journal has it first. */
  readonly isCopy?: boolean;
}

/** What a call came to. `value` is the result itself, where `content` is not all of it. */
export interface CallResult {
  readonly content: string;
  readonly isError?: boolean;
  /** `content` is the result's JSON, whole. */
  readonly isJson?: boolean;
  readonly value?: Encoded;
  /** The result is the run's answer. */
  readonly stops?: boolean;
  /** What the model is told beside the result, such as that an approver changed the arguments. */
  readonly note?: string;
  /** It ended in an error, and may have happened all the same. */
  readonly isUnknown?: boolean;
  /** What the call changed through its context. */
  readonly state?: Changes;
  readonly metadata?: Changes;
}

/** A request to a model that failed after `ms`, and is not the last try. */
export interface ModelFailure {
  readonly model: string;
  readonly error: ErrorInfo;
  readonly ms: number;
}

/** `withdrawn`: questions for signals that the child will not receive, although it may have been given them. */
export type ChildEntry = { readonly child: string; readonly withdrawn?: readonly string[] | undefined } & (
  | {
      readonly type: "child.started";
      readonly id: string;
      readonly agent: string;
      readonly takesOver?: boolean;
      readonly isRemote?: boolean;
      /** For a child that a function asks for: the fingerprint of what identifies the request. */
      readonly request?: string;
    }
  /** In a fork: the child for this place is itself to be a fork, of the run `origin`. */
  | {
      readonly type: "child.inherited";
      readonly origin: string;
      readonly repeatEffects: boolean;
      readonly request?: string;
    }
  | {
      readonly type: "child.asked";
      readonly questions: readonly Question[];
      /** Questions that the child no longer asks. */
      readonly closed?: readonly string[];
      readonly paused?: { readonly usage: Usage };
    }
  /** The child has changed while it was paused. */
  | { readonly type: "child.woken"; readonly closed: readonly string[] }
  | {
      readonly type: "child.ended";
      readonly status: RunStatus;
      /** Why a remote child was turned away. Its service may have no record of that. */
      readonly refusal?: ErrorInfo;
      readonly usage: Usage;
      readonly unknownEffects?: readonly { readonly tool: string; readonly args: Encoded }[];
    }
);

export type TaskEntry =
  | { readonly type: "task.started"; readonly task: string; readonly winner?: string }
  | {
      readonly type: "task.finished";
      readonly task: string;
      readonly status: TaskEnding;
      readonly hasRun?: boolean;
      /** It failed, and may have happened all the same. */
      readonly isUnknown?: boolean;
      readonly value?: Encoded;
      readonly error?: ErrorInfo;
      readonly ms: number;
    };

/** What a function waits for without ending its call. */
export type WaitEntry =
  | { readonly type: "wait.started"; readonly call: string; readonly question: Question }
  /** The function has been given the answer. With a `refusal` the answer is dropped, and the wait goes on. */
  | { readonly type: "wait.ended"; readonly id: string; readonly refusal?: ErrorInfo | undefined }
  | { readonly type: "wait.withdrawn"; readonly ids: readonly string[] };

/** Only a root has these. `answer` is `{ data }`, and `key` tells a signal that is sent again from a new one. */
export interface SignalEntry {
  readonly type: "signal.received";
  readonly name: string;
  readonly answer: Encoded;
  readonly key?: string | undefined;
  readonly at: number;
}

/** What a run keeps of its calls' dealings with ledgers. */
export type EffectEntry = { readonly call: string } & (
  | { readonly type: "call.keyed"; readonly once: string }
  /** In a fork: `firstRun` asked about the call or started it, so only one copy of it may be made. */
  | { readonly type: "call.inherited"; readonly firstRun: string; readonly keepsKey: boolean }
  /** A call that had ended with an unknown outcome has been ruled on. */
  | { readonly type: "call.ruled" }
);

/** Features add their own entries here, by type. The actors store each, and tell it as an event, without reading it. */
// biome-ignore lint/suspicious/noEmptyInterface: features augment it.
export interface FeatureEntries {}

/** What steps add as they work. None of these can change a run's status. */
export type WorkEntry =
  | ChildEntry
  | TaskEntry
  | EffectEntry
  | WaitEntry
  | FeatureEntries[keyof FeatureEntries]
  | {
      readonly type: "recorded";
      readonly key: string;
      readonly value: unknown;
      /** Present when the value came from a model. */
      readonly model?: ModelCall;
    }
  | ({ readonly type: "model.retried"; readonly attempt: number; readonly delayMs: number } & ModelFailure)
  | ({ readonly type: "model.switched"; readonly to: string } & ModelFailure)
  /** The record is what made the run fail, so a retry or a fork must not reuse it. */
  | { readonly type: "discarded"; readonly key: string }
  | { readonly type: "call.retried"; readonly call: string; readonly retryAt: number }
  | { readonly type: "call.waiting" | "call.lost"; readonly call: string; readonly question: Question }
  | {
      readonly type: "call.started";
      readonly call: string;
      readonly tool: string;
      readonly effect: Effect;
      readonly args: Encoded;
      /** What events show in place of `args`. */
      readonly shown?: Encoded;
      /** Fingerprints that stand in for that of `args`, where the schema or a person has added to those. */
      readonly prints?: readonly string[];
      /** Where it is not the one that follows from the call's place. */
      readonly idempotencyKey?: string;
      /** In a fork: the run that first started the call, whose idempotency key it keeps. */
      readonly firstRun?: string;
      /** The call is a graph's task or a workflow's step, and ends with `task.finished`. */
      readonly isTask?: boolean;
    }
  | {
      readonly type: "call.finished";
      readonly call: string;
      readonly tool: string;
      readonly ms?: number;
      readonly result: CallResult;
      /** Events leave the result out. */
      readonly withheld?: boolean;
    };

export type StepEntry =
  | { readonly type: "step.started" | "step.skipped"; readonly step: string }
  | {
      readonly type: "step.finished";
      readonly step: string;
      readonly status: StepStatus;
      readonly ms: number;
      readonly note?: string;
    };

export type OwnerEntry =
  /** Begins a new epoch: whoever owned the run before may write no more. */
  | { readonly type: "run.claimed"; readonly owner: string }
  | { readonly type: "run.released" }
  /** An owner whose lease had lapsed is still there. It changes nothing, but any claim that has not seen it fails. */
  | { readonly type: "run.confirmed" }
  /** A worker is about to go on with a run whose last owner vanished, or could not store its work. */
  | { readonly type: "run.recovered"; readonly at?: number }
  | { readonly type: "run.retried"; readonly error: ErrorInfo; readonly retryAt: number };

/** What anyone may append, owner or not. */
export type OutsideEntry =
  | {
      readonly type: "call.answered";
      readonly id: string;
      readonly answer: Encoded;
      readonly at: number;
      readonly by?: string;
      /** The signal that it is, by its place in the order of arrival. */
      readonly signal?: number;
    }
  | SignalEntry
  /** `key` tells a message that is sent again from a new one. */
  | { readonly type: "run.steered"; readonly text: string; readonly key?: string }
  /** The run is to end so, once its children have. `gently`: and once its writes under way have. */
  | { readonly type: "run.stopping"; readonly ending: Ending<Encoded>; readonly gently: boolean };

/** `frameworkMs` is the owner's own time since it took the run. */
export type TransitionEntry = Transition<Encoded> & { readonly at: number; readonly frameworkMs?: number };

export type Entry = Created | TransitionEntry | OwnerEntry | StepEntry | WorkEntry | OutsideEntry;

/** The entry that sets a record. `model` is the call that the value came from, if it did. */
export function recorded<Value>(key: RecordKey<Value>, value: NoInfer<Value>, model?: ModelCall): WorkEntry {
  return model ? { type: "recorded", key, value, model } : { type: "recorded", key, value };
}

export function stamp(transition: Transition<Encoded>, frameworkMs?: number): TransitionEntry {
  return { at: Date.now(), frameworkMs, ...transition };
}

export function resultOf({ content, isJson, value }: CallResult, codec: Codec): unknown {
  if (value !== undefined) return codec.decode(value);
  return isJson ? JSON.parse(content) : content;
}

/** A child knows its parent's session, but never enters it: it would wait for its own parent. */
export function takesTurns({ sessionId, parent }: Created): boolean {
  return sessionId !== undefined && !parent;
}

/** Up to this length, counting a text's bytes costs more than it corrects. */
const SHORT_TEXT = 200;

/** About how many bytes a part of an entry takes in a store, without the cost of writing it out. */
export function bytesOf(value: unknown): number {
  if (typeof value === "string") return 2 + (value.length > SHORT_TEXT ? Buffer.byteLength(value) : value.length);
  if (typeof value !== "object" || value === null) return value === undefined ? 0 : 4;
  let bytes = 2;
  if (Array.isArray(value)) for (let index = 0; index < value.length; index++) bytes += 1 + bytesOf(value[index]);
  else for (const key in value) bytes += key.length + 4 + bytesOf(value[key as keyof typeof value]);
  return bytes;
}
