import { type Effect, onFailedAttempt } from "../../machines/call.ts";
import { messageOf } from "../../machines/error.ts";
import type { Encoded } from "../journal/entries.ts";
import type { RunContext } from "../run/run-context.ts";
import { WAITING, type Waiting } from "../run/waiting.ts";
import type { Seat } from "../scheduling/seat.ts";
import { unknownOutcomeId } from "../state/run-state.ts";
import { shownMessage } from "../state/withheld.ts";
import { type Attempt, attempt, type Trial } from "./attempt.ts";
import { leavesOutcomeOpen } from "./lost.ts";
import { awaitNested } from "./nested.ts";

/** What `reconcile` or a person says of a call whose outcome was not known. */
export type Finding = { readonly result: unknown } | { readonly error: string } | { readonly retry: true };

/** A call to a user's function that may touch the outside world. */
export interface Action {
  /** Where the call stands in the run. It is the same after a crash, so the idempotency key is made from it. */
  readonly call: string;
  readonly name: string;
  readonly effect: Effect;
  readonly args: Encoded;
  /** What events show in place of `args`. */
  readonly shown?: Encoded | undefined;
  readonly timeoutMs: number;
  readonly retries: number;
  /** What to show a person in place of `args`. It is made only if the outcome is unknown. */
  describe?(): Encoded;
  execute(trial: Trial): unknown;
  reconcile?: ((trial: Trial) => unknown) | undefined;
}

/** The graph's task that a call is for. */
interface Performer {
  /** Once it is, no further attempt is made. */
  readonly unwanted: boolean;
  readonly seat: Seat | undefined;
  attempt: Trial | undefined;
  /** Its first attempt is only waiting for its start to be stored. If the task ends meanwhile, it is never made. */
  mayWithdraw: boolean;
  readonly stage: { readonly final: boolean };
}

/** The wait before a call's first retry. It doubles each time, up to the cap. */
const RETRY_DELAY_MS = 100;
const MAX_RETRY_DELAY_MS = 10_000;

/**
 * Brings a call to an outcome without ever repeating a write blindly, whether it is new, was cut off by a crash, or
 * has been ruled on by a person. The caller journals the outcome as `call.finished`.
 */
export async function perform(context: RunContext, action: Action, task?: Performer): Promise<Attempt | Waiting> {
  const known = context.run.calls.get(action.call);
  if (known?.open) {
    if (context.run.hasChildren && (await awaitNested(context, action.call, task?.seat))) return WAITING;
    const wasWrite = known.open.effect === "write" || action.effect === "write";
    if (wasWrite || known.stage.name !== "running") {
      const outcome = await findOut(context, action, "The run was interrupted before the call gave a result.");
      if (outcome) return outcome;
    }
  }

  for (let retries = 0; ; retries++) {
    if (context.run.stopping || task?.unwanted) return WAITING;
    if (context.isLeaving) return context.leaveToNextOwner(action.call);
    const { call, name, effect, args, shown, timeoutMs } = action;
    context.add({ type: "call.started", call, tool: name, effect, args, shown, isTask: task && true });
    if (task) task.mayWithdraw = effect !== "read" && retries === 0 && !known;
    if (effect !== "read") await (effect === "write" ? context.commitUnderLease() : context.commit());
    if (task?.stage.final) return WAITING;
    if (task) task.mayWithdraw = false;

    const outcome = await attempt(context, name, timeoutMs, (trial) => {
      if (task) task.attempt = trial;
      return context.observed(call, () => tracked(context, action, trial));
    });
    if (outcome === WAITING) context.leaveBehind(call);
    if (outcome === WAITING || outcome.type === "result") return outcome;

    const failure = leavesOutcomeOpen(outcome.error) ? "lost" : "failed";
    const next = onFailedAttempt(effect, failure, retries, action.retries);
    if (next === "report") return outcome;
    if (next === "find_out") {
      const found = await findOut(context, action, messageOf(outcome.error));
      if (found) return found;
    }
    await context.sleep(Math.min(RETRY_DELAY_MS * 2 ** retries, MAX_RETRY_DELAY_MS));
  }
}

/** A runtime that has closed is not `gone` while one of its effects is still under way. */
function tracked({ host, run }: RunContext, action: Action, trial: Trial): unknown {
  if (action.effect === "read") return action.execute(trial);
  const { call, name, effect } = action;
  // Query builders give thenables, not promises.
  const result = Promise.resolve(
    host.probe ? host.probe({ runId: run.id, call, name, effect }, () => action.execute(trial)) : action.execute(trial),
  );
  const forget = (): boolean => host.effects.delete(result);
  host.effects.add(result);
  result.then(forget, forget);
  return result;
}

/** What became of the latest attempt, from `reconcile` or else from a person. Nothing means: run it again. */
async function findOut(context: RunContext, action: Action, reason: string): Promise<Attempt | Waiting | undefined> {
  const { call, name } = action;
  const { attempts = 0, open } = context.run.calls.get(call) ?? {};
  const id = unknownOutcomeId(call, attempts);
  const finding =
    (context.run.questions.has(id) ? undefined : await reconcile(context, action, open?.owner)) ??
    (context.ask(call, {
      id,
      kind: "outcome_unknown",
      tool: name,
      args: action.describe?.() ?? open?.args ?? action.args,
      reason,
    }) as Finding | Waiting);

  if (finding === WAITING) return WAITING;
  return "retry" in finding ? undefined : toAttempt(finding);
}

export function toAttempt(finding: Exclude<Finding, { retry: true }>): Attempt {
  return "error" in finding ? { type: "error", error: finding.error } : { type: "result", value: finding.result };
}

async function reconcile(context: RunContext, action: Action, owner: string | undefined): Promise<Finding | undefined> {
  if (!action.reconcile) return undefined;
  // Asked first: an attempt that ended only after `reconcile` had looked would be repeated. One that this process
  // gave up on is never over, because the other side may still be working on it.
  const over = owner !== undefined && (await context.isGone(owner));
  const outcome = await attempt(context, action.name, action.timeoutMs, (trial) => {
    trial.purpose = `:reconcile-${context.run.calls.get(action.call)?.attempts}`;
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
  return over && "retry" in value && value.retry === true ? { retry: true } : undefined;
}
