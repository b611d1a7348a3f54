import { type Head, paced, type Summary, type Written } from "../../../actors/index.ts";
import { type Batched, Batcher } from "../batcher.ts";
import { toText } from "../entries-text.ts";
import { indexedWords, modelUsesIn } from "../indexing.ts";
import type { SqliteChanges } from "./changes.ts";
import { whenFree } from "./database.ts";
import { toCalls } from "./query-index.ts";
import type { Writer } from "./writer.ts";
import type { Append } from "./writes.ts";

/** What a row costs to write beyond its text, in characters of text. */
const ROW_SIZE = 1000;
/** Fewer are not worth an fsync of their own. */
const ENOUGH_APPENDS = 32;

/** One append that is too large for the disk, or for a quota, must not fail its neighbours. */
const TOO_LARGE = ["SQLITE_FULL", "SQLITE_TOOBIG", "SQLITE_IOERR_WRITE"];

/** Group commit: the appends of a batch share a transaction, and so one fsync. */
export class Appender {
  readonly #writer: Writer;
  readonly #changes: SqliteChanges;
  readonly #appends = new Batcher<Append, Head | undefined>((group) => this.#write(group), { enough: ENOUGH_APPENDS });

  constructor(writer: Writer, changes: SqliteChanges) {
    this.#writer = writer;
    this.#changes = changes;
  }

  async append(
    id: string,
    head: Head,
    entries: readonly Written[],
    summary: Summary | undefined,
    replaces: boolean,
  ): Promise<Head | undefined> {
    const words = summary && indexedWords(id, summary)?.join(" ");
    const append = { id, head, text: toText(entries), summary, replaces, words, calls: toCalls(modelUsesIn(entries)) };
    // The input and output need not go to the thread a second time.
    if (summary?.shown) append.summary = { ...summary, shown: undefined };
    return this.#appends.add(append);
  }

  flushed(): Promise<void> {
    return this.#appends.flushed();
  }

  async #write(group: readonly Batched<Append, Head | undefined>[]): Promise<void> {
    const appends = group.map(({ request }) => request);
    const size = appends.reduce((sum, { text }) => sum + text.length + ROW_SIZE, 0);
    try {
      const heads = await whenFree(() => this.#writer.write("commit", appends, size));
      const made = heads.filter((head) => head !== undefined);
      if (made.length > 0) this.#changes.written(made[0] as Head, made.at(-1) as Head);
      void paced(group.entries(), ([index, { resolve }]) => resolve(heads[index]));
    } catch (error) {
      if (group.length > 1 && TOO_LARGE.includes((error as { code: string }).code))
        await Promise.all(group.map((one) => this.#write([one])));
      else for (const { reject } of group) reject(error);
    }
  }
}
