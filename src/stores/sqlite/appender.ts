import type { Head, Summary, Written } from "../../../actors/journal/store.ts";
import { toText } from "../entries-text.ts";
import { type Database, whenFree } from "./database.ts";

interface Append {
  readonly id: string;
  readonly head: Head;
  readonly text: string;
  readonly summary: Summary | undefined;
  readonly replaces: boolean;
  resolve(head: Head | undefined): void;
  reject(error: unknown): void;
}

/** Group commit: all the appends of one turn of the event loop share a transaction, and so one fsync. */
export class Appender {
  readonly #commit: (group: readonly Append[]) => (Head | undefined)[];
  #waiting: Append[] = [];
  #flushed: Promise<void> | undefined;

  constructor(db: Database) {
    const end = db.prepare("SELECT key, (SELECT max(head) FROM commits WHERE run = key) FROM runs WHERE id = ?").raw();
    const create = db.prepare(
      "INSERT INTO runs (id, kind, agent, user_id, status, owner, due_at) VALUES (?, ?, ?, ?, ?, ?, ?)",
    );
    const update = db.prepare("UPDATE runs SET status = ?, owner = ?, due_at = ? WHERE key = ?");
    const relabel = db.prepare("UPDATE runs SET kind = ?, agent = ?, user_id = ? WHERE key = ?");
    const erase = db.prepare("DELETE FROM commits WHERE run = ? AND head < ?");
    const insert = db.prepare("INSERT INTO commits (run, entries) VALUES (?, ?)");

    const write = ({ id, head, text, summary, replaces }: Append): Head | undefined => {
      let [key, last] = (end.get(id) as [number | bigint, Head] | undefined) ?? [undefined, 0];
      if (last !== head) return undefined;
      if (summary) {
        const { kind, agent, userId = null, status = null, owner = null, dueAt = null } = summary;
        if (key === undefined) key = create.run(id, kind, agent, userId, status, owner, dueAt).lastInsertRowid;
        else update.run(status, owner, dueAt, key);
        if (replaces) relabel.run(kind, agent, userId, key);
      }
      // In this order, so that no head is ever used twice.
      const next = Number(insert.run(key, text).lastInsertRowid);
      if (replaces) erase.run(key, next);
      return next;
    };
    this.#commit = db.transaction((group: readonly Append[]) => group.map(write)).immediate;
  }

  append(
    id: string,
    head: Head,
    entries: readonly Written[],
    summary: Summary | undefined,
    replaces: boolean,
  ): Promise<Head | undefined> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ id, head, text: toText(entries), summary, replaces, resolve, reject });
      this.#flushed ??= new Promise((done) => setImmediate(() => done(this.#flush())));
    });
  }

  /** Resolves once the appends made so far have been written, or have failed. */
  async flushed(): Promise<void> {
    await this.#flushed;
  }

  async #flush(): Promise<void> {
    const group = this.#waiting;
    this.#waiting = [];
    this.#flushed = undefined;
    await this.#write(group);
  }

  async #write(group: readonly Append[]): Promise<void> {
    try {
      const heads = await whenFree(() => this.#commit(group));
      for (const [index, { resolve }] of group.entries()) resolve(heads[index]);
    } catch (error) {
      // One append that is too large for the disk, or for a quota, must not fail its neighbours.
      const tooLarge = ["SQLITE_FULL", "SQLITE_TOOBIG", "SQLITE_IOERR_WRITE"].includes(
        (error as { code: string }).code,
      );
      if (tooLarge && group.length > 1) await Promise.all(group.map((append) => this.#write([append])));
      else for (const { reject } of group) reject(error);
    }
  }
}
