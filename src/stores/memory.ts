import { z } from "zod";
import type { Entry } from "../../actors/journal/entries.ts";
import type {
  Head,
  IdPage,
  Page,
  Presence,
  RunQuery,
  Store,
  StoreConnection,
  StoreOptions,
  Summary,
  Taker,
  Written,
} from "../../actors/journal/store.ts";
import * as shapes from "../shapes.ts";
import { validate } from "../validate.ts";
import { Sweep } from "./sweep.ts";
import { Watchers } from "./watchers.ts";

export interface MemoryStoreOptions {
  /** How many ended runs are kept. The oldest is forgotten first; a run that has not ended never is. 10,000 by default. */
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
  const journals = new Journals(validate(optionsSchema, options, "INVALID_OPTION", "memoryStore"));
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
  /** The run that ended after this one. */
  next?: Kept;
}

/** What the connections to one memory store share. */
class Journals {
  readonly all = new Map<string, Kept>();
  readonly due = new Set<Kept>();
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
      kept = { id, serial: ++this.#serial, entries: [], erased: 0, summary: summary as Summary, next: undefined };
      this.all.set(id, kept);
    }
    const wasEnded = head > 0 && kept.summary.ended;
    if (replaces) {
      if (wasEnded) this.#endedEntries += entries.length - kept.entries.length;
      kept.erased = head;
      kept.entries = [];
    }
    // An array that is pushed to takes room to spare, and most journals stay short.
    if (kept.entries.length < SHORT_JOURNAL) kept.entries = kept.entries.concat(entries);
    else for (const entry of entries) kept.entries.push(entry);
    if (summary) {
      kept.summary = summary;
      if (summary.dueAt === undefined) this.due.delete(kept);
      else this.due.add(kept);
      if (summary.ended && !wasEnded) this.#retire(kept);
    }
    return head + entries.length;
  }

  #retire(kept: Kept): void {
    if (this.#newest) this.#newest.next = kept;
    this.#newest = kept;
    this.#oldest ??= kept;
    this.#endedRuns++;
    this.#endedEntries += kept.entries.length;
    while (
      this.#oldest.next &&
      (this.#endedRuns > this.#limits.maxRuns || this.#endedEntries > this.#limits.maxEntries)
    ) {
      this.all.delete(this.#oldest.id);
      this.#endedRuns--;
      this.#endedEntries -= this.#oldest.entries.length;
      this.#oldest = this.#oldest.next;
    }
  }
}

class MemoryConnection implements StoreConnection {
  /** Within one process an owner cannot fall silent without all the others doing so too. */
  readonly leasedUntil = Number.POSITIVE_INFINITY;
  readonly #journals: Journals;
  readonly #owner: string;
  readonly #watchers = new Watchers();
  readonly #sweep: Sweep;
  #presence: Presence = "live";

  constructor(journals: Journals, { owner, log }: StoreOptions) {
    this.#journals = journals;
    this.#owner = owner;
    this.#sweep = new Sweep(log);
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

  async list({ kind = "run", status, agent, userId, limit, cursor }: RunQuery): Promise<IdPage> {
    const before = Number(cursor ?? Number.POSITIVE_INFINITY);
    const matches = [...this.#journals.all.values()].filter(
      ({ serial, summary }) =>
        serial < before &&
        summary.kind === kind &&
        summary.status === (status ?? summary.status) &&
        summary.agent === (agent ?? summary.agent) &&
        (userId === undefined || userId === (summary.userId ?? null)),
    );
    const page = matches.slice(-limit).reverse();
    return { ids: page.map(({ id }) => id), cursor: matches.length > limit ? String(page.at(-1)?.serial) : undefined };
  }

  watch(id: string, listener: () => void): () => void {
    return this.#watchers.add(id, listener);
  }

  offerWork(taker: Taker): Promise<void> {
    return this.#sweep.start(taker, (agents) => {
      const now = Date.now();
      const isDue = ({ summary: { agent, owner, dueAt = now } }: Kept): boolean =>
        dueAt <= now && (owner === undefined || this.#presenceOf(owner) !== "live") && agents.includes(agent);
      return [...this.#journals.due].filter(isDue).map(({ id }) => id);
    });
  }

  async presenceOf(owner: string): Promise<Presence> {
    return this.#presenceOf(owner);
  }

  async renewLease(): Promise<void> {
    // The lease never runs out.
  }

  async close(effects?: Promise<unknown>): Promise<void> {
    this.#sweep.stop();
    this.#presence = "silent";
    const leave = (): boolean => this.#journals.connections.delete(this.#owner);
    if (effects) void effects.then(leave);
    else leave();
  }

  #presenceOf(owner: string): Presence {
    const connection = this.#journals.connections.get(owner);
    return connection ? connection.#presence : "gone";
  }
}
