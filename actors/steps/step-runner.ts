import { toErrorInfo, toTroupeError } from "../../machines/error.ts";
import type { Outcome } from "../../machines/handlers.ts";
import type { Encoded, StepStatus } from "../journal/entries.ts";
import type { Journal } from "../journal/journal.ts";
import { marksOf } from "../journal/receipts.ts";
import { elapsedMs, type RunContext, WAITING } from "./run-context.ts";
import type { Additions, BaseState, Program, Step, StepResult } from "./step.ts";

interface WalkOwner {
  send(message: { readonly type: "step.finished"; readonly name: string }): void;
  /** A step's outcome could not be journaled, as when the run has been stopped. */
  fault(error: unknown): void;
}

/**
 * One walk through a program's steps, from the top. A first start, a resume and a recovery all walk the same way:
 * what the journal holds is reused, and steps that have a receipt leave no second one.
 */
export class StepRunner {
  readonly #program: Program;
  readonly #wakeUpsSeen: number;
  readonly #journal: Journal;
  readonly #context: RunContext;
  readonly #owner: WalkOwner;
  #state: BaseState;
  #index = 0;
  #skipping = false;
  /** Once a step has paused or failed. */
  #outcome: Outcome<Encoded> | undefined;

  constructor(program: Program, journal: Journal, context: RunContext, owner: WalkOwner) {
    this.#owner = owner;
    this.#program = program;
    this.#wakeUpsSeen = journal.state.wakeUps;
    this.#journal = journal;
    this.#context = context;
    this.#state = program.begin(journal.state);
  }

  /** Whether an answer or a steering message has come that the walk's outcome does not take into account. */
  isOutOfDate({ type }: Outcome<Encoded>): boolean {
    const { wakeUps, steers } = this.#journal.state;
    return type === "waiting"
      ? wakeUps !== this.#wakeUpsSeen
      : (this.#state.steersRead ?? steers.length) < steers.length;
  }

  /** Passes over the steps that have nothing to do. Gives the name of the next one, or else the walk's outcome. */
  advance(): string | Outcome<Encoded> {
    this.#context.throwIfStopped();
    for (
      let step = this.#program.steps[this.#index];
      step && !this.#outcome;
      step = this.#program.steps[++this.#index]
    ) {
      try {
        if ((!this.#skipping || step.always) && step.applies?.(this.#state) !== false) return step.name;
        if (!this.#journal.state.receiptOf(step.name)) this.#journal.add(marksOf(step.name).skipped);
      } catch (error) {
        this.#fail(step, error, undefined);
      }
    }
    if (this.#outcome) return this.#outcome;
    const output = this.#program.finish ? this.#program.finish(this.#state, this.#context) : this.#state.output;
    return { type: "done", output: this.#context.codec.encode(output, "The run's output") };
  }

  /** Runs that step, and tells the owner when it has finished. */
  runStep(): void {
    this.#context.throwIfStopped();
    const step = this.#program.steps[this.#index++] as Step<BaseState>;
    const { state } = this.#journal;
    let startedAt: number | undefined;
    try {
      const stored = step.derived ? undefined : (state.records.get(this.#recordKey(step)) as Encoded | undefined);
      if (stored !== undefined) {
        this.#merge(this.#context.codec.decode(stored) as Additions<BaseState>);
        return this.#owner.send({ type: "step.finished", name: step.name });
      }
      if (state.receiptOf(step.name)?.status !== "SUCCEEDED") {
        this.#journal.add(marksOf(step.name).started);
        startedAt = performance.now();
      }
      const result = this.#context.observed(undefined, () => step.run(this.#state, this.#context));
      if (!(result instanceof Promise)) return this.#returned(step, result, startedAt);
      result.then(
        (value) => this.#returned(step, value, startedAt),
        (error) => this.#threw(step, error, startedAt),
      );
    } catch (error) {
      this.#threw(step, error, startedAt);
    }
  }

  #returned(step: Step<BaseState>, result: StepResult<BaseState>, startedAt: number | undefined): void {
    try {
      this.#finish(step, result, startedAt);
    } catch (error) {
      return this.#threw(step, error, startedAt);
    }
    this.#owner.send({ type: "step.finished", name: step.name });
  }

  #threw(step: Step<BaseState>, cause: unknown, startedAt: number | undefined): void {
    try {
      this.#fail(step, cause, startedAt);
    } catch (error) {
      return this.#owner.fault(error);
    }
    this.#owner.send({ type: "step.finished", name: step.name });
  }

  #finish(step: Step<BaseState>, result: StepResult<BaseState>, startedAt: number | undefined): void {
    this.#context.throwIfStopped();
    if (result === WAITING) {
      this.#leaveReceipt(step, "PAUSED", startedAt);
      this.#outcome = { type: "waiting", expiresAt: this.#journal.state.firstToExpire()?.expiresAt };
      return;
    }
    if (result?.error) {
      const { output } = result;
      const error = this.#context.shownError(result.error);
      this.#leaveReceipt(step, "FAILED", startedAt, error.message);
      const kept = output === undefined ? undefined : this.#context.codec.encode(output, "The run's output");
      this.#outcome = { type: "failed", error: toErrorInfo(error), output: kept };
      return;
    }
    if (!step.derived) {
      const value = this.#context.codec.encode(result, `The result of step "${step.name}"`);
      this.#journal.add({ type: "recorded", key: this.#recordKey(step), value });
    }
    if (startedAt !== undefined) this.#leaveReceipt(step, "SUCCEEDED", startedAt, result?.note);
    return this.#merge(result);
  }

  #fail(step: Step<BaseState>, cause: unknown, startedAt: number | undefined): void {
    this.#context.throwIfStopped();
    const error = toTroupeError(cause, "STEP_FAILED", `Step "${step.name}" failed`);
    const { run, log } = this.#context;
    const stack = this.#context.isRedacted ? undefined : (cause as Error)?.stack;
    log.debug({ runId: run.id, step: step.name, stack }, "step threw");
    return this.#finish(step, { error }, startedAt);
  }

  #merge(additions: Additions<BaseState> | undefined): void {
    if (!additions) return;
    if (additions.skipRest) this.#skipping = true;
    this.#state = { ...this.#state, ...additions };
  }

  #leaveReceipt(step: Step<BaseState>, status: StepStatus, startedAt: number | undefined, note?: string): void {
    const ms = startedAt === undefined ? 0 : elapsedMs(startedAt);
    const entry = { type: "step.finished", step: step.name, status, ms } as const;
    this.#journal.add(note === undefined ? entry : { ...entry, note });
  }

  /** What a step made of one answer does not hold for the next, which steering or a retry may bring. */
  #recordKey({ name }: Step<BaseState>): string {
    const { steersRead } = this.#state;
    return steersRead === undefined ? `step:${name}` : `step:${name}@${steersRead + this.#journal.state.discards}`;
  }
}
