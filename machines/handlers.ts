// The only places where a run's transitions are made. Models, tools and steps report outcomes; these decide.
import { backoffMs } from "./backoff.ts";
import type { ErrorInfo } from "./error.ts";
import type { Ending, Stage, Transition } from "./run.ts";

/** How a walk through a run's steps came out. */
export type Outcome<Output> =
  | { readonly type: "done"; readonly output: Output }
  | { readonly type: "waiting"; readonly expiresAt?: number }
  | { readonly type: "failed"; readonly error: ErrorInfo; readonly output?: Output };

/** A caller who has given up before the run is admitted is a reason not to admit it. */
export function onAdmission(refusal: ErrorInfo | undefined): Transition<never> {
  if (!refusal) return { type: "run.admitted" };
  return { type: refusal.code === "CANCELLED" ? "run.cancelled" : "run.rejected", error: refusal };
}

/** A deadline is for starting, so it binds only a run that never has. A recovered run is RUNNING already. */
export function onDequeue(stage: Stage, deadline: number | undefined, now: number): Transition<never> | undefined {
  if (stage.name === "READY" && deadline !== undefined && now > deadline) {
    const message = "No worker was free to start the run by its deadline.";
    return { type: "run.expired", error: { code: "DEADLINE_PASSED", message } };
  }
  return stage.after("run.started") && { type: "run.started" };
}

export function onOutcome<Output>(outcome: Outcome<Output>): Transition<Output> {
  switch (outcome.type) {
    case "done":
      return { type: "run.succeeded", output: outcome.output };
    case "waiting":
      return { type: "run.paused", expiresAt: outcome.expiresAt };
    case "failed":
      return { type: "run.failed", error: outcome.error, output: outcome.output };
  }
}

/** An answer wakes a paused run. A running one picks it up without a transition. */
export function onAnswer(stage: Stage): Transition<never> | undefined {
  return stage.after("run.woken") && { type: "run.woken" };
}

export function onCancel(reason: ErrorInfo): Ending<never> {
  return { type: "run.cancelled", error: reason };
}

export interface RetryPolicy {
  readonly retries: number;
  readonly delayMs: number;
  /** Doubles the delay each time. */
  readonly exponential: boolean;
}

export const NO_RETRIES: RetryPolicy = { retries: 0, delayMs: 1000, exponential: false };

/** The longest that a doubling delay gets. */
const MAX_RETRY_DELAY_MS = 3_600_000;
/** Limits and refusals that the user set, which a second try would only get round. */
const NEVER_RETRIED: ReadonlySet<string> = new Set([
  "BUDGET_EXCEEDED",
  "BUDGET_UNMEASURABLE",
  "POLICY_BLOCKED",
  "HOOK_FAILED",
]);

/** What a task or a tool says of its retries. */
export interface RetryDelays {
  readonly retryDelayMs?: number | undefined;
  readonly maxRetryDelayMs?: number | undefined;
}

/** The wait before a call's first retry, and the longest that doubling makes it. */
const CALL_RETRY_DELAY_MS = 100;
const MAX_CALL_RETRY_DELAY_MS = 10_000;

export function callRetryDelayMs(retriesMade: number, { retryDelayMs, maxRetryDelayMs }: RetryDelays): number {
  const delayMs = backoffMs(
    retriesMade,
    retryDelayMs ?? CALL_RETRY_DELAY_MS,
    maxRetryDelayMs ?? MAX_CALL_RETRY_DELAY_MS,
  );
  return Math.ceil(Math.min(delayMs, maxRetryDelayMs ?? delayMs) || 0);
}

/** How long to wait before a failed walk is made again, or nothing if the failure stands. A child's task has the last word. */
export function retryDelayMs(
  error: ErrorInfo,
  retriesMade: number,
  { retries, delayMs, exponential }: RetryPolicy,
  task: RetryDelays & { readonly retries?: number | undefined },
): number | undefined {
  if (retriesMade >= (task.retries ?? retries) || NEVER_RETRIED.has(error.code)) return undefined;
  if (task.retryDelayMs !== undefined) return callRetryDelayMs(retriesMade, task);
  const ownMs = exponential ? backoffMs(retriesMade, delayMs, MAX_RETRY_DELAY_MS) : delayMs;
  return Math.min(ownMs, task.maxRetryDelayMs ?? ownMs);
}
