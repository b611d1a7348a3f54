// The thread that writes loads this too, so it imports little.
import { realpathSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type Sqlite from "better-sqlite3";
import { TroupeError } from "../../../machines/error.ts";

export type Driver = typeof Sqlite;
export type Database = Sqlite.Database;

/** SQLite waits for a lock by blocking its thread, so it may do so only this long at a time. */
export const BLOCK_MS = 10;
/** How long another process may hold the write lock before a write here fails. */
const MAX_BUSY_MS = 30_000;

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
 * itself goes on writing to files that have been deleted. They are looked at only if their folder has changed, since on
 * Linux a `stat` of the log makes its next fsync write the inode too.
 */
export function watchFiles({ path }: StoreFile): () => void {
  const inodeOf = (file: string): bigint | undefined => statSync(file, { bigint: true, throwIfNoEntry: false })?.ino;
  const files = [path, `${path}-wal`].map((file) => ({ file, inode: inodeOf(file) }));
  const folder = dirname(path);
  let checked = Number.NaN;
  return () => {
    const changedAt = statSync(folder, { throwIfNoEntry: false })?.ctimeMs ?? Number.NaN;
    if (changedAt === checked) return;
    // A second change within one tick of the file system's clock, which may be of whole seconds, would not show.
    const isTickOver = Date.now() - changedAt > (changedAt % 1000 === 0 ? 2000 : 50);
    for (const { file, inode } of files) {
      if (inodeOf(file) === inode) continue;
      const message = `${file} has been deleted, moved or replaced, so nothing more can be stored. Restart this process.`;
      throw new TroupeError("STORE_FAILED", message);
    }
    if (isTickOver) checked = changedAt;
  };
}

/**
 * The last connection to close deletes the write-ahead log, and SQLite knows the last by locks, which a process drops
 * by copying the store's files. A connection that cannot write deletes nothing, so here one of those closes last.
 */
export function closeKeepingLog(Driver: Driver, db: Database): void {
  const reader = new Driver(db.name, { readonly: true, timeout: BLOCK_MS });
  try {
    formatVersionOf(reader);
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

export function formatVersionOf(db: Database): number {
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
