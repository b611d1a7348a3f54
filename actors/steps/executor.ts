import type { Branch, EventSink } from "../events/event-queue.ts";
import type { Encoded, Lineage } from "../journal/entries.ts";
import type { Origin } from "../journal/family.ts";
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
  readonly input: unknown;
  /** Added to the parent's. */
  readonly priority?: number | undefined;
  readonly timeoutMs?: number | undefined;
  readonly retries?: number | undefined;
  /** In place of the agent's. */
  readonly model?: string | undefined;
  /** The child answers in its parent's place. */
  readonly takesOver?: boolean | undefined;
  /** For the child's steps. */
  readonly options?: object | undefined;
}

export interface Inheritance {
  readonly userId: string | undefined;
  readonly sessionId: string | undefined;
  readonly scopes: readonly string[] | undefined;
  readonly priority: number;
  readonly watched: boolean | undefined;
  readonly metadata: Encoded | undefined;
  /** What is left of the parent's. */
  readonly budget: Budget | undefined;
}

/**
 * The one way from a run to another. The caller cannot tell whether the callee is in this process, and may repeat
 * any request: it then joins what the first one did.
 */
export interface ChildExecutor {
  /** Throws UNKNOWN_AGENT unless it can reach the agent. */
  check(agent: string): void;
  isRemote(agent: string): boolean;
  /** Starts the child, and gives it once it ends or pauses. */
  call(child: ChildRef, request: ChildRequest, inheritance: Inheritance): Promise<Run>;
  /** The same, for a child that begins with the work of the run `origin`. */
  fork(child: ChildRef, origin: Origin, inheritance: Inheritance): Promise<Run>;
  answer(child: ChildRef, answers: ReadonlyMap<string, Encoded>): Promise<void>;
  wait(child: ChildRef): Promise<Run>;
  /** Gives the child once it has ended. One that does not exist yet never will. */
  cancel(child: ChildRef, gently: boolean): Promise<Run>;
  steer(child: ChildRef, text: string, key: string | undefined): Promise<void>;
  /** The events of a child that may not exist yet, through its pauses. */
  branch(child: Pick<ChildRef, "id" | "agent">, sink: EventSink): Branch;
}
