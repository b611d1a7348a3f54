import {
  type ErrorInfo,
  errorFrom,
  ignore,
  messageOf,
  TroupeError,
  toErrorInfo,
  toTroupeError,
} from "../../machines/error.ts";
import { type Outcome, onDequeue, onOutcome, retryDelayMs } from "../../machines/handlers.ts";
import { isSettled, type Transition } from "../../machines/run.ts";
import { Actor, type Behaviour } from "../dispatch/actor.ts";
import type { ActorView } from "../dispatch/inspector.ts";
import { MAX_TIMER_MS, yieldIfOverdue } from "../dispatch/pace.ts";
import { Seat } from "../dispatch/seat.ts";
import { dueAnswers, nextWakeAt } from "../journal/due-answers.ts";
import { type Encoded, type Entry, stamp, takesTurns } from "../journal/entries.ts";
import { type Journal, SUPERSEDED } from "../journal/journal.ts";
import type { Host } from "../steps/host.ts";
import { MachineViews } from "../steps/machine-views.ts";
import { type ContextMessage, RunContext } from "../steps/run-context.ts";
import { noteSpending } from "../steps/spending.ts";
import type { Program } from "../steps/step.ts";
import { StepRunner } from "../steps/step-runner.ts";
import { beginEnding, finishEnding } from "./ending.ts";

/** All that can happen to a run. Messages are plain data, and hold nothing that a user, model or tool has written. */
export type RunMessage =
  | { readonly type: "claimed" }
  /** The turns ahead of it in its session have settled. */
  | { readonly type: "session.granted" }
  /** It has a place under each of its limits. */
  | { readonly type: "limits.granted" }
  | { readonly type: "seated" }
  /** Go through the steps from the top, reusing what the journal holds. */
  | { readonly type: "walk" }
  | { readonly type: "step"; readonly name: string }
  | { readonly type: "step.finished"; readonly name: string }
  /** Another process may have appended to the journal. */
  | { readonly type: "journal.noticed" }
  /** Entries that the run's own work did not add, such as an answer or an ending, have been folded in. */
  | { readonly type: "journal.changed"; readonly entries: readonly string[] }
  /** Nothing more can be written: the run has changed hands, or the store has failed. */
  | { readonly type: "journal.broke" }
  | { readonly type: "timed_out"; readonly limit: "deadline" | "timeoutMs" }
  /** One of its timers may have ended, or a signal be there for a wait. */
  | { readonly type: "waits.due" }
  /** Its ending is on its way to the store. */
  | { readonly type: "cancelled"; readonly reason: ErrorInfo }
  /** Give the run up for another runtime to take, at once or when its writes under way have their outcomes. */
  | { readonly type: "hand_over"; readonly when: "now" | "after_writes" }
  | ContextMessage;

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

/**
 * Holds one run from its claim until it settles or changes hands. Nothing of it is left once the run pauses.
 * A failed write comes back as `journal.broke`, so the methods that start one ignore its failure.
 */
export class RunActor implements Behaviour<RunMessage> {
  readonly journal: Journal;
  readonly context: RunContext;
  /** Resolves when the run has left this actor: with nothing if it settled here, otherwise with the reason. */
  readonly left: Promise<Error | undefined>;
  /** How often the run had been recovered without progress when it came here. */
  readonly recoveries: number;
  readonly #actor: Actor<RunMessage>;
  readonly #program: Program;
  readonly #host: Host;
  readonly #arrival: Arrival;
  readonly #seat: Seat;
  readonly #unwatch: () => void;
  #resolveLeft: ((error: Error | undefined) => void) | undefined;
  #runner: StepRunner | undefined;
  #timer: NodeJS.Timeout | undefined;
  #alarm: NodeJS.Timeout | undefined;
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
      tenantId: created.tenantId,
      priority: created.priority ?? 0,
      deadline: arrival.place?.deadline ?? created.deadline ?? Number.POSITIVE_INFINITY,
      seniority: arrival.place?.seniority ?? host.scheduler.nextSeniority(),
      depth: created.parent?.path.length ?? 0,
      suspect: arrival.orphaned && recoveries > 0,
    });
    this.left = new Promise((resolve) => {
      this.#resolveLeft = resolve;
    });
    const view = host.view?.child(`${created.agent} ${id}`);
    this.#actor = new Actor(this, view);
    this.context = new RunContext(journal, host, this.#seat, this);
    if (view) this.context.views = new MachineViews(view, journal.storedStage, journal.state);
    journal.own(this);
    this.#unwatch = host.store.watch(id, () => this.send({ type: "journal.noticed" }), true);
  }

  get view(): ActorView | undefined {
    return this.#actor.view;
  }

  /** A run that has left takes no more messages. */
  send(message: RunMessage): void {
    this.#actor.send(message);
  }

  receive(message: RunMessage): void {
    switch (message.type) {
      case "claimed":
        return this.#queue();
      case "session.granted":
        return this.#takeLimits();
      case "limits.granted":
        return this.#requestSeat();
      case "seated":
        return this.#start();
      case "walk":
        return this.#walk();
      case "step":
        return this.#runner?.runStep();
      case "step.finished":
        return this.#goOn();
      case "failed":
        return this.#fail(this.context.stopReason as TroupeError);
      case "writes.finished":
        return this.#windUp();
      case "waits.changed":
        return this.#setAlarm(0);
      case "waits.due":
        return this.#settleWaits();
      case "journal.noticed":
        return void this.journal.refresh().catch(ignore);
      case "journal.changed":
        return this.#react();
      case "journal.broke":
        return this.#leave(this.journal.breakage);
      case "timed_out":
        return message.limit === "deadline" ? this.#expire() : this.#timeOut();
      case "cancelled":
        // Work that went on while the ending is being stored would show in this state, but never reach the store.
        return this.context.stop(errorFrom(message.reason));
      case "hand_over":
        return this.#handOver(message.when);
    }
  }

  /** Work that was stopped unwinds by throwing, and needs no second ending. Anything else fails this run alone. */
  fault(cause: unknown): void {
    if (!this.context.isStopped) this.context.fail(toTroupeError(cause, "STEP_FAILED", "The run failed"));
  }

  #queue(): void {
    // A run that is taken over comes with what it has used elsewhere.
    if (this.journal.state.created.parent) noteSpending(this.journal.state, this.#host);
    this.#watchDeadline();
    if (takesTurns(this.journal.state.created)) this.#holdBack(this.#awaitTurn(), "session.granted").catch(ignore);
    else this.#takeLimits();
  }

  async #awaitTurn(): Promise<void> {
    this.context.session = await this.#host.sessions.awaitTurn(this.journal, this.context);
  }

  /** After the session, so that no run holds a limit while it waits for a turn that needs the same one. */
  #takeLimits(): void {
    if (!this.journal.state.created.limits) return this.#requestSeat();
    this.#holdBack(this.#host.limits.take(this.journal, this.context), "limits.granted").catch(ignore);
  }

  /** A new run that waits for something other than a worker counts towards `maxQueued` all the same. */
  async #holdBack(wait: Promise<void>, type: "session.granted" | "limits.granted"): Promise<void> {
    const scheduler = this.#arrival.isNew ? this.#host.scheduler : undefined;
    const { tenantId } = this.journal.state.created;
    scheduler?.holdBack(tenantId, 1);
    try {
      await wait;
    } finally {
      scheduler?.holdBack(tenantId, -1);
    }
    if (!this.context.isStopped) this.send({ type });
  }

  #requestSeat(): void {
    this.#seat.request(() => this.send({ type: "seated" }), this.#arrival.isNew);
  }

  /** A run that can no longer start in time gives up its place in the queue, and its caller need not wait on. */
  #watchDeadline(): void {
    const { created, standing } = this.journal.state;
    if (created.deadline === undefined || (standing.stage.name !== "PENDING" && standing.stage.name !== "READY"))
      return;
    const leftMs = Math.max(created.deadline + 1 - Date.now(), DEADLINE_RECHECK_MS);
    this.#timer = setTimeout(() => this.send({ type: "timed_out", limit: "deadline" }), Math.min(leftMs, MAX_TIMER_MS));
  }

  #expire(): void {
    const { created, standing } = this.journal.state;
    const transition = onDequeue(standing.stage, created.deadline, Date.now());
    if (transition?.type !== "run.expired") return this.#watchDeadline();
    this.#stopWork(errorFrom(transition.error));
    this.#settle(transition);
  }

  #start(): void {
    const { state } = this.journal;
    const { mayExist, orphaned } = this.#arrival;
    clearTimeout(this.#timer);
    this.context.clock.resume();
    const transition = onDequeue(state.standing.stage, state.created.deadline, Date.now());
    if (transition?.type === "run.expired") return this.#settle(transition);
    if (transition) this.journal.add(stamp(transition));
    if (orphaned && state.recoveries >= this.#host.settings.maxRecoveries)
      return this.#fail(crashLoop(state.recoveries));

    // Only time spent RUNNING counts.
    const leftMs = (state.created.timeoutMs ?? Number.POSITIVE_INFINITY) - state.runningMs(Date.now());
    if (leftMs <= 0) return this.#timeOut();
    if (Number.isFinite(leftMs))
      this.#timer = setTimeout(() => this.send({ type: "timed_out", limit: "timeoutMs" }), leftMs);

    this.#setAlarm(0);
    // The count must be on disk before the work that may kill the process begins.
    if (orphaned) this.journal.add({ type: "run.recovered", at: Date.now() });
    this.#walkAfter(orphaned || mayExist ? this.journal.commit() : undefined);
  }

  #timeOut(): void {
    const { timeoutMs, partialOnTimeout } = this.journal.state.created;
    const error = new TroupeError("RUN_TIMEOUT", `The run went past its timeoutMs of ${timeoutMs}.`);
    this.#fail(error, partialOnTimeout ? this.#host.codec.encode(this.context.text, "The text so far") : undefined);
  }

  #setAlarm(delayMs: number): void {
    if (!this.journal.state.hasWaits || this.context.isStopped) return;
    clearTimeout(this.#alarm);
    this.#alarm = setTimeout(() => this.send({ type: "waits.due" }), Math.min(delayMs, MAX_TIMER_MS));
  }

  /** Answers that are stored set the alarm again, as any change in the journal does. */
  #settleWaits(): void {
    if (!this.context.settleWaits()) this.#setAlarm(Math.max(0, nextWakeAt(this.journal.state) - Date.now()));
  }

  #walkAfter(wait: Promise<unknown> | undefined): void {
    if (wait) return void wait.then(() => this.#resolveLeft && this.#walkAfter(undefined), ignore);
    const pause = yieldIfOverdue();
    if (pause) void pause.then(() => this.send({ type: "walk" }));
    else this.send({ type: "walk" });
  }

  #walk(): void {
    const { context, journal } = this;
    if (context.isStopped) return;
    if (journal.state.stopping) return this.#windUp();
    const delayMs = journal.state.retryAt - Date.now();
    if (delayMs > 0) return this.#walkAfter(context.idle(context.sleep(delayMs)));
    this.#runner = new StepRunner(this.#program, journal, context, this);
    this.#goOn();
  }

  /** On to the next step that applies, or to the walk's outcome. */
  #goOn(): void {
    const runner = this.#runner;
    if (!runner) return;
    const next = runner.advance();
    if (typeof next === "string") return this.send({ type: "step", name: next });
    this.#runner = undefined;
    if (next.type === "failed") return this.#retryOrFail(next);
    // An answer that came during the walk, or comes before its outcome is stored, sends the run round again instead.
    this.#walkAfter(this.journal.decide(() => (runner.isOutOfDate(next) ? [] : this.#entriesFor(onOutcome(next)))));
  }

  #retryOrFail({ error, output }: Extract<Outcome<Encoded>, { type: "failed" }>): void {
    const { retries, created } = this.journal.state;
    const delayMs = retryDelayMs(error, retries, this.#program.retry, created);
    if (delayMs === undefined) return this.#fail(errorFrom(error), output);
    this.context.resetText();
    this.journal.add({ type: "run.retried", error, retryAt: Date.now() + delayMs });
    this.#walkAfter(this.journal.commit());
  }

  #fail(error: TroupeError, output?: Encoded): void {
    this.#stopWork(error);
    this.#settle(onOutcome({ type: "failed", error: toErrorInfo(error), output }));
  }

  #settle(transition: Transition<Encoded>): void {
    this.journal.decide(() => this.#entriesFor(transition)).then(() => this.send({ type: "writes.finished" }), ignore);
  }

  #entriesFor(transition: Transition<Encoded>): Entry[] {
    const { state } = this.journal;
    const entry = stamp(transition, this.context.clock.ownMs());
    if (state.stopping) return [];
    if (entry.type !== "run.paused") return beginEnding(state, entry);
    if (!state.hasWaits) return [entry];
    const due = dueAnswers(state, this.#host.codec);
    // A child that has paused is woken by its parent.
    const expiresAt = Math.min(entry.expiresAt ?? Number.POSITIVE_INFINITY, nextWakeAt(state));
    return due.length > 0
      ? due
      : [Number.isFinite(expiresAt) && !state.created.parent ? { ...entry, expiresAt } : entry];
  }

  #react(): void {
    const { standing, stopping, error } = this.journal.state;
    if (standing.owner !== undefined) {
      this.#setAlarm(0);
      const goesOn = !stopping || (stopping.gently && this.context.isWriting);
      return goesOn ? this.context.announceChange() : this.#windUp();
    }
    if (!isSettled(standing.stage)) return this.#leave(SUPERSEDED);
    this.#stopWork(error && errorFrom(error));
    this.#leave(undefined);
  }

  /** With no write left to wait for, sees through the ending of a run that is stopping, or the handover of one that is leaving. */
  #windUp(): void {
    const ending = this.journal.state.stopping?.ending;
    if (!ending && this.context.isLeaving) return this.#handOver("now");
    if (!ending || this.#isEnding) return;
    this.#isEnding = true;
    this.#stopWork("error" in ending ? errorFrom(ending.error) : undefined);
    finishEnding(this.journal, this.#host).catch(ignore);
  }

  #handOver(when: "now" | "after_writes"): void {
    this.context.isLeaving = true;
    if (when === "after_writes" && this.context.isWriting) return;
    this.#stopWork(new TroupeError("RUNTIME_CLOSED", "The runtime is closing, and has handed this run over."));
    this.journal.decide(() => [{ type: "run.released" }]).catch(ignore);
  }

  #stopWork(reason: Error | undefined): void {
    this.#runner = undefined;
    clearTimeout(this.#timer);
    clearTimeout(this.#alarm);
    this.context.stop(reason);
    if (this.journal.state.created.parent) this.#seat.passOn();
    else this.#seat.leave();
  }

  #leave(error: Error | undefined): void {
    const resolve = this.#resolveLeft;
    if (!resolve) return;
    this.#resolveLeft = undefined;
    this.#actor.stop();
    this.#stopWork(error);
    this.#unwatch();
    if (error && error !== SUPERSEDED)
      this.#host.log.error({ runId: this.journal.state.id, error: messageOf(error) }, "run stopped");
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
