import type { SharedEffect } from "../journal/ledger.ts";
import type { RunState } from "../journal/run-state.ts";
import { shownMessage } from "../journal/withheld.ts";
import type { RunContext } from "../steps/run-context.ts";
import { WAITING } from "../steps/run-context.ts";
import type { Action, Ruling } from "./action.ts";
import { attempt } from "./attempt.ts";

/** Asks the action's `reconcile` what became of an effect's latest claim, which `claimant` made. Nothing: it cannot tell. */
export async function reconcile(
  context: RunContext,
  action: Action,
  { claim, round, hasReturned }: SharedEffect,
  claimant: RunState | undefined,
): Promise<Ruling | undefined> {
  // Without its arguments, `reconcile` might look for something else, and find that it had not happened.
  const args = claimant?.argumentsInDoubt(claim.call);
  if (!action.reconcile || !claimant || args === undefined) return undefined;
  // Asked first: an attempt that ended only after `reconcile` had looked would be repeated. One that this process
  // gave up on is never over, because the other side may still be working on it.
  const isOver = hasReturned || (claim.owner !== undefined && (await context.presenceOf(claim.owner)) === "gone");
  const outcome = await attempt(context, action.name, action.timeoutMs, (trial) => {
    trial.purpose = `:reconcile-${claim.run === context.run.id && claim.call === action.call ? claim.attempt : `held-${round}`}`;
    trial.subject = { run: claimant, call: claim.call, args, idempotencyKey: claim.idempotencyKey };
    return action.reconcile?.(trial);
  });
  if (outcome === WAITING) return undefined;
  if (outcome.type === "error") {
    context.log.warn(
      { runId: context.run.id, tool: action.name, error: shownMessage(context.run, outcome.error) },
      "reconcile failed",
    );
    return undefined;
  }
  const { value } = outcome;
  if (typeof value !== "object" || value === null) return undefined;
  if ("result" in value) return { result: value.result };
  return isOver && "retry" in value && value.retry === true ? { retry: true } : undefined;
}
