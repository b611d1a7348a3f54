import { TroupeError } from "../../machines/error.ts";
import type { Encoded } from "../journal/entries.ts";
import type { RunState } from "../journal/run-state.ts";
import type { RunContext, Waiting } from "../steps/run-context.ts";

export type Attempt =
  { readonly type: "result"; readonly value: unknown } | { readonly type: "error"; readonly error: unknown };

/** An abort signal that is made only if the work asks for it. */
export class Abortable {
  #controller: AbortController | undefined;

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  abort(reason: unknown): void {
    this.#controller ??= new AbortController();
    this.#controller.abort(reason);
  }
}

/**
 * The base of the contexts that users' functions are given. Getters in an object literal are made anew in V8's old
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
  readonly #abortable: Pick<Abortable, "signal">;

  constructor(abortable: Pick<Abortable, "signal">) {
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

/** One run of a user's function, within its time limit. */
export class Trial extends Abortable {
  /** Keeps the children of a `reconcile` apart from those of the call that it looks into. */
  purpose = "";
  subject: Subject | undefined;
  readonly timeoutMs: number;
  readonly name: string;
  #onEnd: ((outcome: Attempt | Waiting) => void)[] | undefined;
  #timer: NodeJS.Timeout | undefined;
  #timerStartedAt = 0;
  #spentMs = 0;
  #resolve: ((outcome: Attempt | Waiting) => void) | undefined;
  readonly #context: RunContext;
  readonly #forget: () => void;

  constructor(
    context: RunContext,
    name: string,
    timeoutMs: number,
    resolve: (outcome: Attempt | Waiting) => void,
    reject: (reason: Error) => void,
  ) {
    super();
    this.#context = context;
    this.name = name;
    this.timeoutMs = timeoutMs;
    this.#resolve = resolve;
    this.#forget = context.onStop((reason) => {
      reject(reason);
      this.abort(reason);
    });
    context.clock.pause();
    this.startClock();
  }

  get isOver(): boolean {
    return this.#resolve === undefined;
  }

  onEnd(listener: (outcome: Attempt | Waiting) => void): void {
    this.#onEnd = [...(this.#onEnd ?? []), listener];
  }

  /** The first outcome counts. */
  end(outcome: Attempt | Waiting): void {
    if (!this.#resolve) return;
    clearTimeout(this.#timer);
    this.#forget();
    this.#context.clock.resume();
    this.#resolve(outcome);
    this.#resolve = undefined;
    if (this.#onEnd) for (const listener of this.#onEnd) listener(outcome);
  }

  /** The function is left behind, since it may not listen. */
  override abort(error: unknown, outcome: Attempt | Waiting = { type: "error", error }): void {
    this.end(outcome);
    super.abort(error);
  }

  /** The time limit stands still while the function waits for other runs. */
  stopClock(): void {
    clearTimeout(this.#timer);
    this.#spentMs += performance.now() - this.#timerStartedAt;
  }

  startClock(): void {
    if (this.isOver || this.timeoutMs === Number.POSITIVE_INFINITY) return;
    const timeOut = (): void =>
      this.abort(new TroupeError("TOOL_TIMEOUT", `"${this.name}" timed out after ${this.timeoutMs} ms.`));
    this.#timerStartedAt = performance.now();
    this.#timer = setTimeout(timeOut, Math.max(1, Math.ceil(this.timeoutMs - this.#spentMs)));
  }
}

/** Runs a user's function once, for at most `timeoutMs`. Rejects only when the run is stopped. */
export function attempt(
  context: RunContext,
  name: string,
  timeoutMs: number,
  work: (trial: Trial) => unknown,
): Promise<Attempt | Waiting> {
  return new Promise((resolve, reject) => {
    const trial = new Trial(context, name, timeoutMs, resolve, reject);
    try {
      Promise.resolve(work(trial)).then(
        (value) => trial.end({ type: "result", value }),
        (error) => trial.end({ type: "error", error }),
      );
    } catch (error) {
      trial.end({ type: "error", error });
    }
  });
}
