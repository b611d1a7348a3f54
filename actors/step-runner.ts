import { toErrorInfo, toTroupeError } from "../machines/error.ts";
import type { Outcome } from "../machines/handlers.ts";
import type { Encoded, StepStatus } from "./entries.ts";
import type { Journal } from "./journal.ts";
import { elapsedMs, type RunContext } from "./run-context.ts";
import type { Additions, BaseState, Program, Step, StepResult } from "./step.ts";
import { WAITING } from "./waiting.ts";

/** Nothing, for "on to the next step", or the end of the walk. */
export type Progress = Outcome<Encoded> | undefined;

/**
 * One walk through a program's steps, from the top. A first start, a resume and a recovery all walk the same way:
 * what the journal holds is reused, and steps that have a receipt leave no second one.
 */
export class StepRunner {
  readonly #steps: readonly Step<BaseState>[];
  readonly #journal: Journal;
  readonly #context: RunContext;
  #state: BaseState;
  #index = 0;
  #skipping = false;

  constructor(program: Program, journal: Journal, context: RunContext) {
    this.#steps = program.steps;
    this.#journal = journal;
    this.#context = context;
    this.#state = program.begin(journal.state);
  }

  get next(): Step<BaseState> | undefined {
    return this.#steps[this.#index];
  }

  /** Runs the next step. Only a run that has been stopped makes this throw. */
  step(): Progress | Promise<Progress> {
    this.#context.throwIfStopped();
    const step = this.#steps[this.#index++];
    if (!step) return { type: "done", output: this.#context.codec.encode(this.#state.output, "The run's output") };

    const { receipts, records } = this.#journal.state;
    const receipt = receipts.get(step.name);
    let startedAt: number | undefined;
    try {
      if ((this.#skipping && !step.always) || step.applies?.(this.#state) === false) {
        if (!receipt) this.#journal.add({ type: "step.skipped", step: step.name });
        return undefined;
      }
      if (!step.derived && records.has(recordKey(step))) {
        return this.#merge(this.#context.codec.decode(records.get(recordKey(step)) as Encoded) as Additions<BaseState>);
      }
      if (receipt?.status !== "SUCCEEDED") {
        this.#journal.add({ type: "step.started", step: step.name });
        startedAt = performance.now();
      }
      const result = step.run(this.#state, this.#context);
      if (!(result instanceof Promise)) return this.#finish(step, result, startedAt);
      return result.then((value) => this.#finish(step, value, startedAt)).catch((e) => this.#fail(step, e, startedAt));
    } catch (error) {
      return this.#fail(step, error, startedAt);
    }
  }

  #finish(step: Step<BaseState>, result: StepResult<BaseState>, startedAt: number | undefined): Progress {
    this.#context.throwIfStopped();
    if (result === WAITING) {
      this.#leaveReceipt(step, "PAUSED", startedAt);
      return { type: "waiting" };
    }
    if (result?.error) {
      const { error, output } = result;
      this.#leaveReceipt(step, "FAILED", startedAt, error.message);
      const kept = output === undefined ? undefined : this.#context.codec.encode(output, "The run's output");
      return { type: "failed", error: toErrorInfo(error), output: kept };
    }
    if (!step.derived) {
      const value = this.#context.codec.encode(result, `The result of step "${step.name}"`);
      this.#journal.add({ type: "recorded", key: recordKey(step), value });
    }
    if (startedAt !== undefined) this.#leaveReceipt(step, "SUCCEEDED", startedAt, result?.note);
    return this.#merge(result);
  }

  #fail(step: Step<BaseState>, cause: unknown, startedAt: number | undefined): Progress {
    this.#context.throwIfStopped();
    const error = toTroupeError(cause, "STEP_FAILED", `Step "${step.name}" failed`);
    this.#context.log.debug(
      { runId: this.#context.run.id, step: step.name, stack: (cause as Error)?.stack },
      "step threw",
    );
    return this.#finish(step, { error }, startedAt);
  }

  #merge(additions: Additions<BaseState> | undefined): undefined {
    if (!additions) return;
    if (additions.skipRest) this.#skipping = true;
    this.#state = { ...this.#state, ...additions };
  }

  #leaveReceipt(step: Step<BaseState>, status: StepStatus, startedAt: number | undefined, note?: string): void {
    const ms = startedAt === undefined ? 0 : elapsedMs(startedAt);
    this.#journal.add({ type: "step.finished", step: step.name, status, ms, note });
  }
}

function recordKey(step: Step<BaseState>): string {
  return `step:${step.name}`;
}
