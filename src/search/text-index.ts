import type { Database, Statement } from "better-sqlite3";
import { queryWords, spaced } from "./words.ts";

/** How many matches one expression scores at most. Past that, the newest are taken. */
const MAX_SCORED = 2000;
/** BM25 reads every match of each word, so common words are used only until they come to this many. */
const MAX_COMMON_MATCHES = 40_000;
/** How many of a query's words are used: the rarest. */
const MAX_WORDS = 32;

/** Ranks rows by BM25, in a time that hardly depends on how long the query is or how common its words are. */
export class TextIndex {
  readonly #insert: Statement<[bigint, string]>;
  readonly #delete: Statement<[bigint]>;
  readonly #count: Statement<[string], number>;
  readonly #best: Statement<[string, number], [number, number]>;
  /** Counting a common word is slow, and it stays common. */
  readonly #common = new Map<string, number>();

  constructor(db: Database) {
    db.exec(`CREATE VIRTUAL TABLE texts USING fts5(text, content='', contentless_delete=1,
      tokenize="porter unicode61 remove_diacritics 2 categories 'L* N* M*'")`);
    this.#insert = db.prepare("INSERT INTO texts (rowid, text) VALUES (?, ?)");
    this.#delete = db.prepare("DELETE FROM texts WHERE rowid = ?");
    this.#count = db.prepare<[string], number>("SELECT count(*) FROM texts WHERE texts MATCH ?").pluck();
    this.#best = db
      .prepare<[string, number], [number, number]>(
        `SELECT * FROM (SELECT rowid AS row, -bm25(texts) AS score FROM texts WHERE texts MATCH ?
           ORDER BY rowid DESC LIMIT ${MAX_SCORED}) ORDER BY score DESC, row DESC LIMIT ?`,
      )
      .raw();
  }

  add(row: number, text: string): void {
    this.#insert.run(BigInt(row), spaced(text));
  }

  remove(row: number): void {
    this.#delete.run(BigInt(row));
  }

  /** Rows that share a word with the query, best first. */
  find(query: string, limit: number): number[] {
    const { rare, common } = this.#wordsOf(query);
    const scores = new Map<number, number>();
    const score = (expression: string): void => {
      for (const [row, value] of this.#best.all(expression, limit))
        scores.set(row, Math.max(value, scores.get(row) ?? 0));
    };
    if (rare.length > 0) score(rare.join(" OR "));
    if (rare.length > 0 && common.length > 0) score(`(${rare.join(" OR ")}) AND (${common.join(" OR ")})`);
    if (common.length > 1) score(common.join(" AND "));
    if (common.length > 0 && scores.size < limit) score(common.join(" OR "));
    return [...scores]
      .sort((a, b) => b[1] - a[1])
      .slice(0, limit)
      .map(([row]) => row);
  }

  /** Every match of the rare words can be scored. */
  #wordsOf(query: string): { rare: string[]; common: string[] } {
    const counted = queryWords(query)
      .map((word) => `"${word}"`)
      .map((word) => ({ word, matches: this.#matchesOf(word) }))
      .filter(({ matches }) => matches > 0)
      .sort((a, b) => a.matches - b.matches);
    const rare: string[] = [];
    const common: string[] = [];
    let total = 0;
    for (const [rank, { word, matches }] of counted.slice(0, MAX_WORDS).entries()) {
      total += matches;
      if (total <= MAX_SCORED) rare.push(word);
      else if (total <= MAX_COMMON_MATCHES || rank === 0) common.push(word);
    }
    return { rare, common };
  }

  #matchesOf(word: string): number {
    const matches = this.#common.get(word) ?? this.#count.get(word) ?? 0;
    if (matches > MAX_SCORED) this.#common.set(word, matches);
    return matches;
  }
}
