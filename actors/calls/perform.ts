import { onFailedAttempt } from "../../machines/call.ts";
import { messageOf } from "../../machines/error.ts";
import type { Seat } from "../dispatch/seat.ts";
import type { RunContext } from "../steps/run-context.ts";
import { hostOf, WAITING, type Waiting } from "../steps/run-context.ts";
import type { Action, CallOutcome } from "./action.ts";
import { type Attempt, attempt, type Trial } from "./attempt.ts";
import { Claim } from "./claim.ts";
import { failureOf } from "./failure.ts";
import { awaitNested } from "./nested.ts";
import { awaitRetry, mayRetry, scheduleRetry } from "./retry.ts";

/** The graph's task or the workflow's step that a call is for. */
interface Performer {
  /** Once it is, no further attempt is made. */
  readonly unwanted: boolean;
  readonly seat: Seat | undefined;
  attempt: Trial | undefined;
  /** Its first attempt is only waiting for its start to be stored. If the task ends meanwhile, it is never made. */
  mayWithdraw: boolean;
  readonly stage: { readonly final: boolean };
}

const INTERRUPTED = "The run was interrupted before the call gave a result.";

/**
 * Brings a call to an outcome without ever repeating a write blindly, whether it is new, was cut off by a crash, or
 * has been ruled on by a person. The caller journals the outcome as `call.finished`.
 */
export async function perform(context: RunContext, action: Action, task?: Performer): Promise<CallOutcome | Waiting> {
  const { call, name, effect, args, shown, prints } = action;
  const standIn = context.sandbox?.standInFor(context, action);
  if (standIn) {
    context.add({ type: "call.started", call, tool: name, effect, args, shown, prints, isTask: task && true });
    return standIn();
  }
  const known = context.run.calls.get(call);
  const cutOff = known?.open;
  // One that has waits of its own may be able to go on without its children.
  const needsChildren = cutOff && context.run.hasChildren && !(context.run.hasWaits && context.run.waits.of(call));
  if (needsChildren && (await awaitNested(context, call, task?.seat))) return WAITING;
  if (known?.stage.name === "unknown") return WAITING;
  if (known?.retryAt && (await awaitRetry(context, action, task?.seat))) return WAITING;

  const isWanted = (): boolean => !context.run.stopping && !task?.unwanted;
  const isLost = cutOff && (cutOff.effect === "write" || effect === "write" || known.stage.name !== "running");
  const isContested = effect === "read" ? isLost : cutOff || hasLedger(context, action);
  let claim = isContested ? new Claim(context, action, task?.seat) : undefined;
  if (claim) {
    const outcome = await claim.acquire(isWanted, isLost ? INTERRUPTED : undefined);
    if (outcome) return outcome;
  }

  // A later attempt that is refused says nothing of an earlier one.
  let isDoubtful = cutOff !== undefined && !isLost;
  for (let retries = known?.retries ?? 0; ; retries++) {
    if (!isWanted()) return WAITING;
    if (context.isLeaving) return context.leaveToNextOwner(call);
    const idempotencyKey = claim?.idempotencyKey;
    context.add({
      type: "call.started",
      call,
      tool: name,
      effect,
      args,
      shown,
      prints,
      idempotencyKey,
      isTask: task && true,
    });
    if (task) task.mayWithdraw = effect !== "read" && retries === 0 && !known;
    if (effect === "idempotent") await context.commit();
    // Nothing is awaited between the last look at the lease and the write: any call in between could outlast it.
    if (effect === "write")
      for (let until = await context.commitUnderLease(); Date.now() >= until; ) until = await context.confirmLease();
    if (task?.stage.final) return WAITING;
    if (task) task.mayWithdraw = false;

    const outcome = await attempt(context, action, (trial) => {
      if (task) task.attempt = trial;
      return context.observed(call, () => tracked(context, action, trial));
    });
    if (outcome === WAITING) context.leaveBehind(call);
    if (outcome === WAITING) return outcome;
    if (outcome.type === "result") return claim?.isClaimed ? settled(claim, outcome) : outcome;

    const failure = outcome.isUndone ? "refused" : failureOf(outcome.error);
    let next = onFailedAttempt(effect, failure, retries, action.retry?.retries ?? 0);
    if (next === "retry" && !mayRetry(context, action, outcome.error))
      next = onFailedAttempt(effect, failure, Number.POSITIVE_INFINITY, 0);
    isDoubtful ||= failure !== "refused";
    if (next === "report" && effect === "read") return outcome;
    claim ??= new Claim(context, action, task?.seat);
    if (next === "report") {
      if (!isDoubtful && !claim.mayHaveHappened) return claim.isClaimed ? settled(claim, outcome) : outcome;
      await claim.doubt(effect === "write");
      if (!action.mustKnow || effect !== "write") return { ...outcome, isDoubtful: true };
      // If it is found not to have happened, its error is a sure failure.
      return (await claim.acquire(isWanted, messageOf(outcome.error))) ?? settled(claim, outcome);
    }
    if (next === "find_out") {
      // Even a task that nothing needs any more leaves its doubt behind.
      const found = await claim.acquire(isWanted, messageOf(outcome.error));
      if (found) return found;
      isDoubtful = false;
    }
    scheduleRetry(context, action, retries);
    if (await awaitRetry(context, action, task?.seat)) return WAITING;
  }
}

/** As `perform`, for a call that the run's caller makes. It starts when `ask` hands it out. */
export async function handOut(context: RunContext, action: Action, ask: () => void): Promise<CallOutcome | Waiting> {
  const { created, effects } = context.run;
  const claim = new Claim(context, action);
  // A fork that would hand a call out again is made only with `repeatEffects`.
  const isRepeatAllowed = created.forkOf && action.once === undefined && !effects.inherited.has(action.call);
  const isContested = action.effect !== "read" && hasLedger(context, action) && !isRepeatAllowed;
  const outcome = isContested && (await claim.acquire(() => !context.run.stopping));
  if (!outcome) ask();
  return outcome || WAITING;
}

/** Such a call ends with the caller's answer. An error is a sure failure, unless its words tell of a loss. */
export async function settleHandedOut(context: RunContext, action: Action, answer: Attempt): Promise<CallOutcome> {
  if (action.effect === "read") return answer;
  const claim = new Claim(context, action);
  if (answer.type === "result" || failureOf(answer.error) !== "lost")
    return hasLedger(context, action) ? settled(claim, answer) : answer;
  await claim.doubt(false);
  return { ...answer, isDoubtful: true };
}

/** Most calls have no ledger to look at. */
function hasLedger({ run }: RunContext, { call, once }: Action): boolean {
  return once !== undefined || run.effects.onceKeys.has(call) || run.sharesDoubts;
}

async function settled(claim: Claim, outcome: Attempt): Promise<Attempt> {
  await claim.settle(outcome);
  return outcome;
}

/** A runtime that has closed is not `gone` while one of its effects is still under way. */
function tracked(context: RunContext, action: Action, trial: Trial): unknown {
  if (action.effect === "read") return action.execute?.(trial);
  const { call, name, effect } = action;
  const { effects, probe } = hostOf(context);
  trial.onReturn = effects.begin();
  if (!probe) return action.execute?.(trial);
  return probe({ runId: context.run.id, call, name, effect }, () => action.execute?.(trial));
}
