import { scheduler } from "node:timers/promises";
import { isTroupeError, messageOf, TroupeError } from "../../machines/error.ts";
import { isSettled, type Stage } from "../../machines/run.ts";
import type { Created, Entry } from "./entries.ts";
import { List, type ListNode } from "./list.ts";
import type { Presenter } from "./presenter.ts";
import { RunState, timeOf } from "./run-state.ts";
import { Serial } from "./serial.ts";
import { advance, NEW_STANDING, type Standing } from "./standing.ts";
import type { Head, Page, StoreConnection, Summary, Written } from "./store.ts";
import { summaryAfter, summaryOf } from "./summary.ts";

/** The run is no longer this journal's to write: another owner has it, or it has settled. */
export class Superseded extends Error {}

/** One will do: it is thrown to unwind, never to be read, and a stack trace is dear. */
export const SUPERSEDED = new Superseded("This process no longer holds the run.");

/** The one entry of a run that has been deleted. It keeps the id taken. */
export const PRUNED: Written = { type: "run.pruned" };

/** An entry that is now in the store. */
export interface Fact {
  readonly entry: Entry;
  /** Its place in the journal, from 1. */
  readonly position: number;
  /** The latest time that it or an earlier entry has. */
  readonly at: number;
  readonly before: Stage;
  readonly after: Stage;
}

/** An append that pauses or ends a run. */
export interface SettlingAppend {
  readonly state: RunState;
  readonly isEnding: boolean;
  /** How many entries the journal has before it, and after. */
  readonly before: number;
  readonly after: number;
  append(): Promise<Head | undefined>;
}

export interface JournalHost {
  /** Makes such appends for runs whose notices are owed. */
  readonly notifier?: { around(append: SettlingAppend): Promise<Head | undefined> };
  readonly store: Pick<StoreConnection, "append" | "read">;
  /** Says what of a run may be found by its words. Without it, summaries have none. */
  readonly presenter?: Presenter | undefined;
  /** Hears each fact once it is in the store, in journal order. `own` is false for what others wrote. */
  tell(fact: Fact, state: RunState, own: boolean): void;
  /** False if `tell` would do nothing with the run's facts, which are then not made. */
  hears?(state: RunState): boolean;
  readonly bus?: {
    /** The owner has just added the entry, which is not stored yet. */
    added(entry: Entry, state: RunState): void;
    /** An append that failed may have been stored all the same, and then its facts are never told. */
    mayHaveMissed(id: string): void;
  };
}

/** The actor that owns a run. */
export interface JournalOwner {
  send(message: { type: "journal.changed"; entries: readonly string[] } | { type: "journal.broke" }): void;
}

/** The fold of a journal's first `position` entries, which end at `head`. */
export interface Folded {
  readonly state: RunState;
  readonly head: Head;
  readonly position: number;
}

interface Held {
  readonly added: number;
  readonly items: unknown[];
  callback(items: never): void;
}

const NOTHING: readonly Entry[] = [];

/**
 * One run's journal, as this process knows it. There are two ways to write. The owner `add`s: the entry is folded in
 * at once and stored soon after. Anyone may `decide`: the entries are worked out from the latest state, and folded in
 * only once stored. When another writer got there first, its entries are folded in and the write is tried again.
 */
export class Journal {
  readonly state: RunState;
  readonly #host: JournalHost;
  #head: Head = 0;
  #position = 0;
  #toldAt = 0;
  /** The standing by stored entries alone. The state's runs ahead of it. */
  #stored: Standing = NEW_STANDING;
  #unsent: Entry[] = [];
  #added = 0;
  #told = 0;
  /** What `afterStored` holds back, each with the count of added entries that it waits for. */
  #held: Held[] | undefined;
  readonly #serial = new Serial();
  #nextCommit: Promise<void> | undefined;
  #owner: JournalOwner | undefined;
  #ownEpoch = 0;
  #broken: Error | undefined;
  /** False once an entry has been folded in ahead of one that the store has before it. */
  #isInOrder = true;
  /** Its place among the journals that have entries to commit. */
  #uncommitted: ListNode<Journal> | undefined;

  private constructor(state: RunState, host: JournalHost) {
    this.state = state;
    this.#host = host;
  }

  static create(id: string, created: Created, host: JournalHost): Journal {
    const journal = new Journal(new RunState(id, created), host);
    journal.add(created);
    return journal;
  }

  /** The page is the whole journal, or what follows `earlier`. */
  static from(id: string, { entries, head }: Page, host: JournalHost, earlier?: Folded): Journal {
    const journal = new Journal(earlier?.state ?? new RunState(id, createdOf(id, entries[0])), host);
    try {
      for (const entry of entries) journal.state.apply(entry);
    } catch (cause) {
      throw new TroupeError("UNREADABLE_RUN", `Run "${id}" is damaged: an entry is incomplete.`, { cause });
    }
    journal.#head = head;
    journal.#position = (earlier?.position ?? 0) + entries.length;
    journal.#stored = journal.state.standing;
    journal.#toldAt = journal.state.latestAt;
    return journal;
  }

  /** By stored entries alone. */
  get summary(): Summary {
    return summaryOf(this.state, this.#stored, this.#host.presenter?.redaction);
  }

  /** Whether the run has reached the store at all. */
  get exists(): boolean {
    return this.#head !== 0;
  }

  /** Where the run stands by stored entries alone. */
  get storedStage(): Stage {
    return this.#stored.stage;
  }

  /** Why nothing more can be written: a Superseded, or the store's failure. */
  get breakage(): Error | undefined {
    return this.#broken;
  }

  get isOwned(): boolean {
    return this.#owner !== undefined;
  }

  /** How many stored entries have been told. */
  get position(): number {
    return this.#position;
  }

  /** What `position` will be once all that has been added is stored, unless another writer comes between. */
  get positionAhead(): number {
    return this.#position + this.#added - this.#told;
  }

  /** From now on, a later claim or an ending breaks this journal. */
  own(owner: JournalOwner): void {
    this.#owner = owner;
    this.#ownEpoch = this.state.standing.epoch;
  }

  /** Gives the state up for a later journal, if it is just what reading the store would give. This one then writes no more. */
  retire(): Folded | undefined {
    const isAtRest = this.#broken === (this.#owner && SUPERSEDED);
    if (!isAtRest || !this.#isInOrder || this.#added !== this.#told) return undefined;
    this.#broken = SUPERSEDED;
    return { state: this.state, head: this.#head, position: this.#position };
  }

  add(given: Entry): void {
    if (this.#broken) throw this.#broken;
    const entry = this.#timed(given);
    this.state.apply(entry);
    this.#host.bus?.added(entry, this.state);
    this.#added++;
    this.#unsent.push(entry);
    this.#commitSoon();
  }

  /** Resolves once everything added so far is stored. Callers who ask at the same time share one append. */
  commit(): Promise<void> {
    this.#nextCommit ??= this.#serial.run(() => {
      this.#nextCommit = undefined;
      return this.#write();
    });
    return this.#nextCommit;
  }

  /** `decide` is called again after each conflict, so it must only read. If it throws, nothing is written. */
  decide(decide: (state: RunState) => readonly Entry[]): Promise<void> {
    return this.#serial.run(() => this.#write(decide));
  }

  /** No later append is made until `work`, which must not reject, has settled. */
  writeAfter(work: Promise<void>): void {
    void this.#serial.run(() => work);
  }

  /** Folds in what others have written. */
  refresh(): Promise<void> {
    return this.#serial.run(() => this.#readLatest());
  }

  /** Makes the state one that the store bears out. An owner's may be ahead of it, or may have been superseded. */
  async sync(): Promise<void> {
    if (!this.#owner) return;
    await this.commit();
    await this.refresh();
  }

  /**
   * Calls back once everything added so far has been told, which keeps live events in order with stored ones. Items
   * that wait one after the other for the same callback are given to it together.
   */
  afterStored<Item>(callback: (items: Item[]) => void, item?: Item): void {
    if (this.#told === this.#added) return callback([item as Item]);
    const last = this.#held?.at(-1);
    if (last?.callback === callback && last.added === this.#added) return void last.items.push(item);
    this.#held ??= [];
    this.#held.push({ added: this.#added, items: [item], callback });
  }

  /** If this use of the store fails, the run stops as it does when an append fails. */
  guard<Result>(operation: Promise<Result>): Promise<Result> {
    return operation.catch((cause) => Promise.reject(this.#breakOn(cause)));
  }

  #commitSoon(): void {
    if (!this.#uncommitted?.item) this.#uncommitted = commitSoon(this);
  }

  async #write(decide?: (state: RunState) => readonly Entry[]): Promise<void> {
    for (;;) {
      if (this.#broken) throw this.#broken;
      const decided = decide?.(this.state).map((entry) => this.#timed(entry)) ?? NOTHING;
      const added = this.#unsent;
      const batch = decided.length ? [...added, ...decided] : added;
      if (batch.length === 0) return;
      this.#unsent = [];
      this.#uncommitted?.remove();
      this.#uncommitted = undefined;

      let head: Head | undefined;
      try {
        head = await (this.state.created.notifies ? this.#appendWithNotice(batch) : this.#append(batch));
      } catch (cause) {
        throw this.#breakOn(cause);
      }
      if (head !== undefined) {
        this.#head = head;
        this.#tellAdded(added);
        return this.#foldStored(decided, true);
      }
      if (!this.exists) throw this.#break(SUPERSEDED);
      this.#unsent = added.concat(this.#unsent);
      this.#commitSoon();
      const refusedAt = this.#head;
      await this.#readLatest();
      // A conflict with nothing new to read would be tried again for ever.
      if (this.#head === refusedAt) throw this.#break(unknownRun(this.state.id));
    }
  }

  #append(batch: readonly Entry[]): Promise<Head | undefined> {
    const { store, presenter } = this.#host;
    const summary = summaryAfter(batch, this.state, this.exists ? this.#stored : undefined, presenter?.redaction);
    return store.append(this.state.id, this.#head, batch, summary);
  }

  #appendWithNotice(batch: readonly Entry[]): Promise<Head | undefined> {
    const { stage } = batch.reduce(advance, this.#stored);
    const notifier = stage !== this.#stored.stage && isSettled(stage) && this.#host.notifier;
    if (!notifier) return this.#append(batch);
    const span = { before: this.#position, after: this.#position + batch.length };
    return notifier.around({ state: this.state, isEnding: stage.final, ...span, append: () => this.#append(batch) });
  }

  async #readLatest(): Promise<void> {
    if (this.#broken) throw this.#broken;
    if (!this.exists) return;
    const { entries, head } = await this.guard(this.#host.store.read(this.state.id, this.#head));
    if (entries[0]?.type === PRUNED.type) throw this.#break(this.#owner ? SUPERSEDED : prunedRun(this.state.id));
    if (this.#owner) {
      // This state may hold entries that will now never be stored, so such entries are not folded into it.
      const { epoch, stage } = entries.reduce(advance, this.#stored);
      if (epoch !== this.#ownEpoch || stage.final) throw this.#break(SUPERSEDED);
    }
    this.#head = head;
    this.#foldStored(entries, false);
  }

  #foldStored(entries: readonly Entry[], own: boolean): void {
    if (entries.length === 0) return;
    if (this.#added !== this.#told) this.#isInOrder = false;
    for (const entry of entries) {
      this.state.apply(entry);
      this.#tell(entry, own);
    }
    if (!this.#owner) return;
    if (this.#stored.owner === undefined) this.#broken = SUPERSEDED;
    this.#owner.send({ type: "journal.changed", entries: entries.map(({ type }) => type) });
  }

  #tellAdded(entries: readonly Entry[]): void {
    const isHeard = this.#host.hears?.(this.state) !== false;
    for (const entry of entries) {
      this.#tell(entry, true, isHeard);
      if (++this.#told === this.#held?.[0]?.added) this.#release(this.#held);
    }
  }

  #release(held: Held[]): void {
    const later = held.findIndex(({ added }) => added > this.#told);
    for (const { callback, items } of held.splice(0, later < 0 ? held.length : later)) callback(items as never);
  }

  #tell(entry: Entry, own: boolean, isHeard = true): void {
    const before = this.#stored.stage;
    this.#stored = advance(this.#stored, entry);
    const at = timeOf(entry);
    if (at > this.#toldAt) this.#toldAt = at;
    const position = ++this.#position;
    if (!isHeard) return;
    this.#host.tell({ entry, position, at: this.#toldAt, before, after: this.#stored.stage }, this.state, own);
  }

  /** An entry with no time has that of the one before, so most need none. A skipped step is stored as its name alone. */
  #timed(entry: Entry): Entry {
    if (entry.type === "step.skipped") return entry;
    const at = Date.now();
    return at > this.state.latestAt && timeOf(entry) === 0 ? ({ ...entry, at } as Entry) : entry;
  }

  #breakOn(storeFault: unknown): Error {
    this.#host.bus?.mayHaveMissed(this.state.id);
    return this.#break(this.#storeFailure(storeFault));
  }

  #break(error: Error): Error {
    if (!this.#broken) {
      this.#broken = error;
      this.#owner?.send({ type: "journal.broke" });
    }
    return this.#broken;
  }

  #storeFailure(cause: unknown): TroupeError {
    if (isTroupeError(cause)) return cause;
    const { id } = this.state;
    const consequence = !this.exists
      ? `Run "${id}" was not accepted, unless the store kept it and failed to say so: try again with that id.`
      : this.#owner
        ? `Run "${id}" has stopped before its next effect, and goes on by itself once the store works: ` +
          "wait for it rather than starting another."
        : `The change to run "${id}" is not confirmed: make it again once the store works.`;
    return new TroupeError("STORE_FAILED", `The store failed: ${messageOf(cause)}. ${consequence}`, { cause });
  }
}

export function createdOf(id: string, first: Entry | undefined): Created {
  if (!first) throw unknownRun(id);
  if (first.type === "run.created") return first;
  if (first.type === PRUNED.type) throw prunedRun(id);
  throw new TroupeError("UNREADABLE_RUN", `Run "${id}" is damaged: its journal does not begin with its creation.`);
}

export function prunedRun(id: string): TroupeError {
  return new TroupeError(
    "RUN_PRUNED",
    `Run "${id}" ended and has been deleted. Its id stays taken: use a new one for a new request.`,
  );
}

export function unknownRun(id: string): TroupeError {
  return new TroupeError("UNKNOWN_RUN", `There is no run "${id}" in this store.`);
}

const uncommitted = new List<Journal>();
let isCommitScheduled = false;

/** Entries that nobody waits for go to the store as soon as the work in hand lets go of the event loop. */
function commitSoon(journal: Journal): ListNode<Journal> {
  // Users' fake clocks leave this alone, and would hold `setImmediate` up for every run in the process.
  if (!isCommitScheduled) void scheduler.yield().then(commitAll);
  isCommitScheduled = true;
  return uncommitted.add(journal);
}

function commitAll(): void {
  isCommitScheduled = false;
  // A journal that cannot commit has told its owner already.
  for (let journal = uncommitted.shift(); journal; journal = uncommitted.shift()) journal.commit().catch(() => {});
}
