import { isSettled } from "../../machines/run.ts";
import type { Stoppable } from "../dispatch/limit.ts";
import { paced } from "../dispatch/pace.ts";
import type { Entry } from "../journal/entries.ts";
import type { Fact } from "../journal/journal.ts";
import { createdOf, PRUNED, prunedRun } from "../journal/journal.ts";
import { RunState } from "../journal/run-state.ts";
import type { Appended, Head, Page, StoreConnection } from "../journal/store.ts";
import type { EventBus, Subscriber } from "./bus.ts";
import type { LiveEvent, RunEvent } from "./events.ts";
import { addressed } from "./events.ts";
import type { Placed, Relay, RemoteText } from "./relay.ts";

export interface FollowerSource {
  readonly store: Pick<StoreConnection, "watch">;
  readonly journals: Pick<StoreConnection, "read">;
  readonly bus: EventBus;
  readonly relay?: Relay;
}

export interface FollowerSink {
  fact?(fact: Fact, state: RunState): void;
  /** Live events are passed on in their places among the facts. */
  live?(event: RunEvent): void;
  /** Whether its reader may be holding text from an earlier connection. */
  readonly hasText?: boolean;
  /** It has read its way to the end of the journal. */
  caughtUp?(state: RunState, hasMissedText: boolean): void;
  settled(state: RunState): void;
  failed(error: unknown): void;
}

/**
 * Follows a run, whoever owns it, until it is settled with nothing more to read. What this process writes comes
 * straight from the bus; anything else, and anything missed, is read from the store.
 */
export class Follower implements Subscriber {
  throughPauses = false;
  /** The run may not exist yet, as a child does not when its parent first tells of it. */
  patient = false;
  readonly #id: string;
  readonly #source: FollowerSource;
  readonly #sink: FollowerSink;
  readonly #subscriptions: (() => void)[];
  #state: RunState | undefined;
  #position = 0;
  /** How far the store has been read. The bus may have brought the follower further. */
  #read: { head: Head; position: number } = { head: 0, position: 0 };
  #reading: Promise<void> | undefined;
  /** Live events that belong after entries which have not been read yet. */
  #early: Placed[] = [];
  /** Appends that came with their notices, and so need not be read. */
  readonly #noticed: Appended[] = [];
  readonly #remote: RemoteText | undefined;
  /** The latest entry that this process has told of. */
  #told = 0;
  /** In its first reading it drops live events, and the sink catches up on the text in one piece. */
  #isJoining = false;
  #behind = false;
  #stopped = false;

  constructor(id: string, source: FollowerSource, sink: FollowerSink, onStop: () => void) {
    this.#id = id;
    this.#source = source;
    this.#sink = sink;
    this.#subscriptions = [
      source.bus.subscribe(id, this),
      source.store.watch(id, (appended) => this.#notice(appended)),
      onStop,
    ];
    this.#remote = sink.live && source.relay?.hear(id, sink.hasText ?? false, (placed) => this.#hear(placed));
  }

  get id(): string {
    return this.#id;
  }

  /** Whether what it tells comes from the store, and not from a write that has only just been made here. */
  get isReading(): boolean {
    return this.#reading !== undefined;
  }

  fact({ entry, position }: Fact): void {
    this.#told = Math.max(this.#told, position);
    if (position <= this.#position) return;
    if (this.#reading || position > this.#position + 1) return void this.catchUp();
    try {
      this.#endIfSettled(this.#fold(entry));
    } catch (error) {
      this.fail(error);
    }
  }

  live(event: RunEvent): void {
    if (!this.#reading) return this.#sink.live?.(event);
    if (!this.#isJoining) this.#hear({ position: this.#told, event: event as LiveEvent });
  }

  /** A run that has never been stored is not missed: whoever starts it is told why. */
  mayHaveMissed(): void {
    if (this.#state || this.#reading || this.patient) void this.catchUp();
  }

  /** Never rejects: a failure goes to the sink. */
  async catchUp(): Promise<void> {
    if (this.#stopped) return;
    this.#behind = true;
    return this.#readOn();
  }

  stopAtPauses(): void {
    this.throughPauses = false;
    this.catchUp();
  }

  fail(error: unknown): void {
    if (this.stop()) this.#sink.failed(error);
  }

  /** Says whether it was still following. */
  stop(): boolean {
    if (this.#stopped) return false;
    this.#stopped = true;
    for (const unsubscribe of this.#subscriptions) unsubscribe();
    this.#remote?.stop();
    return true;
  }

  #notice(appended: Appended | undefined): void {
    if (!appended) return void this.catchUp();
    this.#noticed.push(appended);
    void this.#readOn();
  }

  #readOn(): Promise<void> {
    this.#reading ??= this.#readAll().catch((error) => this.fail(error));
    return this.#reading;
  }

  async #nextPage(): Promise<Page> {
    const { head } = this.#read;
    const next = this.#noticed.shift();
    if (next && next.after <= head) return next.after === head ? next : { entries: [], head };
    this.#behind = false;
    const page = await this.#source.journals.read(this.#id, head);
    // Live events were sent ahead of these entries, which may end the run.
    if (this.#remote) await this.#source.relay?.mailboxes?.collect();
    return page;
  }

  async #readAll(): Promise<void> {
    this.#isJoining = this.#state === undefined;
    while (this.#behind || this.#noticed.length > 0) {
      const { entries, head } = await this.#nextPage();
      if (this.#stopped) return;
      if (entries[0]?.type === PRUNED.type) throw prunedRun(this.#id);
      await paced(entries.slice(this.#position - this.#read.position), (entry) => this.#stopped || this.#fold(entry));
      if (this.#stopped) return;
      this.#read = { head, position: this.#read.position + entries.length };
    }
    this.#reading = undefined;
    if (!this.#state && this.patient) return;
    const state = this.#state ?? new RunState(this.#id, createdOf(this.#id, undefined));
    this.#remote?.follow(state);
    this.#sink.caughtUp?.(state, this.#isJoining);
    this.#endIfSettled(state);
  }

  #fold(entry: Entry): RunState {
    this.#state ??= new RunState(this.#id, createdOf(this.#id, entry));
    const state = this.#state;
    const before = state.standing.stage;
    state.apply(entry);
    this.#position++;
    this.#sink.fact?.(
      { entry, position: this.#position, at: state.latestAt, before, after: state.standing.stage },
      state,
    );
    if (this.#early.length > 0) this.#passOnEarly(state);
    return state;
  }

  #hear(placed: Placed): void {
    this.#early.push(placed);
    if (this.#state) this.#passOnEarly(this.#state);
  }

  #passOnEarly(state: RunState): void {
    const later = this.#early.findIndex(({ position }) => position > this.#position);
    for (const { event } of this.#early.splice(0, later < 0 ? this.#early.length : later))
      this.#sink.live?.(addressed(event, state));
  }

  #endIfSettled(state: RunState): void {
    const { stage } = state.standing;
    if ((this.throughPauses || state.stopping ? stage.final : isSettled(stage)) && this.stop())
      this.#sink.settled(state);
  }
}

/** Follows a run through its pauses, wherever it is, until the test holds, the run ends or the waiter stops. */
export function followUntil(
  source: FollowerSource,
  id: string,
  test: (state: RunState) => boolean,
  waiter: Stoppable,
): Promise<void> {
  return new Promise((resolve, failed) => {
    const end = (): void => {
      follower.stop();
      resolve();
    };
    const fact = (_: unknown, state: RunState): void => (test(state) ? end() : undefined);
    const follower: Follower = new Follower(id, source, { fact, settled: end, failed }, waiter.onStop(end));
    follower.throughPauses = true;
    void follower.catchUp();
  });
}
