import { onFailedAttempt } from "../../machines/call.ts";
import { messageOf } from "../../machines/error.ts";
import type { Seat } from "../dispatch/seat.ts";
import type { Call } from "../journal/run-state.ts";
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
export function perform(context: RunContext, action: Action, task?: Performer): Promise<CallOutcome | Waiting> {
  return new CallAttempts(context, action, task).run();
}

/** One call's attempts in one walk. Where a method gives nothing, the call is to be made. */
class CallAttempts {
  readonly #context: RunContext;
  readonly #action: Action;
  readonly #task: Performer | undefined;
  #claim: Claim | undefined;
  #retries = 0;
  /** An attempt may have had its effect. A later one that is refused says nothing of that. */
  #isUnknown = false;

  constructor(context: RunContext, action: Action, task: Performer | undefined) {
    this.#context = context;
    this.#action = action;
    this.#task = task;
  }

  async run(): Promise<CallOutcome | Waiting> {
    const context = this.#context;
    const action = this.#action;
    const task = this.#task;
    const standIn = context.sandbox?.standInFor(context, action);
    if (standIn) {
      this.#journalStart();
      return standIn();
    }
    const known = context.run.calls.get(action.call);
    if (known || (action.effect !== "read" && hasLedger(context, action))) {
      const outcome = await this.#lookBack(known);
      if (outcome) return outcome;
    }

    for (;;) {
      if (!this.#isWanted()) return WAITING;
      if (context.isLeaving) return context.leaveToNextOwner(action.call);
      this.#journalStart();
      if (task) task.mayWithdraw = action.effect !== "read" && this.#retries === 0 && !known;
      if (action.effect === "idempotent") await context.commit();
      // Nothing is awaited between the last look at the lease and the write: any call in between could outlast it.
      if (action.effect === "write")
        for (let until = await context.commitUnderLease(); Date.now() >= until; ) until = await context.confirmLease();
      if (task?.stage.final) return WAITING;
      if (task) task.mayWithdraw = false;

      const outcome = await attempt(context, action, (trial) => {
        if (task) task.attempt = trial;
        return context.observed(action.call, () => tracked(context, action, trial));
      });
      if (outcome === WAITING) context.leaveBehind(action.call);
      if (outcome === WAITING) return outcome;
      if (outcome.type === "result") return this.#claim?.isClaimed ? settled(this.#claim, outcome) : outcome;
      const last = await this.#afterFailure(outcome);
      if (last) return last;
    }
  }

  #isWanted(): boolean {
    return !this.#context.run.stopping && !this.#task?.unwanted;
  }

  #journalStart(): void {
    const { call, name: tool, effect, args, shown, prints } = this.#action;
    const idempotencyKey = this.#claim?.idempotencyKey;
    const isTask = this.#task && true;
    this.#context.add({ type: "call.started", call, tool, effect, args, shown, prints, idempotencyKey, isTask });
  }

  /** Takes into account what an earlier walk has done of this call, and what other calls have of the same effect. */
  async #lookBack(known: Call | undefined): Promise<CallOutcome | Waiting | undefined> {
    const context = this.#context;
    const action = this.#action;
    const { call, effect } = action;
    const seat = this.#task?.seat;
    const cutOff = known?.open;
    // One that has waits of its own may be able to go on without its children.
    const needsChildren = cutOff && context.run.hasChildren && !(context.run.hasWaits && context.run.waits.of(call));
    if (needsChildren && (await awaitNested(context, call, seat))) return WAITING;
    if (known?.stage.name === "unknown") return WAITING;
    if (known?.retryAt && (await awaitRetry(context, action, seat))) return WAITING;

    const isLost = cutOff && (cutOff.effect === "write" || effect === "write" || known.stage.name !== "running");
    const isContested = effect === "read" ? isLost : cutOff || hasLedger(context, action);
    this.#isUnknown = cutOff !== undefined && !isLost;
    this.#retries = known?.retries ?? 0;
    if (!isContested) return undefined;
    this.#claim = new Claim(context, action, seat);
    return this.#claim.acquire(() => this.#isWanted(), isLost ? INTERRUPTED : undefined);
  }

  async #afterFailure(outcome: Extract<Attempt, { type: "error" }>): Promise<CallOutcome | Waiting | undefined> {
    const context = this.#context;
    const action = this.#action;
    const { effect } = action;
    const failure = outcome.isUndone ? "refused" : failureOf(outcome.error);
    let next = onFailedAttempt(effect, failure, this.#retries, action.retry?.retries ?? 0);
    if (next === "retry" && !mayRetry(context, action, outcome.error))
      next = onFailedAttempt(effect, failure, Number.POSITIVE_INFINITY, 0);
    this.#isUnknown ||= failure !== "refused";
    if (next === "report" && effect === "read") return outcome;
    this.#claim ??= new Claim(context, action, this.#task?.seat);
    const claim = this.#claim;
    const findOut = (): Promise<CallOutcome | Waiting | undefined> =>
      claim.acquire(() => this.#isWanted(), messageOf(outcome.error));
    if (next === "report") {
      if (!this.#isUnknown && !claim.mayHaveHappened) return claim.isClaimed ? settled(claim, outcome) : outcome;
      await claim.markUnknown(effect === "write");
      if (!action.mustKnow || effect !== "write") return { ...outcome, isUnknown: true };
      // If it is found not to have happened, its error is a sure failure.
      return (await findOut()) ?? settled(claim, outcome);
    }
    if (next === "find_out") {
      // Even a task that nothing needs any more leaves its unknown effect on record.
      const found = await findOut();
      if (found) return found;
      this.#isUnknown = false;
    }
    scheduleRetry(context, action, this.#retries++);
    return awaitRetry(context, action, this.#task?.seat);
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
  await claim.markUnknown(false);
  return { ...answer, isUnknown: true };
}

/** Most calls have no ledger to look at. */
function hasLedger({ run }: RunContext, { call, once }: Action): boolean {
  return once !== undefined || run.effects.onceKeys.has(call) || run.sharesLedger;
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
