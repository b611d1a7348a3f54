import type { ErrorInfo } from "../../machines/error.ts";
import type { RetryPolicy } from "../../machines/handlers.ts";
import type { Encoded } from "../journal/entries.ts";
import type { Asked } from "../journal/family.ts";
import type { RunState } from "../journal/run-state.ts";
import type { Budget } from "../journal/usage.ts";
import type { RunContext, Waiting } from "./run-context.ts";

/** What every pipeline's state has. */
export interface BaseState {
  /** The run's answer, once a step has given one. */
  readonly output?: unknown;
  /** How many steering messages the answer takes into account, if it can take more. */
  readonly steersRead?: number | undefined;
}

/** What a step adds to the state, and what it has to say to the runner. */
export type Additions<State> = Partial<State> & {
  /** Shown on the step's receipt. */
  readonly note?: string;
  /** Skip the steps that follow, but for those marked `always`. */
  readonly skipRest?: boolean;
  /** End the run as FAILED. Unlike throwing, this keeps `output`. */
  readonly error?: ErrorInfo;
};

export type StepResult<State> = Additions<State> | Waiting | undefined;

/** A step reads the state and returns what it adds. The runner sees to timing, receipts, cancellation and errors. */
export interface StepDefinition<State, Context> {
  readonly name: string;
  /**
   * A step's result is journaled and reused, unless it is `derived`: then it is never stored, and the step runs
   * again each time the run resumes.
   */
  readonly derived?: boolean;
  /** Runs even after `skipRest`, as steps that guard or save the result must. */
  readonly always?: boolean;
  /** A step with nothing to do leaves a SKIPPED receipt. */
  applies?(state: State): boolean;
  run(state: State, context: Context): StepResult<State> | Promise<StepResult<State>>;
}

export type Step<State> = StepDefinition<State, RunContext>;

/** What the actors need to know of an agent, a graph or a workflow. */
export interface Program<State extends BaseState = BaseState> {
  readonly name: string;
  readonly version?: string | undefined;
  /** By name, the versions of the children that its code was defined with. `null` for one that has none. */
  readonly calleeVersions?: ReadonlyMap<string, string | null>;
  readonly isWorkflow?: boolean;
  readonly isGraph?: boolean;
  readonly steps: readonly Step<State>[];
  readonly retry: RetryPolicy;
  /** For runs that set none. */
  readonly budget?: Budget | undefined;
  readonly timeoutMs?: number | undefined;
  /** Its runs are redacted. */
  readonly guarded?: boolean;
  /** The reason to reject this input, or else the fields of it that its schema keeps. */
  accept(input: unknown): { readonly refusal?: ErrorInfo; readonly fields?: readonly string[] } | undefined;
  /** Called after the last step. Gives the run's output, which without it is the state's. */
  finish?(state: State, context: RunContext): unknown;
  /** The state before the first step. */
  begin(run: RunState): State;
  /** Throws, by name, if this code lacks something that the stored run needs, given the `answers` that are about to be stored. */
  check(run: RunState, answers?: ReadonlyMap<string, Encoded>): void;
  /**
   * Throws as `check` does, where that takes running the code on stored results. It writes and starts nothing. A runtime
   * that had the run last does not ask.
   */
  rehearse?(run: RunState, answers?: ReadonlyMap<string, Encoded>): Promise<void>;
  /** Throws if the run waits for something that this code does not, and so might never wake. If it does, it can go on. */
  checkWakes?(run: RunState): Promise<void>;
  /** Throws INVALID_ANSWER unless the answer suits the question. */
  checkAnswer(asked: Asked, answer: Encoded, run: RunState): void | Promise<void>;
}
