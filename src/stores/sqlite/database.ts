import { mkdirSync, realpathSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type Sqlite from "better-sqlite3";
import { FORMAT_VERSION } from "../../../actors/index.ts";
import { TroupeError } from "../../../machines/error.ts";
import { isKnownFormat } from "../formats.ts";

export type Driver = typeof Sqlite;
export type Database = Sqlite.Database;

/** "Trou": marks the file as ours, so that another program's database is never written to. */
const APPLICATION_ID = 0x54726f75;

/** SQLite waits for a lock by blocking its thread, so it may do so only this long at a time. */
const BLOCK_MS = 10;
/** How long another process may hold the write lock before a write here fails. */
const MAX_BUSY_MS = 30_000;

// `commits` is the truth: one row an append. `runs` indexes it, and is written in the same transaction.
const SCHEMA = `
  CREATE TABLE runs (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    agent TEXT NOT NULL,
    user_id TEXT,
    status TEXT,
    owner TEXT,
    due_at INTEGER
  );
  CREATE INDEX runs_by_status ON runs (status);
  CREATE INDEX runs_by_kind ON runs (kind);
  CREATE INDEX runs_by_agent ON runs (agent);
  CREATE INDEX runs_by_user ON runs (user_id) WHERE user_id IS NOT NULL;
  CREATE INDEX runs_due ON runs (owner, due_at) WHERE due_at IS NOT NULL;
  CREATE TABLE commits (head INTEGER PRIMARY KEY, run INTEGER NOT NULL, entries TEXT NOT NULL);
  CREATE INDEX commits_by_run ON commits (run);
  CREATE TABLE leases (owner TEXT PRIMARY KEY, until INTEGER NOT NULL, holder TEXT) WITHOUT ROWID;
  PRAGMA application_id = ${APPLICATION_ID};
  PRAGMA user_version = ${FORMAT_VERSION};
`;

/** Opens the file, making it if need be. One in a format that this version does not know is refused untouched. */
export async function openDatabase(Driver: Driver, path: string): Promise<Database> {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const db = new Driver(path, { timeout: BLOCK_MS });
  try {
    await whenFree(() => {
      const isNew = db.transaction(() => isEmpty(db, path))();
      db.pragma("journal_mode = WAL");
      makeDurable(db);
      if (isNew) db.transaction(() => isEmpty(db, path) && db.exec(SCHEMA)).immediate();
    });
    return db;
  } catch (error) {
    db.close();
    if ((error as { code?: unknown }).code !== "SQLITE_NOTADB") throw error;
    throw new TroupeError("STORE_FORMAT", `${path} is not a database. Give Troupe a file of its own.`);
  }
}

/** Which file a store has open, whatever its path comes to lead to. */
export interface StoreFile {
  readonly path: string;
  readonly inode: bigint;
}

export function fileOf(db: Database): StoreFile {
  const path = realpathSync(db.name);
  return { path, inode: statSync(path, { bigint: true }).ino };
}

/** A second connection to a store that is open. */
export function reopenDatabase(Driver: Driver, { path, inode }: StoreFile): Database {
  const db = new Driver(path, { timeout: BLOCK_MS, fileMustExist: true });
  if (fileOf(db).inode === inode) return db;
  db.close();
  throw new Error(`${path} has been replaced since the store was opened`);
}

/**
 * Gives a check that the store's file and its write-ahead log are still where a restart would look for them. SQLite
 * itself goes on writing to files that have been deleted.
 */
export function watchFiles({ path }: StoreFile): () => void {
  const inodeOf = (file: string): bigint | undefined => statSync(file, { bigint: true, throwIfNoEntry: false })?.ino;
  const files = [path, `${path}-wal`].map((file) => ({ file, inode: inodeOf(file) }));
  return () => {
    for (const { file, inode } of files) {
      if (inodeOf(file) === inode) continue;
      const message = `${file} has been deleted, moved or replaced, so nothing more can be stored. Restart this process.`;
      throw new TroupeError("STORE_FAILED", message);
    }
  };
}

/**
 * The last connection to close deletes the write-ahead log, and SQLite knows the last by locks, which a process drops
 * by copying the store's files. A connection that cannot write deletes nothing, so here one of those closes last.
 */
export function closeKeepingLog(Driver: Driver, db: Database): void {
  const reader = new Driver(db.name, { readonly: true, timeout: BLOCK_MS });
  try {
    formatOf(reader);
    db.close();
  } finally {
    reader.close();
  }
}

export function makeDurable(db: Database): void {
  db.pragma("synchronous = FULL");
  // On macOS a plain fsync leaves the data in the drive's cache.
  db.pragma("fullfsync = ON");
  // What is deleted is overwritten, and not only marked as free.
  db.pragma("secure_delete = ON");
}

function isEmpty(db: Database, path: string): boolean {
  const application = db.pragma("application_id", { simple: true });
  if (application === 0 && !db.prepare("SELECT 1 FROM sqlite_schema").get()) return true;
  if (application !== APPLICATION_ID) {
    throw new TroupeError("STORE_FORMAT", `${path} is another program's database. Give Troupe a file of its own.`);
  }
  const version = formatOf(db);
  if (isKnownFormat(version)) return false;
  throw new TroupeError(
    "STORE_FORMAT",
    `${path} has format version ${version}, and this Troupe reads up to version ${FORMAT_VERSION}. Upgrade Troupe to open it.`,
  );
}

export function formatOf(db: Database): number {
  return db.pragma("user_version", { simple: true }) as number;
}

export function isBusy(error: unknown): boolean {
  return String((error as { code?: unknown })?.code).startsWith("SQLITE_BUSY");
}

/** Does `work`, waiting without blocking for as long as another process has the database locked. */
export async function whenFree<Result>(work: () => Result | Promise<Result>): Promise<Result> {
  for (let since: number | undefined; ; await sleep(1 + Math.random() * 4)) {
    try {
      return await work();
    } catch (error) {
      since ??= performance.now();
      if (!isBusy(error) || performance.now() - since > MAX_BUSY_MS) throw error;
    }
  }
}
