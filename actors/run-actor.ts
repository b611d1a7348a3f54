import { type AnyActorRef, type AnyActorScope, createActor } from "xstate";
import { type ErrorCode, messageOf, TroupeError, toErrorInfo, toTroupeError } from "../machines/error.ts";
import { type Outcome, onDequeue, onOutcome } from "../machines/handlers.ts";
import { isSettled, runMachine, type Transition } from "../machines/run.ts";
import { type Address, type Behaviour, startActor, stopActor } from "./actor.ts";
import { type Encoded, stamp } from "./entries.ts";
import type { Host } from "./host.ts";
import { type Journal, type JournalOwner, SUPERSEDED } from "./journal.ts";
import { RunContext } from "./run-context.ts";
import type { Ticket } from "./scheduler.ts";
import type { Program } from "./step.ts";
import { type Progress, StepRunner } from "./step-runner.ts";
import type { Slot } from "./worker.ts";

type Message = { readonly type: "step"; readonly name: string } | { readonly type: "finish" };

export interface Arrival {
  /** A new root run, as opposed to one that goes on. */
  readonly isNew?: boolean;
  /** Another process may have taken this id, so nothing starts until the run is stored. */
  readonly mayExist?: boolean;
  /** Its last owner vanished in the middle of it. */
  readonly orphaned?: boolean;
  /** Its caller means to read its text as it is written. */
  readonly watched?: boolean;
}

/**
 * Holds one run from its claim until it settles or changes hands: queues it, walks its steps, one message each, and
 * stores the outcome. Nothing of it is left once the run pauses.
 */
export class RunActor implements Behaviour<Message>, JournalOwner {
  readonly journal: Journal;
  readonly context: RunContext;
  /** Resolves when the run has left this actor: with nothing if it settled here, otherwise with the reason. */
  readonly left: Promise<Error | undefined>;
  readonly #program: Program;
  readonly #host: Host;
  readonly #onLeft: (error: Error | undefined) => void;
  readonly #unwatch: () => void;
  #ticket: Ticket | undefined;
  #slot: Slot | undefined;
  #actor: Address<Message> | undefined;
  #chart: AnyActorRef | undefined;
  #runner: StepRunner | undefined;
  /** How much news there was when the present walk began. */
  #newsSeen = 0;
  #gone = false;

  constructor(journal: Journal, program: Program, host: Host, onLeft: (error: Error | undefined) => void) {
    this.journal = journal;
    this.context = new RunContext(journal, host);
    this.#program = program;
    this.#host = host;
    let resolve: (error: Error | undefined) => void;
    this.left = new Promise((settle) => {
      resolve = settle;
    });
    this.#onLeft = (error) => {
      onLeft(error);
      resolve(error);
    };
    journal.own(this);
    this.#unwatch = host.store.watch(journal.state.id, () => this.refresh());
  }

  queue(arrival: Arrival): void {
    const { id, created, recoveries } = this.journal.state;
    this.context.watched = arrival.watched ?? false;
    this.#ticket = this.#host.scheduler.enqueue({
      id,
      priority: created.priority ?? 0,
      deadline: created.deadline ?? Number.POSITIVE_INFINITY,
      isNew: arrival.isNew,
      suspect: arrival.orphaned && recoveries > 0,
      start: (slot) => this.#start(slot, arrival),
    });
  }

  /** Looks for what other processes have added. A failure comes back through `broke`. */
  refresh(): void {
    this.journal.refresh().catch(() => {});
  }

  /** Stops the work and gives the run up, for another runtime to take at once. */
  async handOver(): Promise<void> {
    this.#stopWork(new TroupeError("RUNTIME_CLOSED", "The runtime is closing, and has handed this run over."));
    await this.journal.decide(() => [{ type: "run.released" }]).catch(() => {});
  }

  receive(): void {
    const progress = this.#runner?.step();
    if (!(progress instanceof Promise)) return this.#proceed(progress);
    progress.then((outcome) => this.#proceed(outcome)).catch((error) => this.fault(error));
  }

  /** Work that was stopped unwinds by throwing, and needs no second ending. Anything else fails this run alone. */
  fault(cause: unknown): void {
    if (!this.#runner) return;
    this.#fail("STEP_FAILED", cause);
  }

  stopping(scope: AnyActorScope): void {
    if (this.#chart) scope.stopChild(this.#chart);
  }

  changed(): void {
    const { standing, error } = this.journal.state;
    if (standing.owner !== undefined) return this.context.announceNews();
    if (!isSettled(standing.stage)) return this.#leave(SUPERSEDED);
    this.#chart?.send({ type: ENDINGS[standing.stage.name] ?? "run.paused" });
    this.#stopWork(error && new TroupeError(error.code as ErrorCode, error.message));
    this.#leave(undefined);
  }

  broke(error: Error): void {
    this.#leave(error);
  }

  #start(slot: Slot, { mayExist, orphaned }: Arrival): void {
    const { id, created, standing, recoveries } = this.journal.state;
    this.#slot = slot;
    this.#actor = startActor(this, { id, parent: slot.worker });
    if (this.#host.inspected) this.#showChart();

    const transition = onDequeue(standing.stage, created.deadline, Date.now());
    if (transition?.type === "run.expired") return this.#settle(transition);
    if (transition) this.journal.add(stamp(transition));
    if (transition) this.#chart?.send({ type: transition.type });

    if (orphaned && recoveries >= this.#host.maxRecoveries) {
      const message =
        `The process died ${recoveries + 1} times in a row while working on this run, with no progress in between. ` +
        "One of its tools or steps probably kills it.";
      return this.#fail("CRASH_LOOP", new TroupeError("CRASH_LOOP", message));
    }
    // The count must be on disk before the work that may kill the process begins.
    if (orphaned) this.journal.add({ type: "run.recovered" });
    if (!orphaned && !mayExist) return this.#walk();
    this.journal.commit().then(
      () => this.#walk(),
      () => {},
    );
  }

  #walk(): void {
    if (!this.#slot) return;
    this.#newsSeen = this.journal.state.news;
    try {
      this.#runner = new StepRunner(this.#program, this.journal, this.context);
    } catch (error) {
      return this.#fail("STEP_FAILED", error);
    }
    this.#proceed(undefined);
  }

  #proceed(progress: Progress): void {
    if (!this.#runner) return;
    if (progress) return this.#conclude(progress);
    const step = this.#runner.next;
    this.#actor?.send(step ? { type: "step", name: step.name } : { type: "finish" });
  }

  #fail(code: ErrorCode, cause: unknown): void {
    const error = toTroupeError(cause, code, "The run failed");
    this.#stopWork(error);
    this.#settle(onOutcome({ type: "failed", error: toErrorInfo(error) }));
  }

  /** An answer that came while the run was on its way to a pause sends it round again instead. */
  #conclude(outcome: Outcome<Encoded>): void {
    this.#runner = undefined;
    if (outcome.type === "failed") this.context.stop(new TroupeError("STEP_FAILED", outcome.error.message));
    const stale = (): boolean => outcome.type === "waiting" && this.journal.state.news !== this.#newsSeen;
    this.journal
      .decide(() => (stale() ? [] : [stamp(onOutcome(outcome))]))
      .then(
        () => this.#walk(),
        () => {},
      );
  }

  #settle(transition: Transition<Encoded>): void {
    this.journal.decide(() => [stamp(transition)]).catch(() => {});
  }

  #stopWork(reason: Error | undefined): void {
    this.#runner = undefined;
    this.context.stop(reason);
    if (this.#ticket) this.#host.scheduler.withdraw(this.#ticket);
    const slot = this.#slot;
    this.#slot = undefined;
    slot?.release();
  }

  #leave(error: Error | undefined): void {
    if (this.#gone) return;
    this.#gone = true;
    this.#stopWork(error);
    this.#unwatch();
    if (this.#actor) stopActor(this.#actor);
    if (error && error !== SUPERSEDED) {
      this.#host.log.error({ runId: this.journal.state.id, error: messageOf(error) }, "run stopped");
    }
    this.#onLeft(error);
  }

  /** The journal's fold is the run's lifecycle. An inspector wants an actor to draw, so it gets one that follows. */
  #showChart(): void {
    const snapshot = runMachine.resolveState({ value: this.journal.state.standing.stage.value });
    const chart = createActor(runMachine, { id: "lifecycle", parent: this.#actor, snapshot }).start();
    this.#chart = chart;
    this.context.onActivity = (activity) => chart.send({ type: activity });
  }
}

const ENDINGS: Readonly<Record<string, Transition["type"]>> = {
  SUCCEEDED: "run.succeeded",
  FAILED: "run.failed",
  CANCELLED: "run.cancelled",
  TIMEOUT: "run.expired",
};
