import { TroupeError, toTroupeError } from "../../machines/error.ts";
import { yieldIfOverdue } from "../dispatch/pace.ts";
import { type RunContext, WAITING, type Waiting } from "../steps/run-context.ts";
import type { Attempt, Trial } from "./attempt.ts";
import { Rehearsal } from "./rehearsal.ts";
import { Waiter, type WaitRequest, withdraw } from "./waiter.ts";
import { Watched } from "./watched.ts";

/** An outcome, with where it stands among the run's entries. Its value is made only when it is handed back. */
export interface Ended {
  readonly order: number;
  outcome(): Attempt;
}

/** A step or a child run. */
export interface Work {
  /** It ended in an earlier walk, so nothing later may be handed back while its result is being read. */
  readonly hasEnded?: boolean;
  advance(): Ended | Promise<Ended | Waiting>;
}

/** What a function holds for something that it has asked for. */
class Deferred {
  readonly promise: Watched<unknown>;
  #resolve!: (value: unknown) => void;
  #reject!: (error: unknown) => void;

  constructor(onObserved: () => void) {
    this.promise = new Watched((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    }, onObserved);
  }

  settle(outcome: Attempt): void {
    if (outcome.type === "result") return this.#resolve(outcome.value);
    this.promise.markHandled();
    this.#reject(outcome.error);
  }
}

const coroutines = new WeakMap<Trial, Coroutine>();

/** Taken before a user's fake clock can replace it. */
const { nextTick } = process;
const NOW = Promise.resolve();

/**
 * A user's function that can be left behind and run again from the top. It is handed one result at a time, the
 * earliest stored first, and runs on as far as it can before the next. So it takes the same turns each time.
 */
export class Coroutine {
  readonly call: string;
  #context!: RunContext;
  #trial!: Trial;
  /** Nothing is ever thrown into it, nor its signal aborted, because the run pauses or changes hands. */
  readonly #isWorkflow: boolean;
  readonly #names = new Set<string>();
  readonly #counts = new Map<string, number>();
  /** The earliest last, once sorted. */
  readonly #ready: { readonly order: number; handBack(): void }[] = [];
  #isSorted = true;
  readonly #paused = new Map<Work, Deferred>();
  readonly #waiters = new Map<Waiter, Deferred>();
  /** Waits that have answers and have yet to be handed them, the earliest last. */
  #answered: Waiter[] = [];
  readonly #busy = new Set<Deferred>();
  #reading = 0;
  #isScheduled = false;
  #isSuspended = false;
  /** It asked for something after it had been left behind, and will wait for that for ever. */
  #isStuck = false;

  constructor(context: RunContext, call: string, trial: Trial, isWorkflow = false) {
    this.call = call;
    this.#isWorkflow = isWorkflow;
    coroutines.set(trial, this);
    this.#bind(context, trial);
  }

  get context(): RunContext {
    return this.#context;
  }

  get trial(): Trial {
    return this.#trial;
  }

  /** Whether it has paused on waits alone. Steps and children that have paused belong to the context that began them. */
  get canResume(): boolean {
    return this.#isSuspended && !this.#isStuck && this.#paused.size === 0;
  }

  /** Goes on from where it paused, in a later walk over the same state. */
  resume(context: RunContext, trial: Trial): void {
    this.#isSuspended = false;
    this.#bind(context, trial);
    this.#schedule();
  }

  #bind(context: RunContext, trial: Trial): void {
    this.#context = context;
    this.#trial = trial;
    if (trial.isOver) return;
    const stopListening = context.onChange(() => this.#wake());
    trial.onEnd(() => {
      stopListening();
      if (context.isStopped && !this.#isWorkflow) this.#unwind(context.stopReason);
    });
  }

  /** A call's is made when its function first asks for a run or a wait. */
  static of(context: RunContext, call: string, trial: Trial): Coroutine {
    return coroutines.get(trial) ?? new Coroutine(context, call + trial.purpose, trial);
  }

  /** Gives what `begin` does. What it throws becomes a rejection, and a function that has been left behind gets nothing. */
  ask<Result>(begin: () => Promise<unknown>): Promise<Result> {
    this.#isStuck ||= this.#trial.isOver && (this.#isWorkflow || this.#isSuspended);
    if (this.#isStuck) return new Promise(() => {});
    try {
      if (this.#trial.isOver)
        throw new TroupeError("RUN_ENDED", `The call to "${this.#trial.name}" is over, and can start nothing more.`);
      return begin() as Promise<Result>;
    } catch (error) {
      const deferred = new Deferred(() => {});
      if (!this.#isWorkflow || !this.context.isStopped) deferred.settle({ type: "error", error });
      return deferred.promise as Promise<Result>;
    }
  }

  /** A name is an identity, so each is used once. */
  reserve(name: string): string {
    if (this.#names.size < this.#names.add(name).size) return name;
    throw new TroupeError(
      "DUPLICATE_NAME",
      `"${this.#trial.name}" has used the name or key "${name}" twice. Give each its own, as in "${name}-2".`,
    );
  }

  /** The place of something that has no name of its own among others of its kind, from 1. */
  count(kind: string): number {
    const place = (this.#counts.get(kind) ?? 0) + 1;
    this.#counts.set(kind, place);
    return place;
  }

  start(work: Work): Promise<unknown> {
    const deferred = new Deferred(this.#schedule);
    this.#advance(work, deferred);
    return deferred.promise;
  }

  wait(request: WaitRequest): Promise<unknown> {
    const deferred = new Deferred(this.#schedule);
    const waiter = new Waiter(this, this.call, request);
    const { hasOtherArgs } = waiter;
    if (this.context instanceof Rehearsal) this.context.noteWait(waiter);
    // A rehearsal cannot see past a new step, so this is the last guard.
    else if (hasOtherArgs) withdraw(this.context, [waiter.stored]);
    const { stored } = waiter;
    if (stored?.order !== undefined) this.#offer(stored.order, () => this.#give(waiter, deferred));
    else this.#waiters.set(waiter, deferred);
    // One that has lost a race may hold a signal, which must not be overtaken by the next.
    if (!stored && request.kind === "signal") this.#withdrawIdle((other) => other.tool === request.tool);
    // Its time runs from now, whenever it comes to be awaited.
    if (!stored || hasOtherArgs) waiter.put();
    this.#schedule();
    return deferred.promise;
  }

  #advance(work: Work, deferred: Deferred): void {
    const { wakeUps } = this.context.run;
    const progress = work.advance();
    if (!(progress instanceof Promise)) return this.#offer(progress.order, () => deferred.settle(progress.outcome()));
    const reading = work.hasEnded ? 1 : 0;
    this.#reading += reading;
    if (this.#busy.add(deferred).size === 1) this.#trial.stopClock();
    const goOn = (ended: Ended | Waiting): void => {
      this.#reading -= reading;
      this.#busy.delete(deferred);
      if (this.#busy.size === 0) this.#trial.startClock();
      if (this.#trial.isOver) {
        // A call that has returned may have chained on a child, and would catch nothing.
        const outcome = ended === WAITING || this.#isWorkflow ? undefined : ended.outcome();
        return void (outcome?.type === "result" && deferred.settle(outcome));
      }
      if (ended !== WAITING) return this.#offer(ended.order, () => deferred.settle(ended.outcome()));
      this.#paused.set(work, deferred);
      if (this.context.run.wakeUps === wakeUps) this.#schedule();
      else this.#retry(work, deferred);
    };
    progress.then(goOn, (error) => goOn({ order: Number.MAX_SAFE_INTEGER, outcome: () => ({ type: "error", error }) }));
  }

  /** A call whose run has stopped is thrown into, so that it is soon over. */
  #unwind(error: unknown): void {
    for (const deferred of [...this.#busy, ...this.#paused.values(), ...this.#waiters.values()])
      if (deferred.promise.isAwaited) deferred.settle({ type: "error", error });
  }

  #retry(work: Work, deferred: Deferred): void {
    this.#paused.delete(work);
    this.#guarded(() => this.#advance(work, deferred));
  }

  #wake(): void {
    for (const [work, deferred] of [...this.#paused]) this.#retry(work, deferred);
    this.#schedule();
  }

  #offer(order: number, handBack: () => void): void {
    this.#isSorted = this.#ready.push({ order, handBack }) === 1;
    this.#schedule();
  }

  /** A tick that is asked for from a promise's callback comes once all such callbacks have run. */
  readonly #schedule = (): void => {
    if (this.#isScheduled || this.#trial.isOver) return;
    this.#isScheduled = true;
    void (yieldIfOverdue() ?? NOW).then(this.#turnAtTick);
  };

  readonly #turnAtTick = (): void => nextTick(this.#guardedTurn);
  readonly #guardedTurn = (): void => this.#guarded(() => this.#turn());

  #guarded(work: () => void): void {
    try {
      work();
    } catch (error) {
      this.context.fail(toTroupeError(error, "STEP_FAILED", `"${this.#trial.name}" cannot go on`));
    }
  }

  #turn(): void {
    this.#isScheduled = false;
    if (this.#trial.isOver || this.context.isStopped || this.#reading > 0) return;
    if (!this.#isSorted) this.#ready.sort((a, b) => b.order - a.order);
    this.#isSorted = true;
    const next = this.#ready.pop();
    next?.handBack();
    if (next || this.#giveAnswer()) return this.#schedule();

    this.#keepAwaitedOpen();
    // The answers come back as a change in the journal.
    if (this.context.settleWaits() || this.#busy.size > 0) return;
    const held = [...this.#paused.values(), ...this.#waiters.values()];
    if (held.some(({ promise }) => promise.isAwaited)) this.#suspend();
  }

  /** Says whether a wait had an answer to take up. */
  #giveAnswer(): boolean {
    if (this.context instanceof Rehearsal) return false;
    const orderOf = ({ stored }: Waiter): number => stored?.asked?.order ?? 0;
    const isDue = (waiter: Waiter): boolean => orderOf(waiter) > 0 && !!this.#waiters.get(waiter)?.promise.isAwaited;
    if (this.#answered.length === 0)
      this.#answered = [...this.#waiters.keys()].filter(isDue).sort((a, b) => orderOf(b) - orderOf(a));
    const waiter = this.#answered.pop();
    if (waiter && isDue(waiter) && waiter.end()) this.#give(waiter, this.#waiters.get(waiter) as Deferred);
    return waiter !== undefined;
  }

  /** Those that await a signal of the same name meanwhile have joined this wait, and get the same signal. */
  #give(waiter: Waiter, deferred: Deferred): void {
    const { answer, request } = waiter;
    const isSignal = request.kind === "signal" && "data" in (answer as object);
    const isJoined = ([other, { promise }]: [Waiter, Deferred]): boolean =>
      other !== waiter &&
      other.request.kind === "signal" &&
      other.request.tool === request.tool &&
      promise.isAwaited &&
      !other.request.refusalOf?.(answer);
    const joined = isSignal ? [...this.#waiters].filter(isJoined) : [];
    withdraw(
      this.context,
      joined.map(([other]) => other.stored),
    );
    for (const [one, its] of [[waiter, deferred] as const, ...joined]) {
      this.#waiters.delete(one);
      its.settle({ type: "result", value: one.request.resultOf?.(answer) });
    }
  }

  #keepAwaitedOpen(): void {
    this.#withdrawIdle(() => true);
    for (const [waiter, { promise }] of this.#waiters) if (promise.isAwaited) waiter.put();
  }

  /** A signal that was meant for a wait which is withdrawn goes back to the queue. A person's question stays until the pause. */
  #withdrawIdle(isConcerned: (request: WaitRequest) => boolean): void {
    const idle = [...this.#waiters].filter(
      ([{ request }, { promise }]) => request.kind !== "approval" && isConcerned(request) && !promise.isAwaited,
    );
    withdraw(
      this.context,
      idle.map(([{ stored }]) => stored),
    );
  }

  #suspend(): void {
    const { context, call } = this;
    // A deploy may have taken waits out of the code, and an approval may have lost a race. One that has been given is
    // kept, in case the code comes back to it.
    const wanted = new Set(
      [...this.#waiters].flatMap(([{ stored }, { promise }]) => (promise.hasLost ? [] : [stored])),
    );
    const left = [...(context.run.waits.of(call) ?? [])].filter((wait) => !wanted.has(wait));
    withdraw(
      context,
      left.filter(({ question, asked }) => question.kind !== "approval" || asked?.answer === undefined),
    );
    this.#isSuspended = true;
    if (this.#isWorkflow) this.#trial.end(WAITING);
    else this.#trial.abort(new TroupeError("CANCELLED", "The call has paused, and will be made again."), WAITING);
  }
}
