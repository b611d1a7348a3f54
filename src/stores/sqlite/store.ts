import { resolve } from "node:path";
import type { Statement } from "better-sqlite3";
import {
  type DueQuery,
  type DueRun,
  type Entry,
  type Head,
  type IdPage,
  type Page,
  type Presence,
  paced,
  type QueuedRuns,
  type RunQuery,
  type Store,
  type StoreConnection,
  type StoreOptions,
  type Summary,
  type UsageQuery,
  type UsageSum,
  type Written,
} from "../../../actors/index.ts";
import { TroupeError, toTroupeError } from "../../../machines/error.ts";
import { fromText } from "../entries-text.ts";
import { notMigrated } from "../formats.ts";
import { firstByRank, type RankedRun } from "../ranking.ts";
import { queuedStatement } from "../sql-queries.ts";
import { Appender } from "./appender.ts";
import { backfill } from "./backfill.ts";
import { SqliteChanges } from "./changes.ts";
import { closeKeepingLog, type Database, type Driver, whenFree } from "./database.ts";
import { LockFiles } from "./lock-files.ts";
import { Owners } from "./owners.ts";
import { listIds, listOlderIds, sumUsage } from "./queries.ts";
import { openToRead } from "./read-only.ts";
import { isMigrated, migrate, openDatabase } from "./schema.ts";
import { Writer } from "./writer.ts";

/** Keeps runs in a SQLite file, with an fsync for each commit. Any number of processes on one host may share it. */
export function sqliteStore(path: string): Store {
  if (typeof path !== "string" || path === "" || path === ":memory:") {
    throw new TroupeError(
      "INVALID_OPTION",
      "sqliteStore needs the path of a file. To keep runs in memory, use memoryStore().",
    );
  }
  if (/^(postgres(ql)?|nats):\/\//.test(path))
    throw new TroupeError("INVALID_OPTION", "A SQLite store needs a path, not a URL. Use postgresStore or natsStore.");
  const file = resolve(path);
  return {
    async open(options) {
      try {
        const { default: Driver } = await import("better-sqlite3");
        const open = async (at: string): Promise<StoreConnection> =>
          connect(Driver, await openDatabase(Driver, at), options);
        return await (options.readsOnly ? openToRead(file, open) : open(file));
      } catch (error) {
        throw toTroupeError(error, "STORE_FAILED", `Cannot open the store at ${file}`);
      }
    },
  };
}

/** A failure, as on a full disk, leaves no file open. */
async function connect(Driver: Driver, db: Database, options: StoreOptions): Promise<StoreConnection> {
  const undo: (() => unknown)[] = [() => db.close()];
  try {
    const locks = new LockFiles(Driver, db);
    if (!options.readsOnly) await whenFree(() => migrate(db, locks));
    const isOlder = options.readsOnly === true && !(await whenFree(() => isMigrated(db)));
    const changes = await whenFree(() => new SqliteChanges(db));
    undo.push(() => changes.stop());
    const writer = await whenFree(() => new Writer(db, options.log));
    undo.push(() => writer.close());
    const owners = await whenFree(() => new Owners(db, locks, writer, options));
    undo.push(() => owners.leave(undefined));
    if (!options.readsOnly) await owners.join();
    const connection = await whenFree(() => new SqliteConnection({ Driver, db, isOlder, changes, writer, owners }));
    if (!options.readsOnly) await backfill(db, connection, options.presenter);
    return connection;
  } catch (error) {
    for (const step of undo.reverse()) await step();
    throw error;
  }
}

interface Parts {
  readonly Driver: Driver;
  readonly db: Database;
  /** It has an older format, and is only read. */
  readonly isOlder: boolean;
  readonly changes: SqliteChanges;
  readonly writer: Writer;
  readonly owners: Owners;
}

class SqliteConnection implements StoreConnection {
  readonly #parts: Parts;
  readonly #appender: Appender;
  readonly #sql: Record<"size" | "read" | "nextOwner" | "nextDue", Statement>;
  #due: Statement[] | undefined;

  constructor(parts: Parts) {
    const { db, writer, changes } = parts;
    this.#parts = parts;
    this.#appender = new Appender(writer, changes);
    this.#sql = {
      size: db
        .prepare("SELECT total(octet_length(entries)) FROM runs JOIN commits ON run = key WHERE id = ? AND head > ?")
        .pluck(),
      read: db
        .prepare("SELECT head, entries FROM runs JOIN commits ON run = key WHERE id = ? AND head > ? ORDER BY head")
        .raw(),
      nextDue: db
        .prepare("SELECT min(due_at) FROM runs INDEXED BY runs_due WHERE owner IS NULL AND due_at > ?")
        .pluck(),
      nextOwner: db
        .prepare("SELECT min(owner) FROM runs INDEXED BY runs_due WHERE due_at IS NOT NULL AND owner > ?")
        .pluck(),
    };
  }

  append(
    id: string,
    head: Head,
    entries: readonly Written[],
    summary?: Summary,
    replaces = false,
  ): Promise<Head | undefined> {
    if (this.#parts.isOlder) return Promise.reject(notMigrated());
    return this.#appender.append(id, head, entries, summary, replaces);
  }

  async read<Item extends Written = Entry>(id: string, head: Head, maxBytes?: number): Promise<Page<Item>> {
    const { size, read } = this.#sql;
    const rows = await this.#query(() =>
      maxBytes !== undefined && (size.get(id, head) as number) > maxBytes
        ? undefined
        : (read.all(id, head) as [Head, string][]),
    );
    if (!rows) return { entries: [], head, isTooLarge: true };
    const appends: Item[][] = [];
    await paced(rows, ([, text]) => appends.push(fromText<Item>(id, text)));
    return { entries: appends.flat(), head: rows.at(-1)?.[0] ?? head };
  }

  list(query: RunQuery): Promise<IdPage> {
    const { db, isOlder } = this.#parts;
    return this.#query(() => (isOlder ? listOlderIds : listIds)(db, query));
  }

  async usage(query: UsageQuery): Promise<UsageSum[] | undefined> {
    const { db, isOlder } = this.#parts;
    return isOlder ? undefined : this.#query(() => sumUsage(db, query));
  }

  countQueued(): Promise<QueuedRuns[]> {
    const { db } = this.#parts;
    return this.#query(() => db.prepare(queuedStatement("runs INDEXED BY runs_by_status")).all() as QueuedRuns[]);
  }

  /** The write-ahead log holds earlier versions of pages until it is emptied. */
  scrub(): Promise<void> {
    return whenFree(() => this.#parts.writer.write("emptyLog", null, Number.POSITIVE_INFINITY)).catch((error) => {
      throw toTroupeError(
        error,
        "STORE_FAILED",
        `Cannot empty ${this.#parts.db.name}-wal, which may still hold what was deleted`,
      );
    });
  }

  watch(id: string, listener: () => void, isOwner = false): () => void {
    const { changes, writer } = this.#parts;
    const unwatch = changes.watchers.add(id, listener);
    if (!isOwner) return unwatch;
    writer.runsAtWork.add(listener);
    return () => {
      writer.runsAtWork.delete(listener);
      unwatch();
    };
  }

  /** It goes through the index owner by owner, so the runs of those that are excepted cost nothing. */
  async due({ agents, exceptOwners, exceptIds, onlyTimers, fromRank = "", limit }: DueQuery): Promise<DueRun[]> {
    if (this.#parts.isOlder) return [];
    return this.#query(() => {
      // Only with one `due_at` can the index seek to a rank.
      this.#due ??= ["BETWEEN 1 AND @now", "= 0"].map((when) =>
        this.#parts.db.prepare(
          `SELECT id, rank, key AS arrival FROM runs INDEXED BY runs_due
         WHERE owner IS ? AND due_at ${when} AND rank >= ?
           AND coalesce(agent || '@' || version, agent) IN (SELECT value FROM json_each(?))
           AND id NOT IN (SELECT value FROM json_each(?)) ORDER BY due_at, rank, key LIMIT ?`,
        ),
      );
      const filters = [fromRank, JSON.stringify(agents), JSON.stringify(exceptIds), limit, { now: Date.now() }];
      // Timers are read apart from runs that need an owner at once, or a backlog would hide them.
      const searches = onlyTimers ? this.#due.slice(0, 1) : this.#due;
      const found: RankedRun[] = [];
      for (let owner: string | undefined, next: unknown = ""; next !== null; owner = next as string) {
        for (const search of owner !== undefined && exceptOwners.includes(owner) ? [] : searches)
          for (const run of search.all(owner ?? null, ...filters) as RankedRun[]) found.push({ ...run, owner });
        next = this.#sql.nextOwner.get(next);
      }
      return firstByRank(found, limit);
    });
  }

  nextDueAt(after: number): Promise<number | undefined> {
    return this.#query(() => (this.#sql.nextDue.get(after) as number | null) ?? undefined);
  }

  presenceOf(owner: string, hasGrace = false): Promise<Presence> {
    return this.#query(() => this.#parts.owners.presenceOf(owner, hasGrace));
  }

  renewLease(): Promise<number> {
    return this.#parts.owners.renew();
  }

  async close(effects?: Promise<unknown>): Promise<void> {
    const { Driver, db, changes, owners, writer } = this.#parts;
    changes.stop();
    await this.#appender.flushed();
    await owners.leave(effects);
    await writer.close();
    await whenFree(() => owners.hasCompany && closeKeepingLog(Driver, db)).catch(() => {
      // The store's files have gone or cannot be read, so there is no log to keep.
    });
    db.close();
  }

  #query<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    return whenFree(work).catch((error) => {
      throw toTroupeError(error, "STORE_FAILED", `Cannot read the store at ${this.#parts.db.name}`);
    });
  }
}
