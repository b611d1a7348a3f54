// The thread that writes loads this too, so it imports little.
import type { Statement } from "better-sqlite3";
import type { Head, ModelUse } from "../../../actors/index.ts";
import type { Database } from "./database.ts";

/** After how many appends new words move into the word index. It writes a segment for each commit, however small. */
const MERGE_EVERY = 256;

/** What an append adds to the index of words and of model calls. */
export interface Indexed {
  /** With spaces between them. They take the place of the run's earlier ones. */
  readonly words: string | undefined;
  readonly uses: readonly ModelUse[];
}

/** Writes `words`, `new_words` and `model_calls`, in the caller's transaction. */
export class QueryIndex {
  readonly #addWords: Statement;
  readonly #addUse: Statement;
  readonly #merge: readonly Statement[];
  readonly #erase: readonly Statement[];

  constructor(db: Database) {
    const prepare = (text: string): Statement => db.prepare(text);
    // The words of a run at work are about to change.
    const idle = "new_words WHERE (SELECT owner FROM runs WHERE key = run) IS NULL";
    this.#addWords = prepare("INSERT OR REPLACE INTO new_words VALUES (?, ?)");
    this.#addUse = prepare("INSERT INTO model_calls VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)");
    this.#merge = [`INSERT OR REPLACE INTO words (rowid, list) SELECT * FROM ${idle}`, `DELETE FROM ${idle}`].map(
      prepare,
    );
    this.#erase = ["words WHERE rowid", "new_words WHERE run", "model_calls WHERE run"].map((rows) =>
      prepare(`DELETE FROM ${rows} = ?`),
    );
  }

  add(key: number, head: Head, { words, uses }: Indexed): void {
    if (words !== undefined) this.#addWords.run(key, words);
    for (const [n, { at, agent = null, model, inputTokens, outputTokens, costUsd = null }] of uses.entries())
      this.#addUse.run(key, head, n, at, agent, model, inputTokens, outputTokens, costUsd);
    if (head > 0 && head % MERGE_EVERY === 0) this.merge();
  }

  merge(): void {
    for (const statement of this.#merge) statement.run();
  }

  erase(key: number): void {
    for (const statement of this.#erase) statement.run(BigInt(key));
  }
}
