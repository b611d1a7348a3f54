import { setTimeout } from "node:timers/promises";
import { type Log, type RunContext, type RunState, WorkClock, type WorkEntry } from "../../actors/index.ts";

/** As much of a run's context as asking a model takes. */
export type AskContext = Pick<
  RunContext,
  | "run"
  | "settings"
  | "accounts"
  | "log"
  | "clock"
  | "deadlines"
  | "onActivity"
  | "add"
  | "idle"
  | "sleep"
  | "onStop"
  | "isStopped"
  | "isRedacted"
  | "throwIfStopped"
>;

/** Asks models for a run that has left its worker. Nothing is journaled: `add` hears what would have been. */
export class BackgroundContext implements AskContext {
  readonly run: RunState;
  readonly settings: RunContext["settings"];
  readonly accounts: RunContext["accounts"];
  readonly deadlines: RunContext["deadlines"];
  readonly log: Log;
  readonly isRedacted: boolean;
  readonly clock = new WorkClock();
  readonly onActivity = undefined;
  readonly add: (entry: WorkEntry) => void;
  readonly #signal: AbortSignal;

  constructor(context: RunContext, signal: AbortSignal, add: (entry: WorkEntry) => void) {
    this.run = context.run;
    this.isRedacted = context.isRedacted;
    this.settings = context.settings;
    this.accounts = () => context.accounts();
    this.deadlines = context.deadlines;
    this.log = context.log;
    this.add = add;
    this.#signal = signal;
  }

  get isStopped(): boolean {
    return this.#signal.aborted;
  }

  throwIfStopped(): void {
    this.#signal.throwIfAborted();
  }

  onStop(listener: (reason: Error) => void): () => void {
    this.throwIfStopped();
    const stop = (): void => listener(this.#signal.reason);
    this.#signal.addEventListener("abort", stop);
    return () => this.#signal.removeEventListener("abort", stop);
  }

  /** It has no worker to give back. */
  idle<Result>(wait: Promise<Result>): Promise<Result> {
    return wait;
  }

  sleep(ms: number): Promise<void> {
    return setTimeout(ms, undefined, { signal: this.#signal });
  }
}
