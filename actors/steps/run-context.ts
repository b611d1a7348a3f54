import { type ErrorInfo, messageOf, type TroupeError } from "../../machines/error.ts";
import type { Activity } from "../../machines/run.ts";
import type { Deadlines } from "../dispatch/deadlines.ts";
import type { ActorView } from "../dispatch/inspector.ts";
import type { Job } from "../dispatch/scheduler.ts";
import type { Seat } from "../dispatch/seat.ts";
import type { LiveEvent } from "../events/events.ts";
import { LiveText } from "../events/live-text.ts";
import { dueAnswers } from "../journal/due-answers.ts";
import type { Codec, Question, WorkEntry } from "../journal/entries.ts";
import { type Journal, SUPERSEDED } from "../journal/journal.ts";
import { List } from "../journal/list.ts";
import type { Log } from "../journal/log.ts";
import { WITHHELD } from "../journal/presenter.ts";
import { MAX_STORED_BYTES, tooLarge } from "../journal/read-run.ts";
import { isRedacted } from "../journal/run.ts";
import type { RunState } from "../journal/run-state.ts";
import type { Presence } from "../journal/store.ts";
import type { SessionLog } from "../sessions/session-state.ts";
import type { Host } from "./host.ts";
import type { MachineViews } from "./machine-views.ts";
import type { Sandbox } from "./sandbox.ts";
import { type Account, accountsOf, noteSpending } from "./spending.ts";

/** What work returns when it cannot go on until a question is answered. */
export const WAITING: unique symbol = Symbol.for("troupe.waiting");
export type Waiting = typeof WAITING;

/** What a run's work tells its actor. */
export type ContextMessage =
  /** The work has been stopped by an error, which fails the run. */
  | { readonly type: "failed"; readonly code: string }
  /** A timer or a signal has come to be waited for, here or further down, or is no longer. */
  | { readonly type: "waits.changed" }
  /** No write is under way any more. */
  | { readonly type: "writes.finished" };

const CHANGES_WAITS: ReadonlySet<string> = new Set(["wait.started", "wait.withdrawn", "child.asked", "child.ended"]);

interface Holder {
  readonly view: ActorView | undefined;
  send(message: ContextMessage): void;
}

/**
 * What steps may do to a run, from the moment a worker takes it until it settles. Each run has its own, and none of
 * it can change the run's status. Once the run is stopped, every write throws, so nothing new can start.
 */
export class RunContext {
  /** Only where there is an inspector. */
  views: MachineViews | undefined;
  /** The log of the session that the run holds, if it is a turn of one. */
  session: SessionLog | undefined;
  /** The calls that run side by side now. None of them sees what another changes. */
  group: readonly { readonly id: string }[] | undefined;
  /** The run is handed over as soon as its writes under way have their outcomes. No call may start meanwhile. */
  isLeaving = false;
  readonly clock = new WorkClock();
  readonly #host: Host;
  readonly #journal: Journal;
  readonly #seat: Seat;
  readonly #holder: Holder;
  /** The writes that have started here and have no outcome yet. */
  #writes: Set<string> | undefined;
  /** Made on first use: a run that waits for its first reply has written nothing. */
  #live: LiveText | undefined;
  #stopped: Error | undefined;
  #controller: AbortController | undefined;
  readonly #onStop = new List<(reason: Error) => void>();
  #onChange: Set<() => void> | undefined;

  constructor(journal: Journal, host: Host, seat: Seat, holder: Holder) {
    this.#holder = holder;
    this.#seat = seat;
    this.#journal = journal;
    this.#host = host;
  }

  /** For the rest of actors/. Its index does not let this out, so no step can reach the store or the scheduler. */
  static hostOf(context: RunContext): Host {
    return context.#host;
  }

  get sandbox(): Sandbox | undefined {
    return this.#host.sandbox;
  }

  get deadlines(): Deadlines {
    return this.#host.deadlines;
  }

  get settings(): Host["settings"] {
    return this.#host.settings;
  }

  /** The budgets that bind the run, its own first, each with what has been used of it. */
  accounts(): Account[] {
    return accountsOf(this.run, this.#host);
  }

  /** Throws UNKNOWN_AGENT unless a child of that name can be made. */
  checkAgent(name: string): void {
    this.#host.executor.check(name);
  }

  get run(): RunState {
    return this.#journal.state;
  }

  get codec(): Codec {
    return this.#host.codec;
  }

  /** What users, models and tools have written in this run must not reach a log or an error. */
  get isRedacted(): boolean {
    return isRedacted(this.run, this.#host.presenter.redaction);
  }

  /** What users' code threw, for a log or an event. */
  shownMessage(error: unknown): string {
    return this.isRedacted ? WITHHELD : messageOf(error);
  }

  shownError(error: ErrorInfo): ErrorInfo {
    return this.isRedacted ? this.#host.presenter.redaction.error(error) : error;
  }

  get log(): Log {
    return this.#host.log;
  }

  /** Aborts when the run is stopped. Made on first use: most runs never need one. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.#stopped) this.#controller.abort(this.#stopped);
    return this.#controller.signal;
  }

  /** The text since the worker took the run, or since the last reset. */
  get text(): string {
    return this.#live?.text?.toString() ?? "";
  }

  /** That of the reply which is being written. */
  get reasoning(): string {
    return this.#live?.reasoning?.toString() ?? "";
  }

  get isStopped(): boolean {
    return this.#stopped !== undefined;
  }

  get stopReason(): Error | undefined {
    return this.#stopped;
  }

  get hasReaders(): boolean {
    const { watched, partialOnTimeout } = this.run.created;
    return watched || partialOnTimeout || this.readers.length > 0 || this.#host.bus.isHeard(this.run.id);
  }

  get readers(): readonly string[] {
    return (this.#live ?? this.run.created).readers ?? [];
  }

  addReader(runtime: string): void {
    if (!this.#stopped) this.#liveText().addReader(runtime);
  }

  /** Tells an inspector what the run is busy with, if there is one. */
  get onActivity(): ((activity: Activity) => void) | undefined {
    const { views } = this;
    return views && ((activity) => this.#journal.afterStored(() => views.busyWith(activity)));
  }

  /** Does the work of the current step, or of a call, where an observer can tell whose it is. */
  observed<Result>(call: string | undefined, work: () => Result): Result {
    const { observer } = this.#host.bus;
    return observer ? observer.within(this.run, call, work) : work();
  }

  add(entry: WorkEntry): void {
    this.throwIfStopped();
    this.#journal.add(entry);
    if (this.#live?.reasoning && entry.type === "recorded" && entry.model) this.#live.endReasoning();
    // The entry is kept, as it may be a write's result. A call that has started gets its outcome first.
    const { maxRunBytes } = this.#host.settings;
    if (entry.type !== "call.started" && this.run.bytes > Math.min(maxRunBytes, MAX_STORED_BYTES))
      this.fail(tooLarge(maxRunBytes, "The run is too large"));
    if (entry.type === "recorded" && entry.model && this.run.created.parent) noteSpending(this.run, this.#host);
    else if (entry.type === "child.asked" || entry.type === "child.ended")
      noteSpending(this.run, this.#host, entry.child);
    if (entry.type === "call.started" && entry.effect === "write")
      this.#writes = (this.#writes ?? new Set()).add(entry.call);
    else if (entry.type === "call.finished" || entry.type === "call.lost") this.leaveBehind(entry.call);
    else if (entry.type === "task.finished") this.leaveBehind(entry.task);
    if (this.run.hasWaits && CHANGES_WAITS.has(entry.type)) this.#holder.send({ type: "waits.changed" });
  }

  /** Says whether any timers or signals are due. Their answers come as a change in the journal, once they are stored. */
  settleWaits(): boolean {
    const isDue = this.run.hasWaits && dueAnswers(this.run, this.codec).length > 0;
    // An outsider that stores them first makes the same change. A failed write comes back as `journal.broke`.
    if (isDue) this.#journal.decide((state) => dueAnswers(state, this.codec)).catch(() => {});
    return isDue;
  }

  get isWriting(): boolean {
    return Boolean(this.#writes?.size);
  }

  /** Whether a write under way has started this child, and so cannot finish without it. */
  isWritingThrough(childId: string): boolean {
    return [...(this.#writes ?? [])].some((call) => this.run.family.madeBy(call).some(({ id }) => id === childId));
  }

  /** In place of an attempt at a call, while the run is leaving. Rejects once it has left. */
  leaveToNextOwner(call: string): Promise<never> {
    this.leaveBehind(call);
    return new Promise((_, reject) => this.onStop(reject));
  }

  /** Nothing here waits for the call any more. */
  leaveBehind(call: string): void {
    const isAwaited = this.isLeaving || this.run.stopping;
    if (this.#writes?.delete(call) && isAwaited && !this.isWriting) this.#holder.send({ type: "writes.finished" });
  }

  /** Fails the run at once, whatever its other branches are doing. Gives the error back, for the caller to throw. */
  fail(error: TroupeError): TroupeError {
    if (this.#stopped) return error;
    this.stop(error);
    this.#holder.send({ type: "failed", code: error.code });
    return error;
  }

  /** Where an inspector shows the actors that work within this run. */
  get view(): ActorView | undefined {
    return this.#holder.view;
  }

  /** The place in the queue for a part of this run. */
  jobFor(part: string, priority: number): Job {
    const { job } = this.#seat;
    return {
      id: `${job.id}/${part}`,
      tenantId: job.tenantId,
      priority: job.priority + priority,
      deadline: job.deadline,
      seniority: job.seniority,
      depth: job.depth + 1,
      suspect: false,
    };
  }

  /** Resolves once all that has been added is stored. */
  async commit(): Promise<void> {
    await this.#journal.commit();
    this.throwIfStopped();
  }

  /**
   * Commits, and gives the time until which the run cannot change hands. Fencing stops a stale owner's appends but not
   * its effects, so a write starts only before that time.
   */
  commitUnderLease(): Promise<number> {
    const { until } = this.#host.lease;
    return this.#journal.commit().then(() => {
      this.throwIfStopped();
      return until;
    });
  }

  /** The same, once that time has passed. */
  async confirmLease(): Promise<number> {
    await this.guard(this.#host.lease.renew());
    // An append, not a read: a claim that was decided on while the lease had lapsed may still be on its way.
    this.#journal.add({ type: "run.confirmed" });
    return this.commitUnderLease();
  }

  presenceOf(owner: string): Promise<Presence> {
    return this.guard(this.#host.lease.presenceOf(owner));
  }

  /** If this use of the store fails, the run stops as it does when an append fails. */
  guard<Result>(operation: Promise<Result>): Promise<Result> {
    return this.#journal.guard(operation);
  }

  /** The answer, if there is one. Otherwise the question is put, once, and the caller must return WAITING. */
  ask(call: string, question: Question): unknown | Waiting {
    if (!this.run.questions.has(question.id))
      this.add({ type: question.kind === "outcome_unknown" ? "call.lost" : "call.waiting", call, question });
    const answer = this.run.questions.get(question.id)?.answer;
    return answer === undefined ? WAITING : this.codec.decode(answer);
  }

  emit(event: LiveEvent): void {
    if (!this.#stopped) this.#liveText().emit(event);
  }

  #liveText(): LiveText {
    this.#live ??= new LiveText(this.#journal, this.#host);
    return this.#live;
  }

  /** Tells readers to drop the text so far, if there is any. */
  resetText(): void {
    if (this.#live?.text) this.emit({ type: "text.reset" });
  }

  /** Waits with the run's worker given back. */
  async idle<Result>(wait: Promise<Result>): Promise<Result> {
    this.clock.pause();
    try {
      return await this.#seat.freeWhile(wait);
    } finally {
      this.clock.resume();
    }
  }

  /** Rejects when the run is stopped. */
  sleep(ms: number): Promise<void> {
    return new Promise((resolve, reject) => {
      const forget = this.onStop((reason) => {
        clearTimeout(timer);
        reject(reason);
      });
      this.clock.pause();
      const timer = setTimeout(() => {
        this.clock.resume();
        forget();
        resolve();
      }, ms);
    });
  }

  /** Throws if the run is stopped already. */
  onStop(listener: (reason: Error) => void): () => void {
    this.throwIfStopped();
    const link = this.#onStop.add(listener);
    return link.remove.bind(link);
  }

  onChange(listener: () => void): () => void {
    this.#onChange ??= new Set();
    this.#onChange.add(listener);
    return () => this.#onChange?.delete(listener);
  }

  announceChange(): void {
    for (const listener of this.#onChange ?? []) listener();
  }

  throwIfStopped(): void {
    if (this.#stopped) throw this.#stopped;
  }

  /** Aborts whatever is under way. Without a reason, the run has simply finished its work. */
  stop(reason?: Error): void {
    if (this.#stopped) return;
    this.#stopped = reason ?? SUPERSEDED;
    if (reason) this.#controller?.abort(reason);
    if (!this.#onStop.isEmpty) for (const listener of this.#onStop) listener(this.#stopped);
  }
}

export const hostOf = RunContext.hostOf;

/** To the microsecond, which keeps entries short. */
export function elapsedMs(since: number): number {
  return Math.round((performance.now() - since) * 1000) / 1000;
}

/** Tells the time that a run spends in the framework from the time that it waits on models, tools and other runs. */
export class WorkClock {
  #ownMs = 0;
  #since = 0;
  /** A run begins by waiting for a worker. */
  #waits = 1;

  /** Waits may overlap. Each must be matched by one `resume`. */
  pause(now?: number): void {
    if (this.#waits++ === 0) this.#ownMs += (now ?? performance.now()) - this.#since;
  }

  resume(): void {
    if (--this.#waits === 0) this.#since = performance.now();
  }

  ownMs(): number {
    return Math.round((this.#ownMs + (this.#waits > 0 ? 0 : performance.now() - this.#since)) * 1000) / 1000;
  }
}
