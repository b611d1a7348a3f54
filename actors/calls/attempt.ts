import { TroupeError } from "../../machines/error.ts";
import type { Deadline, Timed } from "../dispatch/deadlines.ts";
import type { Encoded } from "../journal/entries.ts";
import type { RunState } from "../journal/run-state.ts";
import { type RunContext, WAITING, type Waiting } from "../steps/run-context.ts";

export type Attempt =
  | { readonly type: "result"; readonly value: unknown }
  | { readonly type: "error"; readonly error: unknown; readonly isUndone?: true };

/**
 * The base of the context that a model is given. Getters in an object literal are made anew in V8's old
 * space, from where they keep all of a finished call alive until a full collection. This one is shared, and still an
 * own property, so that a context can be spread.
 */
export class LazySignal {
  static readonly #SIGNAL: PropertyDescriptor = {
    enumerable: true,
    get(this: LazySignal): AbortSignal {
      return this.#abortable.signal;
    },
  };

  declare readonly signal: AbortSignal;
  readonly #abortable: { readonly signal: AbortSignal };

  constructor(abortable: { readonly signal: AbortSignal }) {
    this.#abortable = abortable;
    Object.defineProperty(this, "signal", LazySignal.#SIGNAL);
  }
}

/** The attempt that a `reconcile` looks into. It may be another call's, in another run. */
export interface Subject {
  readonly run: RunState;
  readonly call: string;
  readonly args: Encoded;
  readonly idempotencyKey: string;
}

export interface TimeLimit {
  readonly name: string;
  readonly timeoutMs: number;
  /** By default it is a TOOL_TIMEOUT. */
  errorOnTimeout?(): TroupeError;
}

type TrialContext = Pick<RunContext, "onStop" | "clock" | "deadlines">;

/** One run of a user's function or model, within its time limit. */
export class Trial implements Timed {
  /** Keeps the children of a `reconcile` apart from those of the call that it looks into. */
  purpose = "";
  subject: Subject | undefined;
  /** An error after which all that the function did has been undone, if it throws that one. */
  undone: { readonly error: unknown } | undefined;
  dueAt = Number.POSITIVE_INFINITY;
  /** Called once the function has returned, thrown or paused, which may be long after the trial has ended. */
  onReturn: (() => void) | undefined;
  readonly #limit: TimeLimit;
  readonly #context: TrialContext;
  readonly #reject: (reason: Error) => void;
  readonly #forget: () => void;
  /** Made only if the work asks for its signal. */
  #controller: AbortController | undefined;
  #onEnd: (() => void)[] | undefined;
  #deadline: Deadline | undefined;
  #leftMs: number;
  #resolve: ((outcome: Attempt | Waiting) => void) | undefined;

  constructor(
    context: TrialContext,
    limit: TimeLimit,
    resolve: (outcome: Attempt | Waiting) => void,
    reject: (reason: Error) => void,
  ) {
    this.#context = context;
    this.#limit = limit;
    this.#leftMs = limit.timeoutMs;
    this.#resolve = resolve;
    this.#reject = reject;
    this.#forget = context.onStop(this.#stop.bind(this));
    const now = performance.now();
    context.clock.pause(now);
    this.startClock(now);
  }

  get name(): string {
    return this.#limit.name;
  }

  get timeoutMs(): number {
    return this.#limit.timeoutMs;
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  get isOver(): boolean {
    return this.#resolve === undefined;
  }

  onEnd(listener: () => void): void {
    this.#onEnd = [...(this.#onEnd ?? []), listener];
  }

  /** The first outcome counts. */
  end(outcome: Attempt | Waiting): void {
    if (!this.#resolve) return;
    this.#unwatch();
    this.#forget();
    this.#context.clock.resume();
    this.#resolve(outcome);
    this.#resolve = undefined;
    // A function that has paused never returns.
    if (outcome === WAITING) this.#noteReturn();
    if (this.#onEnd) for (const listener of this.#onEnd) listener();
  }

  run(work: (trial: Trial) => unknown): void {
    try {
      // Query builders give thenables, not promises.
      Promise.resolve(work(this)).then(
        (value) => this.#returned({ type: "result", value }),
        (error) => this.#returned({ type: "error", error }),
      );
    } catch (error) {
      this.#returned({ type: "error", error });
    }
  }

  #returned(outcome: Attempt): void {
    this.#noteReturn();
    const isUndone = outcome.type === "error" && this.undone !== undefined && this.undone.error === outcome.error;
    this.end(isUndone ? { ...outcome, isUndone } : outcome);
  }

  /** The function is left behind, since it may not listen. */
  abort(error: unknown, outcome: Attempt | Waiting = { type: "error", error }): void {
    this.end(outcome);
    this.#controller ??= new AbortController();
    this.#controller.abort(error);
  }

  timeOut(): void {
    const { name, timeoutMs } = this;
    this.abort(
      this.#limit.errorOnTimeout?.() ?? new TroupeError("TOOL_TIMEOUT", `"${name}" timed out after ${timeoutMs} ms.`),
    );
  }

  /** The time limit stands still while the function waits for other runs. */
  stopClock(): void {
    if (this.#deadline) this.#leftMs = this.dueAt - performance.now();
    this.#unwatch();
  }

  startClock(now?: number): void {
    if (this.isOver || this.#leftMs === Number.POSITIVE_INFINITY) return;
    this.dueAt = (now ?? performance.now()) + this.#leftMs;
    this.#deadline = this.#context.deadlines.watch(this, this.#leftMs);
  }

  #stop(reason: Error): void {
    this.#reject(reason);
    this.abort(reason);
  }

  #unwatch(): void {
    if (this.#deadline) this.#context.deadlines.forget(this.#deadline);
    this.#deadline = undefined;
  }

  #noteReturn(): void {
    this.onReturn?.();
    this.onReturn = undefined;
  }
}

/** Runs a user's function or model once, within the limit. Rejects only when the run is stopped. */
export function attempt(
  context: TrialContext,
  limit: TimeLimit,
  work: (trial: Trial) => unknown,
): Promise<Attempt | Waiting> {
  return new Promise((resolve, reject) => new Trial(context, limit, resolve, reject).run(work));
}
