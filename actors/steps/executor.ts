import type { Branch, EventQueue, EventSink } from "../events/event-queue.ts";
import type { Lineage } from "../journal/entries.ts";
import type { Run } from "../journal/run.ts";
import type { Budget } from "../journal/usage.ts";

export interface ChildRef {
  readonly id: string;
  readonly agent: string;
  readonly parent: Lineage;
  readonly isRemote?: boolean | undefined;
  /** The child has never been asked for before, so it cannot exist yet. */
  readonly isFirst?: boolean | undefined;
}

/** What a parent asks of a child. Whose it is, and what it may do, it takes from the parent. */
export interface ChildRequest {
  readonly agent: string;
  /** `null` for the code that has none. By default, the one that the parent was defined with, or else the first. */
  readonly version?: string | null | undefined;
  readonly input: unknown;
  /** Added to the parent's. */
  readonly priority?: number | undefined;
  readonly timeoutMs?: number | undefined;
  readonly retries?: number | undefined;
  readonly retryDelayMs?: number | undefined;
  readonly maxRetryDelayMs?: number | undefined;
  /** In place of the agent's. */
  readonly model?: string | undefined;
  /** The child answers in its parent's place. */
  readonly takesOver?: boolean | undefined;
  /** For the child's steps. */
  readonly options?: object | undefined;
}

/** A caller knows a run by its id alone. A parent also knows where its child is, and is more patient with it. */
export type RunRef =
  | ChildRef
  | {
      readonly id: string;
      readonly parent?: undefined;
      /** It is in this runtime's store or nowhere, so remote agents are not asked for it. */
      readonly isLocal?: boolean;
    };

/** What the actors put in a request for a run. The runtime's own callers can add more. */
export interface StartRequest
  extends Partial<ChildRef>,
    Pick<
      ChildRequest,
      "version" | "priority" | "timeoutMs" | "retries" | "retryDelayMs" | "maxRetryDelayMs" | "model"
    > {
  readonly agent: string;
  readonly input: unknown;
  readonly tenantId?: string;
  readonly userId?: string;
  readonly sessionId?: string;
  readonly scopes?: readonly string[];
  readonly watched?: boolean;
  readonly metadata?: Readonly<Record<string, unknown>>;
  readonly budget?: Budget;
  /** The run whose follow-up this is. */
  readonly follows?: string;
  /** The run whose function starts this one. */
  readonly spawnedBy?: string;
  readonly stepOptions?: object;
}

/** The same for a run that begins with the work of another. */
export interface ForkStart extends Pick<StartRequest, "id" | "parent" | "isFirst" | "budget"> {
  readonly repeatEffects?: boolean;
  /** The fork keeps only these of the old run's scopes. */
  readonly maxScopes?: readonly string[];
}

export interface Started {
  readonly id: string;
  /** Resolves once the run is in the store, or has been joined there. */
  stored(): Promise<void>;
  /** The run once it first ends or pauses. */
  readonly settled: Promise<Run>;
  /** Present when the request was for a stream. */
  readonly events?: EventQueue;
}

/**
 * Starts, steers and reads runs, for callers and for parents alike. Neither can tell whether the run is in this
 * process, and both may repeat a request that has an id: it then joins what the first one did.
 */
export interface Executor<Start = StartRequest, Fork = ForkStart> {
  start(request: Start): Started;
  fork(origin: RunRef, request: Fork): Promise<Started>;
  /** Stores the answers, by pending id, and who gave them. */
  answer(run: RunRef, answers: Readonly<Record<string, unknown>>, by?: string): Promise<void>;
  /** Gives the run once it ends or, without `until`, pauses. */
  wait(run: RunRef, until?: "ended"): Promise<Run>;
  get(run: RunRef): Promise<Run>;
  /** Gives the run once it has ended. A child that does not exist yet never will. */
  cancel(run: RunRef, gently?: boolean): Promise<Run>;
  /** A message with the `key` of an earlier one joins it. */
  steer(run: RunRef, text: string, key?: string): Promise<void>;
  /** Resolves once the signal is stored. One with the `key` of an earlier one is dropped. */
  signal(run: RunRef, name: string, data: unknown, key?: string): Promise<void>;
  /** Fills the queue with the run's events, up to its latest `run.settled`. */
  events(run: RunRef, after: number | undefined, queue: EventQueue): void;
  /** Tells the events of a run that may not exist yet, through its pauses. */
  branch(run: Pick<ChildRef, "id" | "agent">, sink: EventSink): Branch;
}

/** An executor that hands each call on to the one that has the agent or the run. */
export interface RoutingExecutor extends Executor {
  /** Throws UNKNOWN_AGENT unless it can reach the agent. */
  check(agent: string): void;
  isRemote(agent: string): boolean;
}
