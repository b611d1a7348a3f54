import {
  type ErrorInfo,
  errorFrom,
  isTroupeError,
  messageOf,
  toErrorInfo,
  toTroupeError,
} from "../../machines/error.ts";
import { spawnRun } from "../children/children.ts";
import { Underway, yieldIfOverdue } from "../dispatch/pace.ts";
import { fingerprintOf } from "../effects/fingerprint.ts";
import { idempotencyKeyOf } from "../effects/unknown.ts";
import type { Codec, TaskEntry } from "../journal/entries.ts";
import type { RunState } from "../journal/run-state.ts";
import { stepIdOf, WORKFLOW_CALL } from "../journal/task-view.ts";
import { elapsedMs, type RunContext, WAITING, type Waiting } from "../steps/run-context.ts";
import type { Action, CallOutcome } from "./action.ts";
import { type Attempt, attempt, type Trial } from "./attempt.ts";
import { Coroutine, type Ended } from "./coroutine.ts";
import { type NestedChild, type NestedRequest, nestedChild, spawnKey } from "./nested.ts";
import { perform } from "./perform.ts";
import { Rehearsal } from "./rehearsal.ts";

type TaskEnd = Omit<Extract<TaskEntry, { type: "task.finished" }>, "type" | "task" | "ms">;

/** What a step or a child comes to. A child that has not succeeded is still a result, but one that a fork tries again. */
type StepOutcome = CallOutcome & { readonly failure?: ErrorInfo | undefined };

type TaskWork = () => Promise<StepOutcome | Waiting>;
type TaskKind = "read" | "effect" | "child";

/** A workflow's function, given its context. */
type WorkflowBody = (walk: WorkflowWalk, trial: Trial) => unknown;

/** How long a rehearsal waits for a function that awaits something of its own. */
const REHEARSAL_WAIT_MS = 5000;

/** The paused functions of runs that pause often. Each lasts as long as its run's state stays in memory. */
const kept = new WeakMap<RunState, WorkflowWalk>();

/** One walk through a workflow's function. Its steps, children and spawned runs are tasks of the run, found by name. */
export class WorkflowWalk {
  readonly coroutine: Coroutine;
  /** The one whose signal the function holds. */
  readonly #firstTrial: Trial;
  readonly #effects = new Underway();
  #hasReturned = false;

  private constructor(context: RunContext, trial: Trial) {
    this.coroutine = new Coroutine(context, WORKFLOW_CALL, trial, true);
    this.#firstTrial = trial;
  }

  get #context(): RunContext {
    return this.coroutine.context;
  }

  /**
   * Runs the function from the top, or with `mayKeep` goes on with one that is still in memory, which comes to the
   * same. When it returns, the effects that it has under way are seen through.
   */
  static async run(context: RunContext, body: WorkflowBody, mayKeep: boolean): Promise<Attempt | Waiting> {
    const { run } = context;
    let walk = kept.get(run);
    kept.delete(run);
    const outcome = await attempt(
      context,
      { name: run.created.agent, timeoutMs: Number.POSITIVE_INFINITY },
      (trial) => {
        if (walk?.coroutine.canResume && !walk.#hasReturned) walk.#resume(context, trial);
        else {
          walk = new WorkflowWalk(context, trial);
          walk.#begin(body);
        }
        // The function ends whichever trial it is in by then.
        return new Promise(() => {});
      },
    );
    if (!walk) return outcome;
    await walk.#effects.ended();
    if (outcome === WAITING && mayKeep && run.pausesOften) kept.set(run, walk);
    return outcome;
  }

  #begin(body: WorkflowBody): void {
    const end = (outcome: Attempt): void => {
      this.#hasReturned = true;
      this.coroutine.trial.end(outcome);
    };
    Promise.resolve(body(this, this.#firstTrial)).then(
      (value) => end({ type: "result", value }),
      (error) => end({ type: "error", error }),
    );
  }

  #resume(context: RunContext, trial: Trial): void {
    this.coroutine.resume(context, trial);
    trial.onEnd(() => context.isStopped && this.#firstTrial.abort(context.stopReason));
  }

  /** Runs the function as far as stored results take it. */
  static async rehearse(run: RunState, codec: Codec, body: WorkflowBody): Promise<Rehearsal> {
    const context = new Rehearsal(run, codec);
    const outcome = await attempt(context, { name: run.created.agent, timeoutMs: REHEARSAL_WAIT_MS }, (trial) =>
      body(new WorkflowWalk(context, trial), trial),
    );
    if (outcome !== WAITING && outcome.type !== "result") context.isCutShort = true;
    return context;
  }

  /** The action is made only if the step has no stored outcome. */
  step(name: string, actionFor: (call: string) => Action): Promise<unknown> {
    return this.#perform(stepIdOf(this.coroutine.reserve(name)), actionFor);
  }

  child(request: NestedRequest): Promise<unknown> {
    const child = nestedChild(this.coroutine, request);
    if (!this.#context.run.tasks.ended.has(child.key)) this.#context.checkAgent(request.agent);
    return this.#task(child.key, () => outcomeOf(this.#context, child), "child");
  }

  /** It is an idempotent step, so that a fork knows that it has happened. */
  spawn(request: NestedRequest): Promise<unknown> {
    const context = this.#context;
    return this.#perform(spawnKey(this.coroutine, request.key), (call) => {
      context.checkAgent(request.agent);
      return {
        call,
        name: request.key ?? request.agent,
        effect: "idempotent",
        args: context.codec.encode(request.input, "The input"),
        isTask: true,
        // No other call is a repeat of it.
        prints: [`${context.run.created.agent} ${call} ${fingerprintOf(request.input)}`],
        timeoutMs: Number.POSITIVE_INFINITY,
        execute: () => spawnRun(context, idempotencyKeyOf(context.run, call), request),
      };
    });
  }

  #perform(id: string, actionFor: (call: string) => Action): Promise<unknown> {
    const { trial } = this.coroutine;
    const action = this.#context.run.tasks.ended.has(id) ? undefined : actionFor(id);
    const work = (): Promise<CallOutcome | Waiting> =>
      perform(this.#context, action as Action, new StepPerformer(trial));
    return this.#task(id, work, action?.effect === "read" ? "read" : "effect");
  }

  #task(id: string, work: TaskWork, kind: TaskKind): Promise<unknown> {
    const context = this.#context;
    return this.coroutine.start({ advance: () => this.#advance(context, id, work, kind) });
  }

  #advance(context: RunContext, id: string, work: TaskWork, kind: TaskKind): Ended | Promise<Ended | Waiting> {
    if (context.run.tasks.ended.has(id)) return this.#stored(id, kind === "child");
    if (context instanceof Rehearsal) context.isCutShort = true;
    if (context.run.stopping || context instanceof Rehearsal) return Promise.resolve(WAITING);
    const endEffect = kind === "effect" ? this.#effects.begin() : undefined;
    const finish = (): Promise<Ended | Waiting> => this.#finish(context, id, work, kind === "child", endEffect);
    // Thousands of steps may be asked for at once.
    return yieldIfOverdue()?.then(finish) ?? finish();
  }

  async #finish(
    context: RunContext,
    id: string,
    work: TaskWork,
    isChild: boolean,
    onEnd: (() => void) | undefined,
  ): Promise<Ended | Waiting> {
    try {
      if (!context.run.tasks.hasStarted(id)) context.add({ type: "task.started", task: id });
      const startedAt = performance.now();
      const outcome = await work();
      if (outcome === WAITING) return WAITING;
      const ms = elapsedMs(startedAt);
      const { status, value, error, isUnknown } = this.#toStored(id, outcome);
      context.add({ type: "task.finished", task: id, ms, status, value, error, isUnknown });
      return this.#stored(id, isChild);
    } finally {
      onEnd?.();
    }
  }

  /** An effect that has happened must not look to a `catch` like one that failed, so such a result fails the run. */
  #toStored(id: string, outcome: StepOutcome): TaskEnd {
    const context = this.#context;
    if (outcome.type === "error") {
      const { error: thrown, isUnknown } = outcome;
      const error: ErrorInfo = isTroupeError(thrown)
        ? toErrorInfo(thrown)
        : { code: "TASK_FAILED", message: messageOf(thrown) };
      const value = isTroupeError(thrown) ? undefined : context.codec.encode(plainFieldsOf(thrown), "The error");
      return { status: "failed", error, value, isUnknown };
    }
    try {
      const what = `Step "${id.includes("%") ? decodeURIComponent(id) : id}" has run, but its result`;
      const value = context.codec.encode(outcome.value, what);
      return outcome.failure ? { status: "failed", error: outcome.failure, value } : { status: "succeeded", value };
    } catch (cause) {
      if (!isTroupeError(cause)) throw cause;
      context.add({
        type: "task.finished",
        task: id,
        ms: 0,
        status: "failed",
        error: toErrorInfo(cause),
        hasRun: true,
      });
      throw context.fail(cause);
    }
  }

  /** The first time too, so that the code takes the same branch after a pause. */
  #stored(id: string, isChild: boolean): Ended {
    const context = this.#context;
    const { ended, order } = context.run.tasks;
    const outcome = (): Attempt => {
      const { error, value, hasRun } = ended.get(id) ?? {};
      if (error && hasRun) throw errorFrom(error);
      const given = context.codec.decode(value);
      if (!error || (isChild && given)) return { type: "result", value: given };
      return { type: "error", error: given ? Object.assign(new Error(error.message), given) : errorFrom(error) };
    };
    return { order: order.get(id) ?? 0, outcome };
  }
}

/** An error is an outcome too, and is stored: a function that has caught it must take the same turn after a pause. */
async function outcomeOf(context: RunContext, { key, join }: NestedChild): Promise<StepOutcome | Waiting> {
  try {
    const run = await join();
    if (run === WAITING) return WAITING;
    // It may have been cancelled along with this run, from another process. An append finds that out.
    if (run.status === "CANCELLED") await context.commit();
    return { type: "result", value: run, failure: run.error };
  } catch (error) {
    context.throwIfStopped();
    if (context.isLeaving) return context.leaveToNextOwner(key);
    return { type: "error", error: toTroupeError(error, "TASK_FAILED", "The child run could not be made") };
  }
}

const NOT_FINAL = { final: false };

/** Once the function has returned, its steps that have had an attempt make no further one. */
class StepPerformer {
  readonly seat = undefined;
  readonly stage = NOT_FINAL;
  attempt: Trial | undefined;
  mayWithdraw = false;
  readonly #walk: Trial;

  constructor(walk: Trial) {
    this.#walk = walk;
  }

  get unwanted(): boolean {
    return this.#walk.isOver && this.attempt !== undefined;
  }
}

/** What code can tell errors apart by: the name, and fields such as `code` and `status`. */
function plainFieldsOf(error: unknown): object {
  if (typeof error !== "object" || error === null) return {};
  const fields = Object.entries({ name: (error as Error).name, ...error });
  const isPlain = (value: unknown): boolean => ["string", "number", "boolean"].includes(typeof value);
  return Object.fromEntries(fields.filter(([field, value]) => field !== "stack" && isPlain(value)));
}
