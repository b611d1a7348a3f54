import type { Statement } from "better-sqlite3";
import type { Head } from "../../../actors/index.ts";
import { Watchers } from "../watchers.ts";
import type { Database } from "./database.ts";

/** How often a connection that is not writing looks for what others have appended. */
const POLL_MS = 20;

/** Tells watchers of what other connections append. Heads are one sequence for the whole file, so a gap shows it. */
export class SqliteChanges {
  readonly watchers = new Watchers();
  readonly #latest: Statement;
  readonly #between: Statement;
  readonly #poller: NodeJS.Timeout;
  #seen: Head;
  #hasWritten = false;

  constructor(db: Database) {
    this.#latest = db.prepare("SELECT coalesce(max(head), 0) FROM commits").pluck();
    this.#between = db
      .prepare("SELECT id FROM runs WHERE key IN (SELECT run FROM commits NOT INDEXED WHERE head > ? AND head <= ?)")
      .pluck();
    this.#seen = this.#latest.get() as Head;
    this.#poller = setInterval(() => this.#poll(), POLL_MS).unref();
  }

  /** This connection has made the heads from `first` to `last`, in one transaction. */
  written(first: Head, last: Head): void {
    this.#hasWritten = this.#catchUp(() => first - 1);
    if (this.#hasWritten) this.#seen = Math.max(this.#seen, last);
  }

  stop(): void {
    clearInterval(this.#poller);
  }

  /** One that is writing catches up as it does, and a poll could take its latest commit for another's. */
  #poll(): void {
    if (!this.#hasWritten) this.#catchUp(() => this.#latest.get() as Head);
    this.#hasWritten = false;
  }

  #catchUp(upTo: () => Head): boolean {
    try {
      const head = upTo();
      if (head <= this.#seen) return true;
      const changed = this.watchers.size > 0 ? (this.#between.all(this.#seen, head) as string[]) : [];
      this.#seen = head;
      for (const id of changed) this.watchers.notify(id);
      return true;
    } catch {
      // Nothing is marked as seen, so the next poll finds the same. A store that stays broken fails its next write.
      return false;
    }
  }
}
