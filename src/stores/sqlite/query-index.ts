// The thread that writes loads this too, so it imports little.
import type { Statement } from "better-sqlite3";
import type { Head, ModelUse } from "../../../actors/index.ts";
import type { Database } from "./database.ts";

/** After how many appends new words and model calls move into their indexes, which would cost each commit more pages. */
const MERGE_EVERY = 256;

const CALL_FIELDS = ["at", "agent", "model", "input_tokens", "output_tokens", "cost_usd"];
const CALL_COLUMNS = CALL_FIELDS.map((name, n) => `value ->> ${n} AS ${name}`);

/** As `commits` has them, beside the entries. */
export function toCalls(uses: readonly ModelUse[]): string | null {
  if (uses.length === 0) return null;
  return JSON.stringify(
    uses.map((use) => [use.at, use.agent, use.model, use.inputTokens, use.outputTokens, use.costUsd]),
  );
}

/** Rows for `model_calls`, from the commits after a head. */
function callsAfter(head: string): string {
  return `SELECT run, head, key AS n, ${CALL_COLUMNS} FROM commits NOT INDEXED, json_each(calls) WHERE head > ${head}`;
}

/** The model calls that have yet to be merged. Heads are handed out with no gaps, so the last merge can be worked out. */
export const NEW_CALLS = callsAfter(`(SELECT max(head) FROM commits) / ${MERGE_EVERY} * ${MERGE_EVERY}`);

/** Writes `words`, `new_words` and `model_calls`, in the caller's transaction. */
export class QueryIndex {
  readonly #db: Database;
  readonly #addWords: Statement;
  readonly #mergeCalls: Statement;
  readonly #mergeWords: readonly Statement[];
  readonly #erase: readonly Statement[];

  constructor(db: Database) {
    const prepare = (text: string): Statement => db.prepare(text);
    // The words of a run at work are about to change.
    const idle = "new_words WHERE (SELECT owner FROM runs WHERE key = run) IS NULL";
    this.#db = db;
    this.#addWords = prepare("INSERT OR REPLACE INTO new_words VALUES (?, ?)");
    this.#mergeCalls = prepare(`INSERT INTO model_calls ${callsAfter("?")}`);
    this.#mergeWords = [`INSERT OR REPLACE INTO words (rowid, list) SELECT * FROM ${idle}`, `DELETE FROM ${idle}`].map(
      prepare,
    );
    this.#erase = ["words WHERE rowid", "new_words WHERE run", "model_calls WHERE run"].map((rows) =>
      prepare(`DELETE FROM ${rows} = ?`),
    );
  }

  /** Follows each append. `words` have spaces between them, and take the place of the run's earlier ones. */
  add(key: number, head: Head, words: string | undefined): void {
    if (words !== undefined) this.#addWords.run(key, words);
    if (head % MERGE_EVERY !== 0) return;
    this.#mergeCalls.run(head - MERGE_EVERY);
    for (const statement of this.#mergeWords) statement.run();
  }

  /** For runs of format 1, whose commits have no `calls`. */
  addOlder(runs: readonly { key: number; words: string; calls: string | null }[]): void {
    const addCalls = this.#db.prepare(`INSERT INTO model_calls SELECT ?, 0, key, ${CALL_COLUMNS} FROM json_each(?)`);
    for (const { key, words, calls } of runs) {
      this.#addWords.run(key, words);
      addCalls.run(key, calls);
    }
    for (const statement of this.#mergeWords) statement.run();
  }

  erase(key: number): void {
    for (const statement of this.#erase) statement.run(BigInt(key));
  }
}
