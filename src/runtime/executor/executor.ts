import type { Branch, ChildRef, EncodedAnswers, EventQueue, EventSink, Lineage, Run } from "../../../actors/index.ts";
import type { Answers } from "../../tools/answers.ts";
import type { ChildOptions } from "../creation.ts";
import type { ForkOptions, RunOptions } from "../run-options.ts";

export interface RunRequest extends RunOptions, ChildOptions {
  readonly agent: string;
  readonly input: unknown;
  /** What the caller will read: every event from the first, or perhaps some later on. */
  readonly reading?: "stream" | "maybe";
  /** A parent has never asked for this child before, so it cannot exist yet. */
  readonly isFirst?: boolean;
}

export interface ForkRequest extends ForkOptions, Pick<RunRequest, "isFirst"> {
  readonly parent?: Lineage;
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

/** Starts, steers and reads runs. Its callers cannot tell whether those are in this process or in another. */
export interface Executor {
  start(request: RunRequest): Started;
  fork(id: string, request: ForkRequest): Promise<Started>;
  /** Stores the answers, and who gave them. */
  answer(id: string, answers: Answers, by?: string): Promise<void>;
  wait(id: string): Promise<Run>;
  get(id: string): Promise<Run>;
  cancel(id: string): Promise<Run>;
  /** A message with the `key` of an earlier one joins it. */
  steer(id: string, text: string, key?: string): Promise<void>;
  /** Fills the queue with the run's events, up to its latest `run.settled`. */
  events(id: string, after: number | undefined, queue: EventQueue): void;

  // What only a parent asks.
  answerChild(child: ChildRef, answers: EncodedAnswers): Promise<void>;
  waitForChild(child: ChildRef): Promise<Run>;
  cancelChild(child: ChildRef, gently: boolean): Promise<Run>;
  /** Tells the events of a run that may not exist yet, through its pauses. */
  branch(id: string, sink: EventSink): Branch;
}
