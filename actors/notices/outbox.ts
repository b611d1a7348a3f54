import { SharedLog } from "../journal/shared-log.ts";
import type { StoreConnection } from "../journal/store.ts";

/** How many entries that no longer matter the log may hold, beyond as many as do, before it is written anew. */
const MAX_SPENT_ENTRIES = 1000;

/** An append that may call for a notice. It is stored before the append is made, so the append may never have been. */
export interface OwedNotice {
  readonly type: "notice.owed";
  readonly id: string;
  readonly run: string;
  /** How many entries the run's journal has before the append, and after it. */
  readonly before: number;
  readonly after: number;
  readonly at: number;
  /** The runtime that is making the append, or sending the notice. */
  readonly owner?: string | undefined;
}

export type OutboxEntry =
  | OwedNotice
  /** It counts only if `from` still has the notice, so of two runtimes that take it one does. */
  | { readonly type: "notice.passed"; readonly id: string; readonly from?: string; readonly to?: string }
  | { readonly type: "notice.cleared"; readonly id: string };

class OwedNotices {
  /** By id, in the order in which they came. */
  readonly all = new Map<string, OwedNotice>();
  entries = 0;

  apply(entry: OutboxEntry): void {
    this.entries++;
    const owed = this.all.get(entry.id);
    if (entry.type === "notice.owed") this.all.set(entry.id, entry);
    else if (entry.type === "notice.cleared") this.all.delete(entry.id);
    else if (owed && owed.owner === entry.from) this.all.set(entry.id, { ...owed, owner: entry.to });
  }
}

/** The store's one list of the notices that are owed. Runs that only wait are not in it. */
export class Outbox {
  readonly log: SharedLog<OutboxEntry, OwedNotices>;
  #next: { readonly entries: OutboxEntry[]; readonly stored: Promise<unknown> } | undefined;
  #latest: Promise<unknown> = Promise.resolve();

  constructor(store: StoreConnection) {
    this.log = new SharedLog(store, { kind: "notices", userId: undefined, key: [] }, () => new OwedNotices());
  }

  /** The runs that notices are owed for. */
  async runs(): Promise<Set<string>> {
    return new Set(Array.from((await this.log.refresh()).all.values(), ({ run }) => run));
  }

  /** Entries that come while an append is under way share the next. */
  add(entry: OutboxEntry): Promise<unknown> {
    if (!this.#next) {
      const entries: OutboxEntry[] = [];
      const write = (): Promise<unknown> => this.#write(entries);
      this.#latest = this.#latest.then(write, write);
      this.#next = { entries, stored: this.#latest };
    }
    this.#next.entries.push(entry);
    return this.#next.stored;
  }

  #write(entries: readonly OutboxEntry[]): Promise<unknown> {
    this.#next = undefined;
    const { log } = this;
    const isWorn = log.state.entries > 2 * log.state.all.size + MAX_SPENT_ENTRIES;
    return isWorn ? log.replace(({ all }) => [...all.values(), ...entries]) : log.decide(() => entries);
  }
}
