import TinyQueue from "tinyqueue";
import { z } from "zod";
import {
  type Created,
  type DueQuery,
  type DueRun,
  type Entry,
  type Head,
  type IdPage,
  type Page,
  type Presence,
  type QueuedRuns,
  type RunQuery,
  type Store,
  type StoreConnection,
  type StoreOptions,
  type Summary,
  versionedName,
  type Written,
} from "../../actors/index.ts";
import * as shapes from "../base/shapes.ts";
import { validate } from "../base/validate.ts";
import { filterFor, wordsOfRun } from "./indexing.ts";
import { firstByRank, type RankedRun } from "./ranking.ts";
import { Watchers } from "./watchers.ts";

export interface MemoryStoreOptions {
  /** How many ended runs are kept. The oldest goes first, unless a run that has not ended needs it. 10,000 by default. */
  readonly maxRuns?: number;
  /** How many journal entries ended runs may hold between them. 1,000,000 by default. */
  readonly maxEntries?: number;
}

const optionsSchema = z.strictObject({
  maxRuns: shapes.count.default(10_000),
  maxEntries: shapes.count.default(1_000_000),
});

/** Keeps runs in this process only: for tests, and for work that need not survive it. Runtimes may share one. */
export function memoryStore(options: MemoryStoreOptions = {}): Store {
  const journals = new MemoryJournals(validate(optionsSchema, options, "INVALID_OPTION", "memoryStore"));
  return { open: async (storeOptions) => new MemoryConnection(journals, storeOptions) };
}

const SHORT_JOURNAL = 64;

interface Kept {
  readonly id: string;
  readonly serial: number;
  entries: Written[];
  /** How many entries have been erased before these. */
  erased: number;
  summary: Summary;
  shown?: Summary["shown"];
  /** Ended runs that stay for as long as this one does: its descendants, and the runs that it reads. */
  holds?: Kept[];
  /** Its forks and follow-ups, which may read it until they end. */
  readers?: Kept[];
  /** What it counts towards the limits, with those that it holds. */
  size?: { runs: number; entries: number };
  /** The run that is to be forgotten after this one. */
  next?: Kept;
}

/** The runs that need an owner. Those whose time has not come wait in a heap, where they cost a search nothing. */
class DueRuns {
  readonly #due = new Set<Kept>();
  readonly #waiting = new Map<Kept, number>();
  /** It may also hold times that no longer stand. */
  #times = heapOf([]);

  update(kept: Kept): void {
    const { dueAt } = kept.summary;
    if (dueAt === 0) this.#due.add(kept);
    else this.#due.delete(kept);
    if (!dueAt) this.#waiting.delete(kept);
    else if (this.#waiting.get(kept) !== dueAt) {
      this.#waiting.set(kept, dueAt);
      this.#times.push([kept, dueAt]);
    }
    if (this.#times.length > 2 * this.#waiting.size) this.#times = heapOf([...this.#waiting]);
  }

  at(now: number): Iterable<Kept> {
    this.nextAfter(now);
    return this.#due;
  }

  nextAfter(now: number): number | undefined {
    for (let first = this.#times.peek(); first; first = this.#times.peek()) {
      const [kept, dueAt] = first;
      if (dueAt > now) return dueAt;
      this.#times.pop();
      if (this.#waiting.get(kept) === dueAt && this.#waiting.delete(kept)) this.#due.add(kept);
    }
    return undefined;
  }
}

function heapOf(times: [Kept, number][]): TinyQueue<[Kept, number]> {
  return new TinyQueue(times, (a, b) => a[1] - b[1]);
}

/** What the connections to one memory store share. */
class MemoryJournals {
  readonly all = new Map<string, Kept>();
  readonly due = new DueRuns();
  readonly connections = new Map<string, MemoryConnection>();
  readonly #limits: Required<MemoryStoreOptions>;
  #serial = 0;
  #oldest: Kept | undefined;
  #newest: Kept | undefined;
  #endedRuns = 0;
  #endedEntries = 0;

  constructor(limits: Required<MemoryStoreOptions>) {
    this.#limits = limits;
  }

  append(
    id: string,
    head: Head,
    entries: readonly Written[],
    summary: Summary | undefined,
    replaces: boolean,
  ): Head | undefined {
    let kept = this.all.get(id);
    if ((kept ? kept.erased + kept.entries.length : 0) !== head) return undefined;
    if (!kept) {
      kept = {
        id,
        serial: ++this.#serial,
        entries: [],
        erased: 0,
        summary: summary as Summary,
        shown: undefined,
        next: undefined,
      };
      this.all.set(id, kept);
      this.#addReader(kept, entries[0]);
    }
    const wasEnded = head > 0 && kept.summary.ended;
    if (replaces) {
      if (kept.size) {
        kept.size.entries += entries.length - kept.entries.length;
        this.#endedEntries += entries.length - kept.entries.length;
      }
      kept.erased = head;
      kept.entries = [];
    }
    // An array that is pushed to takes room to spare, and most journals stay short.
    if (kept.entries.length === 0) kept.entries = entries.slice();
    else if (kept.entries.length < SHORT_JOURNAL) kept.entries = kept.entries.concat(entries);
    else for (const entry of entries) kept.entries.push(entry);
    if (summary) {
      kept.summary = summary;
      if (summary.shown || replaces) kept.shown = summary.shown;
      this.due.update(kept);
      if (summary.ended && !wasEnded) this.#retire(kept);
    }
    return head + entries.length;
  }

  /** A fork of a fork may read the first origin too. */
  #addReader(reader: Kept, first: Written | undefined): void {
    for (let origin = this.#originOf(reader, first); origin; origin = this.#originOf(origin, origin.entries[0])) {
      origin.readers ??= [];
      origin.readers.push(reader);
    }
  }

  #originOf({ serial }: Kept, first: Written | undefined): Kept | undefined {
    const { forkOf, follows } = (first ?? {}) as Partial<Created>;
    const id = forkOf?.id ?? follows;
    const origin = id === undefined ? undefined : this.all.get(id);
    // A later run may have been given the id of one that was forgotten.
    return origin && origin.serial < serial ? origin : undefined;
  }

  /** A child goes with its parent, and any other run in its turn. */
  #retire(kept: Kept): void {
    const parentId = (kept.entries[0] as Partial<Created>).parent?.id;
    const parent = parentId === undefined ? undefined : this.all.get(parentId);
    if (parent && !parent.summary.ended) {
      hold(parent, kept);
      return;
    }
    if (this.#newest) this.#newest.next = kept;
    this.#newest = kept;
    this.#oldest ??= kept;
    const tree = withHeld(kept);
    kept.size = { runs: tree.length, entries: tree.reduce((sum, { entries }) => sum + entries.length, 0) };
    this.#endedRuns += kept.size.runs;
    this.#endedEntries += kept.size.entries;
    const { maxRuns, maxEntries } = this.#limits;
    while (this.#oldest.next && (this.#endedRuns > maxRuns || this.#endedEntries > maxEntries)) {
      const oldest: Kept = this.#oldest;
      this.#oldest = this.#oldest.next;
      this.#drop(oldest);
    }
  }

  #drop(kept: Kept): void {
    kept.next = undefined;
    this.#endedRuns -= kept.size?.runs ?? 0;
    this.#endedEntries -= kept.size?.entries ?? 0;
    kept.size = undefined;
    const tree = withHeld(kept);
    const reader = tree.flatMap(({ readers = [] }) => readers).find(({ summary }) => !summary.ended);
    if (reader) hold(reader, kept);
    else for (const { id } of tree) this.all.delete(id);
  }
}

function hold(holder: Kept, kept: Kept): void {
  holder.holds ??= [];
  holder.holds.push(kept);
}

function withHeld(kept: Kept): Kept[] {
  const all = [kept];
  for (const { holds = [] } of all) for (const held of holds) all.push(held);
  return all;
}

class MemoryConnection implements StoreConnection {
  readonly #journals: MemoryJournals;
  readonly #owner: string;
  readonly #watchers = new Watchers();
  #presence: Presence = "live";

  constructor(journals: MemoryJournals, { owner }: StoreOptions) {
    this.#journals = journals;
    this.#owner = owner;
    journals.connections.set(owner, this);
  }

  async append(
    id: string,
    head: Head,
    entries: readonly Written[],
    summary?: Summary,
    replaces = false,
  ): Promise<Head | undefined> {
    const next = this.#journals.append(id, head, entries, summary, replaces);
    if (next === undefined) return undefined;
    for (const other of this.#journals.connections.values()) if (other !== this) other.#watchers.notify(id);
    return next;
  }

  async read<Item extends Written = Entry>(id: string, head: Head): Promise<Page<Item>> {
    const kept = this.#journals.all.get(id);
    if (!kept) return { entries: [], head };
    return {
      entries: kept.entries.slice(Math.max(0, head - kept.erased)) as Item[],
      head: kept.erased + kept.entries.length,
    };
  }

  async list(query: RunQuery): Promise<IdPage> {
    const { order, words, limit } = query;
    const isKept = filterFor(query);
    const sign = order === "oldest" ? 1 : -1;
    const after = sign * Number(query.cursor ?? -sign * Number.POSITIVE_INFINITY);
    const all = [...this.#journals.all.values()];
    const page: Kept[] = [];
    for (const kept of sign > 0 ? all : all.reverse()) {
      if (sign * kept.serial <= after || !isKept(kept.summary)) continue;
      const own = words && kept.shown && wordsOfRun(kept.id, kept.summary.userId, kept.shown);
      if (own && !words.every((word) => own.has(word))) continue;
      if (page.length === limit) return { ids: page.map(({ id }) => id), cursor: String(page.at(-1)?.serial) };
      page.push(kept);
    }
    return { ids: page.map(({ id }) => id) };
  }

  watch(id: string, listener: () => void): () => void {
    return this.#watchers.add(id, listener);
  }

  async due({ agents, exceptOwners, exceptIds, onlyTimers, fromRank = "", limit }: DueQuery): Promise<DueRun[]> {
    const now = Date.now();
    const skipped = new Set(exceptIds);
    const due: RankedRun[] = [];
    for (const { id, serial, summary } of this.#journals.due.at(now)) {
      const { owner, rank = "", dueAt = now } = summary;
      const isExcepted =
        (owner !== undefined && exceptOwners.includes(owner)) || skipped.has(id) || (onlyTimers && dueAt === 0);
      if (dueAt <= now && rank >= fromRank && !isExcepted && agents.includes(versionedName(summary)))
        due.push({ id, owner, rank, arrival: serial });
    }
    return firstByRank(due, limit);
  }

  async countQueued(): Promise<QueuedRuns[]> {
    const byTenant = new Map<string | undefined, QueuedRuns>();
    for (const { summary } of this.#journals.due.at(Date.now())) {
      const { status, dueAt, isChild, tenantId, rank = "" } = summary;
      if (dueAt === 0 && !isChild && (status === "PENDING" || status === "READY"))
        byTenant.set(tenantId, { rank, count: (byTenant.get(tenantId)?.count ?? 0) + 1 });
    }
    return [...byTenant.values()];
  }

  async nextDueAt(after: number): Promise<number | undefined> {
    return this.#journals.due.nextAfter(after);
  }

  async presenceOf(owner: string): Promise<Presence> {
    const connection = this.#journals.connections.get(owner);
    return connection ? connection.#presence : "gone";
  }

  /** Within one process an owner cannot fall silent without all the others doing so too. */
  async renewLease(): Promise<number> {
    return Number.POSITIVE_INFINITY;
  }

  async close(effects?: Promise<unknown>): Promise<void> {
    this.#presence = "silent";
    const leave = (): boolean => this.#journals.connections.delete(this.#owner);
    if (effects) void effects.then(leave);
    else leave();
  }
}
