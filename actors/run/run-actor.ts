import type { AnyActorScope } from "xstate";
import { type ErrorCode, messageOf, TroupeError, toErrorInfo, toTroupeError } from "../../machines/error.ts";
import { type Outcome, onDequeue, onOutcome, retryDelayMs } from "../../machines/handlers.ts";
import { isSettled, type Transition } from "../../machines/run.ts";
import { type Address, type Behaviour, type Parent, startActor, stopActor } from "../dispatch/actor.ts";
import { MAX_TIMER_MS } from "../dispatch/keep-alive.ts";
import { breather } from "../dispatch/pace.ts";
import { Seat } from "../dispatch/seat.ts";
import type { Slot } from "../dispatch/worker.ts";
import { type Encoded, type Entry, stamp } from "../journal/entries.ts";
import { type Journal, type JournalOwner, SUPERSEDED } from "../journal/journal.ts";
import { takesTurns } from "../sessions/sessions.ts";
import type { Host } from "../steps/host.ts";
import { type Holder, RunContext } from "../steps/run-context.ts";
import { noteSpending } from "../steps/spending.ts";
import type { Program } from "../steps/step.ts";
import { type Progress, StepRunner } from "../steps/step-runner.ts";
import { Chart } from "./chart.ts";
import { beginEnding, finishEnding } from "./ending.ts";

type Message = { readonly type: "step"; readonly name: string } | { readonly type: "finish" };

export interface Arrival {
  /** A new root run, as opposed to one that goes on. */
  readonly isNew?: boolean;
  /** Another process may have taken this id, so nothing starts until the run is stored. */
  readonly mayExist?: boolean;
  /** Its last owner vanished in the middle of it, or could not store its work. */
  readonly orphaned?: boolean;
  /** A child takes its parent's place in the queue. */
  readonly place?: { readonly seniority: number; readonly deadline: number } | undefined;
}

/** A run that its session has yet to admit cannot expire, so it is looked at again after this long. */
const DEADLINE_RECHECK_MS = 20;

/** A failed write comes back through `broke`, so those who only start one have nothing to do about it. */
function ignore(): void {}

/**
 * Holds one run from its claim until it settles or changes hands: queues it, walks its steps, one message each, and
 * stores the outcome. Nothing of it is left once the run pauses.
 */
export class RunActor implements Behaviour<Message>, JournalOwner, Holder {
  readonly journal: Journal;
  readonly context: RunContext;
  /** Resolves when the run has left this actor: with nothing if it settled here, otherwise with the reason. */
  readonly left: Promise<Error | undefined>;
  /** How often the run had been recovered without progress when it came here. */
  readonly recoveries: number;
  readonly #program: Program;
  readonly #host: Host;
  readonly #arrival: Arrival;
  readonly #seat: Seat;
  readonly #unwatch: () => void;
  #resolveLeft: ((error: Error | undefined) => void) | undefined;
  #actor: Address<Message> | undefined;
  #chart: Chart | undefined;
  #runner: StepRunner | undefined;
  #timeLimit: NodeJS.Timeout | undefined;
  #isEnding = false;

  constructor(journal: Journal, program: Program, host: Host, arrival: Arrival) {
    const { id, created, recoveries } = journal.state;
    this.journal = journal;
    this.recoveries = recoveries;
    this.#program = program;
    this.#host = host;
    this.#arrival = arrival;
    this.#seat = new Seat(host.scheduler, {
      id,
      priority: created.priority ?? 0,
      deadline: arrival.place?.deadline ?? created.deadline ?? Number.POSITIVE_INFINITY,
      seniority: arrival.place?.seniority ?? host.scheduler.nextSeniority(),
      depth: created.parent?.path.length ?? 0,
      suspect: arrival.orphaned && recoveries > 0,
    });
    this.context = new RunContext(journal, host, this.#seat, this);
    this.left = new Promise((resolve) => {
      this.#resolveLeft = resolve;
    });
    journal.own(this);
    this.#unwatch = host.store.watch(id, () => this.refresh());
  }

  get address(): Parent {
    return this.#actor;
  }

  queue(): void {
    // A run that is taken over comes with what it has used elsewhere.
    noteSpending(this.journal.state, this.#host);
    this.#watchDeadline();
    if (takesTurns(this.journal.state.created)) this.#awaitTurn().catch(ignore);
    else this.#requestSeat();
  }

  /** Looks for what other processes have added. */
  refresh(): void {
    this.journal.refresh().catch(ignore);
  }

  /** Starts no more calls, and gives the run up once its writes under way have their outcomes. */
  handOverSoon(): void {
    this.context.isLeaving = true;
    if (!this.context.isWriting) void this.handOver();
  }

  /** Stops the work and gives the run up, for another runtime to take at once. */
  async handOver(): Promise<void> {
    this.#stopWork(new TroupeError("RUNTIME_CLOSED", "The runtime is closing, and has handed this run over."));
    await this.journal.decide(() => [{ type: "run.released" }]).catch(ignore);
  }

  receive(): void {
    const progress = this.#runner?.step();
    if (!(progress instanceof Promise)) return this.#proceed(progress);
    progress.then(
      (outcome) => {
        try {
          this.#proceed(outcome);
        } catch (error) {
          this.fault(error);
        }
      },
      (error) => this.fault(error),
    );
  }

  /** Work that was stopped unwinds by throwing, and needs no second ending. Anything else fails this run alone. */
  fault(cause: unknown): void {
    if (!this.context.isStopped) this.fail(toTroupeError(cause, "STEP_FAILED", "The run failed"));
  }

  stopping(scope: AnyActorScope): void {
    this.#chart?.stop(scope);
  }

  changed(): void {
    const { standing, stopping, error } = this.journal.state;
    if (standing.owner !== undefined) {
      if (!stopping) return this.context.announceNews();
      return stopping.gently && this.context.isWriting ? this.context.announceNews() : this.quiet();
    }
    if (!isSettled(standing.stage)) return this.#leave(SUPERSEDED);
    this.#chart?.settle(standing.stage);
    this.#stopWork(error && new TroupeError(error.code as ErrorCode, error.message));
    this.#leave(undefined);
  }

  /** Sees through the ending of a run that is stopping, or the handover of one that is leaving. */
  quiet(): void {
    const ending = this.journal.state.stopping?.ending;
    if (!ending && this.context.isLeaving) return void this.handOver();
    if (!ending || this.#isEnding) return;
    this.#isEnding = true;
    this.#stopWork(
      "error" in ending ? new TroupeError(ending.error.code as ErrorCode, ending.error.message) : undefined,
    );
    finishEnding(this.journal, this.#host).catch(ignore);
  }

  broke(error: Error): void {
    this.#leave(error);
  }

  /** A run that can no longer start in time gives up its place in the queue, and its caller need not wait on. */
  #watchDeadline(): void {
    const {
      created: { deadline },
      standing,
    } = this.journal.state;
    if (deadline === undefined || (standing.stage.name !== "PENDING" && standing.stage.name !== "READY")) return;
    const check = (): void => {
      const transition = onDequeue(this.journal.state.standing.stage, deadline, Date.now());
      if (transition?.type !== "run.expired") return this.#watchDeadline();
      this.#stopWork(new TroupeError("DEADLINE_PASSED", transition.error.message));
      this.#settle(transition);
    };
    this.#timeLimit = setTimeout(
      check,
      Math.min(Math.max(deadline + 1 - Date.now(), DEADLINE_RECHECK_MS), MAX_TIMER_MS),
    );
  }

  async #awaitTurn(): Promise<void> {
    const { scheduler, sessions } = this.#host;
    const count = this.#arrival.isNew ? 1 : 0;
    scheduler.heldBack += count;
    try {
      this.context.session = await sessions.awaitTurn(this.journal, this.context);
    } finally {
      scheduler.heldBack -= count;
    }
    if (!this.context.isStopped) this.#requestSeat();
  }

  #requestSeat(): void {
    this.#seat.request((slot) => this.#start(slot), this.#arrival.isNew);
  }

  #start(slot: Slot): void {
    const { state } = this.journal;
    const { mayExist, orphaned } = this.#arrival;
    clearTimeout(this.#timeLimit);
    this.context.clock.resume();
    this.#actor = startActor(this, { id: `${state.created.agent} ${state.id}`, parent: slot.worker });
    if (this.#host.inspected) this.#chart = new Chart(state.standing.stage, this.#actor, this.context);

    const transition = onDequeue(state.standing.stage, state.created.deadline, Date.now());
    if (transition?.type === "run.expired") return this.#settle(transition);
    if (transition) {
      this.journal.add(stamp(transition));
      this.#chart?.show(transition.type);
    }
    if (orphaned && state.recoveries >= this.#host.settings.maxRecoveries)
      return this.fail(crashLoop(state.recoveries));
    if (!this.#startTimeLimit()) return;

    // The count must be on disk before the work that may kill the process begins.
    if (orphaned) this.journal.add({ type: "run.recovered", at: Date.now() });
    if (orphaned || mayExist) this.journal.commit().then(() => this.#walk(), ignore);
    else this.#walk();
  }

  /** Says whether there is time left. Only time spent RUNNING counts. */
  #startTimeLimit(): boolean {
    const { state } = this.journal;
    const { timeoutMs, partialOnTimeout } = state.created;
    if (timeoutMs === undefined) return true;
    const timeOut = (): void => {
      const error = new TroupeError("RUN_TIMEOUT", `The run went past its timeoutMs of ${timeoutMs}.`);
      this.fail(error, partialOnTimeout ? this.#host.codec.encode(this.context.text, "The text so far") : undefined);
    };
    const leftMs = timeoutMs - state.runningMs(Date.now());
    if (leftMs > 0) this.#timeLimit = setTimeout(timeOut, leftMs);
    else timeOut();
    return leftMs > 0;
  }

  #walk(): void {
    const pause = breather();
    if (pause) void pause.then(() => this.#beginWalk());
    else this.#beginWalk();
  }

  #beginWalk(): void {
    if (this.context.isStopped) return;
    if (this.journal.state.stopping) return this.quiet();
    const delayMs = this.journal.state.retryAt - Date.now();
    if (delayMs > 0) return void this.context.idle(this.context.sleep(delayMs)).then(() => this.#walk(), ignore);
    try {
      this.#runner = new StepRunner(this.#program, this.journal, this.context);
      this.#proceed(undefined);
    } catch (error) {
      this.fault(error);
    }
  }

  #proceed(progress: Progress): void {
    const runner = this.#runner;
    if (!runner) return;
    if (!progress)
      return this.#actor?.send(runner.next ? { type: "step", name: runner.next.name } : { type: "finish" });

    this.#runner = undefined;
    if (progress.type === "failed") return this.#retryOrFail(progress);
    // News that came during the walk, or comes before its outcome is stored, sends the run round again instead.
    this.journal
      .decide(() => (runner.isOutOfDate(progress) ? [] : this.#entriesFor(onOutcome(progress))))
      .then(() => this.#walk(), ignore);
  }

  #retryOrFail({ error, output }: Extract<Outcome<Encoded>, { type: "failed" }>): void {
    const { retries, created } = this.journal.state;
    const delayMs = retryDelayMs(error, retries, {
      ...this.#program.retry,
      retries: created.retries ?? this.#program.retry.retries,
    });
    if (delayMs === undefined) return this.fail(new TroupeError(error.code as ErrorCode, error.message), output);
    this.context.resetText();
    this.journal.add({ type: "run.retried", error, retryAt: Date.now() + delayMs });
    this.journal.commit().then(() => this.#walk(), ignore);
  }

  fail(error: TroupeError, output?: Encoded): void {
    this.#stopWork(error);
    this.#settle(onOutcome({ type: "failed", error: toErrorInfo(error), output }));
  }

  #settle(transition: Transition<Encoded>): void {
    this.journal.decide(() => this.#entriesFor(transition)).then(() => this.quiet(), ignore);
  }

  #entriesFor(transition: Transition<Encoded>): Entry[] {
    const { state } = this.journal;
    const entry = stamp(transition, this.context.clock.ownMs());
    if (state.stopping) return [];
    return transition.type === "run.paused" ? [entry] : beginEnding(state, entry);
  }

  #stopWork(reason: Error | undefined): void {
    this.#runner = undefined;
    clearTimeout(this.#timeLimit);
    this.context.stop(reason);
    if (this.journal.state.created.parent) this.#seat.passOn();
    else this.#seat.leave();
  }

  #leave(error: Error | undefined): void {
    const resolve = this.#resolveLeft;
    if (!resolve) return;
    this.#resolveLeft = undefined;
    this.#stopWork(error);
    this.#unwatch();
    if (this.#actor) stopActor(this.#actor);
    if (error && error !== SUPERSEDED) {
      this.#host.log.error({ runId: this.journal.state.id, error: messageOf(error) }, "run stopped");
    }
    this.#host.forget(this.journal, error);
    resolve(error);
  }
}

function crashLoop(recoveries: number): TroupeError {
  return new TroupeError(
    "CRASH_LOOP",
    `This run was cut off ${recoveries + 1} times in a row, with no progress in between. One of its tools or steps ` +
      "kills its process or blocks it for far longer than leaseMs, or the store cannot take what it gives.",
  );
}
