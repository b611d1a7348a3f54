import type { Effect } from "../../machines/call.ts";
import type { CallResult, Encoded } from "../journal/entries.ts";
import type { SharedEffect } from "../journal/ledger.ts";
import type { RunState } from "../journal/run-state.ts";
import { type RunContext, WAITING } from "../steps/run-context.ts";
import { type Attempt, attempt, type Trial } from "./attempt.ts";

/** What `reconcile` or a person says of a call whose outcome was not known. */
export type Ruling = { readonly result: unknown } | { readonly error: string } | { readonly retry: true };

/** How a `read` or `idempotent` call that fails is tried again. */
export interface RetryOptions {
  /** How often. */
  readonly retries?: number;
  /** The wait before the first retry, 100 by default. It doubles each time. For a wait of over ten seconds the run pauses. */
  readonly retryDelayMs?: number;
  /** The longest wait: by default ten seconds, or `retryDelayMs` if that is more. */
  readonly maxRetryDelayMs?: number;
  /** An error for which this gives false is not retried. */
  retryIf?(error: unknown): boolean;
}

/** A call to a user's function that may touch the outside world. */
export interface Action {
  /** Where the call stands in the run. It is the same after a crash, so the idempotency key is made from it. */
  readonly call: string;
  readonly name: string;
  readonly effect: Effect;
  readonly args: Encoded;
  /** What events show in place of `args`. */
  readonly shown?: Encoded | undefined;
  /** Fingerprints that stand in for that of `args`, where the schema or a person has added to those. */
  readonly prints?: readonly string[] | undefined;
  /** Names the effect for the whole store. */
  readonly once?: string | undefined;
  readonly isTask?: boolean;
  readonly timeoutMs: number;
  readonly retry?: RetryOptions | undefined;
  /** Its caller is code, which cannot be told that a write may have happened. */
  readonly mustKnow?: boolean;
  /** What to show a person in place of `args`. It is made only if the outcome is unknown. */
  describe?(): Encoded;
  /** Absent for a call that the run's caller makes. */
  execute?(trial: Trial): unknown;
  reconcile?: ((trial: Trial) => unknown) | undefined;
}

/** What a call comes to. */
export type CallOutcome = Attempt & {
  /** In a replay: the old run's result, which has been through hooks and limits already. */
  readonly stored?: CallResult | undefined;
  /** It ended in an error, and may have happened all the same. */
  readonly isUnknown?: boolean;
  /** It was not made, because another call had been. Of another user's, or one that is forgotten, no more is told. */
  readonly earlier?: { readonly isTold: boolean; readonly args?: Encoded | undefined };
};

export function toAttempt(ruling: Exclude<Ruling, { retry: true }>): Attempt {
  return "error" in ruling ? { type: "error", error: ruling.error } : { type: "result", value: ruling.result };
}

/** Asks the action's `reconcile` what became of an effect's latest claim, which `claimant` made. Nothing: it cannot tell. */
export async function reconcile(
  context: RunContext,
  action: Action,
  { claim, round, hasReturned }: SharedEffect,
  claimant: RunState | undefined,
): Promise<Ruling | undefined> {
  // Without its arguments, `reconcile` might look for something else, and find that it had not happened.
  const args = claimant?.argumentsOfAttempt(claim.call);
  if (!action.reconcile || !claimant || args === undefined) return undefined;
  // Asked first: an attempt that ended only after `reconcile` had looked would be repeated. One that this process
  // gave up on is never over, because the other side may still be working on it.
  const isOver = hasReturned || (claim.owner !== undefined && (await context.presenceOf(claim.owner)) === "gone");
  const outcome = await attempt(context, action, (trial) => {
    trial.purpose = `:reconcile-${claim.run === context.run.id && claim.call === action.call ? claim.attempt : `held-${round}`}`;
    trial.subject = { run: claimant, call: claim.call, args, idempotencyKey: claim.idempotencyKey };
    return action.reconcile?.(trial);
  });
  if (outcome === WAITING) return undefined;
  if (outcome.type === "error") {
    context.log.warn(
      { runId: context.run.id, tool: action.name, error: context.shownMessage(outcome.error) },
      "reconcile failed",
    );
    return undefined;
  }
  const { value } = outcome;
  if (typeof value !== "object" || value === null) return undefined;
  if ("result" in value) return { result: value.result };
  return isOver && "retry" in value && value.retry === true ? { retry: true } : undefined;
}
