import { type Head, paced, type Summary, type Written } from "../../../actors/index.ts";
import { toText } from "../entries-text.ts";
import { indexedWords, modelUsesIn } from "../indexing.ts";
import type { SqliteChanges } from "./changes.ts";
import { whenFree } from "./database.ts";
import type { Writer } from "./writer.ts";
import type { Append } from "./writes.ts";

/** What a row costs to write beyond its text, in characters of text. */
const ROW_SIZE = 1000;

interface QueuedAppend {
  readonly append: Append;
  resolve(head: Head | undefined): void;
  reject(error: unknown): void;
}

/**
 * Group commit: the appends of one turn of the event loop, or all that come during the commit before, share a
 * transaction, and so one fsync.
 */
export class Appender {
  readonly #writer: Writer;
  readonly #changes: SqliteChanges;
  #waiting: QueuedAppend[] = [];
  #flushed: Promise<void> | undefined;

  constructor(writer: Writer, changes: SqliteChanges) {
    this.#writer = writer;
    this.#changes = changes;
  }

  append(
    id: string,
    head: Head,
    entries: readonly Written[],
    summary: Summary | undefined,
    replaces: boolean,
  ): Promise<Head | undefined> {
    return new Promise((resolve, reject) => {
      const words = summary && indexedWords(id, summary)?.join(" ");
      const append = { id, head, text: toText(entries), summary, replaces, words, uses: modelUsesIn(entries) };
      // The input and output need not go to the thread a second time.
      if (summary?.shown) append.summary = { ...summary, shown: undefined };
      this.#waiting.push({ append, resolve, reject });
      this.#flushed ??= this.#flush();
    });
  }

  /** Resolves once the appends made so far have been written, or have failed. */
  async flushed(): Promise<void> {
    await this.#flushed;
  }

  async #flush(): Promise<void> {
    while (this.#waiting.length > 0) {
      await new Promise(setImmediate);
      const group = this.#waiting;
      this.#waiting = [];
      await this.#write(group);
    }
    this.#flushed = undefined;
  }

  async #write(group: readonly QueuedAppend[]): Promise<void> {
    const appends = group.map(({ append }) => append);
    const size = appends.reduce((sum, { text }) => sum + text.length + ROW_SIZE, 0);
    try {
      const heads = await whenFree(() => this.#writer.write("commit", appends, size));
      const made = heads.filter((head) => head !== undefined);
      if (made.length > 0) this.#changes.written(made[0] as Head, made.at(-1) as Head);
      void paced(group.entries(), ([index, { resolve }]) => resolve(heads[index]));
    } catch (error) {
      // One append that is too large for the disk, or for a quota, must not fail its neighbours.
      const tooLarge = ["SQLITE_FULL", "SQLITE_TOOBIG", "SQLITE_IOERR_WRITE"].includes(
        (error as { code: string }).code,
      );
      if (tooLarge && group.length > 1) await Promise.all(group.map((one) => this.#write([one])));
      else for (const { reject } of group) reject(error);
    }
  }
}
