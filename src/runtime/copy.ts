import { randomUUID } from "node:crypto";
import {
  addressOf,
  type Head,
  Journal,
  type Log,
  logSummaryOf,
  PRUNED,
  RESERVED_PREFIX,
  readJournal,
  type Store,
  type StoreConnection,
  type Summary,
  type Written,
} from "../../actors/index.ts";
import { isTroupeError, TroupeError } from "../../machines/error.ts";
import { presenter } from "../agents/presenter.ts";
import { type Inventory, inventoryOf } from "../stores/sqlite/inventory.ts";
import { sqliteStore } from "../stores/sqlite/store.ts";
import { summaryOfTombstone } from "./forgetting/tombstone.ts";

/** A journal up to this size is copied together with others, and a larger one by itself. */
const SMALL_BYTES = 500_000;
/** A journal that is not a run's may be of any size, so it goes in appends of this many entries. */
const ENTRIES_PER_APPEND = 1000;

export interface CopyOptions {
  readonly log: Log;
  readonly leaseMs: number;
  onProgress(done: number, total: number): void;
}

export interface Copied {
  /** How many journals have arrived, by kind. */
  readonly copied: Record<string, number>;
  /** Journals that cannot be read, and so were left behind. */
  readonly damaged: { readonly id: string; readonly reason: string }[];
}

/** Copies every journal of a SQLite store that nobody is using to an empty store, and reads each back to check it. */
export async function copyStore(path: string, target: Store, options: CopyOptions): Promise<Copied> {
  const { log, leaseMs, onProgress } = options;
  const owner = randomUUID();
  const undo: (() => unknown)[] = [];
  try {
    const from = await sqliteStore(path).open({ owner, leaseMs, log, readsOnly: true });
    undo.push(() => from.close());
    const inventory = await inventoryOf(path, from, owner);
    undo.push(() => inventory.close());
    if (await inventory.isInUse())
      throw new TroupeError(
        "INVALID_OPTION",
        `${path} is in use. Stop every process that has it open, and copy it then.`,
      );
    const to = await target.open({ owner, leaseMs, log });
    undo.push(() => to.close());
    await checkEmpty(to, inventory);
    // A worker would go on with a run before its `once` keys, its session or the rest of its tree had come.
    if (await to.hasOtherRuntimes?.())
      throw new TroupeError("INVALID_OPTION", "The target is in use. Stop its workers, and start them after the copy.");

    const copy = new Copy(from, to);
    let done = 0;
    for await (const ids of inventory.pages()) {
      await copy.page(ids);
      if (await to.hasOtherRuntimes?.()) throw incomplete("the target was used during the copy");
      done += ids.length;
      onProgress(done, inventory.total);
    }
    if (await inventory.isInUse()) throw incomplete(`${path} was used during the copy`);
    return { copied: copy.copied, damaged: copy.damaged };
  } finally {
    for (const step of undo.reverse()) await step();
  }
}

async function checkEmpty(store: StoreConnection, { kinds }: Inventory): Promise<void> {
  for (const kind of new Set(["run" as const, ...kinds]))
    if ((await store.list({ kind, limit: 1 })).ids.length > 0)
      throw new TroupeError("INVALID_OPTION", "The target is not empty. Copy to a new schema or namespace.");
}

function incomplete(reason: string): TroupeError {
  return new TroupeError("STORE_FAILED", `The copy cannot be used: ${reason}. Copy again, to an empty target.`);
}

class Copy implements Copied {
  readonly copied: Copied["copied"] = {};
  readonly damaged: Copied["damaged"] = [];
  readonly #from: StoreConnection;
  readonly #to: StoreConnection;

  constructor(from: StoreConnection, to: StoreConnection) {
    this.#from = from;
    this.#to = to;
  }

  /** Writes begin in the order of `ids`, which lists in the target will keep. */
  async page(ids: readonly string[]): Promise<void> {
    const writes: Promise<void>[] = [];
    try {
      for (const id of ids) {
        const journal = await this.#read(id);
        if (!journal) continue;
        if (journal.isLarge) await Promise.all(writes);
        const write = this.#write(id, journal.entries, journal.summary);
        // It is awaited below.
        write.catch(() => {});
        writes.push(write);
        if (journal.isLarge) await write;
      }
    } finally {
      await Promise.all(writes);
    }
  }

  async #read(id: string): Promise<{ entries: readonly Written[]; summary: Summary; isLarge: boolean } | undefined> {
    const store = this.#from;
    try {
      const small = await store.read(id, 0, SMALL_BYTES);
      const isLarge = small.isTooLarge === true;
      const isLog = id.startsWith(RESERVED_PREFIX);
      const page = isLarge ? await (isLog ? store.read(id, 0) : readJournal(store, id)) : small;
      const entries: readonly Written[] = page.entries;
      if (isLog) return { entries, isLarge, summary: logSummaryOf(addressOf(id)) };
      if (entries[0]?.type === PRUNED.type) return { entries, isLarge, summary: summaryOfTombstone(entries[0]) };
      return { entries, isLarge, summary: Journal.from(id, page, { store, presenter, tell() {} }).summary };
    } catch (error) {
      if (!isTroupeError(error) || error.code === "STORE_FAILED") throw error;
      this.damaged.push({ id, reason: error.message });
      return undefined;
    }
  }

  async #write(id: string, entries: readonly Written[], summary: Summary): Promise<void> {
    // A run goes in one append, so that no worker can find half of it.
    const step = summary.kind === "run" ? entries.length : ENTRIES_PER_APPEND;
    for (let start = 0, head: Head | undefined = 0; start < entries.length; start += step) {
      head = await this.#to.append(id, head, entries.slice(start, start + step), start === 0 ? summary : undefined);
      if (head === undefined) throw incomplete("another process is writing to the target");
    }
    const { entries: arrived } = await this.#to.read(id, 0);
    const isSame = (entry: Written, index: number): boolean => JSON.stringify(entry) === JSON.stringify(arrived[index]);
    if (arrived.length !== entries.length || !entries.every(isSame))
      throw incomplete(`${JSON.stringify(id)} differs in the target`);
    this.copied[summary.kind] = (this.copied[summary.kind] ?? 0) + 1;
  }
}
