import Sqlite from "better-sqlite3";
import { load as loadVectorSearch } from "sqlite-vec";
import type { Vector } from "./embedder.ts";
import { floatsIn, type Put, type Records } from "./records.ts";
import { TextIndex } from "./text-index.ts";
import { cosine, VectorIndex } from "./vector-index.ts";

/** Reciprocal rank fusion's usual constant: the higher, the less a first place counts over a second. */
const FUSION_RANK = 60;
/** How many candidates each kind of search gives to the fusion, at least. */
const MIN_CANDIDATES = 20;
/** How long indexing may hold the event loop at a time. */
const SLICE_MS = 10;

export interface Ranked {
  readonly put: Put;
  readonly score: number;
  readonly similarity: number | undefined;
}

/** One process's index of a collection, in memory. It is derived, and catches up with the records at each search. */
export class LocalIndex {
  readonly records: Records;
  readonly #db = new Sqlite(":memory:");
  readonly #texts = new TextIndex(this.#db);
  readonly #spaces = new Map<string, VectorIndex>();
  readonly #rows = new Map<string, number>();
  readonly #puts = new Map<number, Put>();
  readonly #changed: Set<string>;
  #lastRow = 0;

  constructor(records: Records) {
    this.records = records;
    this.#changed = new Set(records.byId.keys());
    records.changed = this.#changed;
  }

  /** Indexes changed records for a short while, and says whether that was all of them. */
  catchUp(): boolean {
    if (this.#changed.size > 0) this.#db.transaction(() => this.#indexUntil(performance.now() + SLICE_MS))();
    return this.#changed.size === 0;
  }

  /** Only for an index that has just caught up. */
  find(text: string | undefined, vector: Vector | undefined, limit: number): Ranked[] {
    const candidates = Math.max(limit, MIN_CANDIDATES);
    const rankings: number[][] = [];
    if (text !== undefined) rankings.push(this.#texts.find(text, candidates));
    if (vector) rankings.push(this.#indexOf(vector).find(vector.floats, candidates));

    const scores = new Map<number, number>();
    for (const rows of rankings) {
      for (const [rank, row] of rows.entries()) {
        scores.set(row, (scores.get(row) ?? 0) + FUSION_RANK / (FUSION_RANK + rank) / rankings.length);
      }
    }
    return [...scores]
      .sort((a, b) => b[1] - a[1])
      .slice(0, limit)
      .map(([row, score]) => {
        const put = this.#puts.get(row) as Put;
        const floats = vector && floatsIn(put, vector.space);
        return { put, score, similarity: vector && floats ? cosine(floats, vector.floats) : undefined };
      });
  }

  close(): void {
    this.records.changed = undefined;
    this.#db.close();
  }

  #indexUntil(time: number): void {
    for (const id of this.#changed) {
      const row = this.#rows.get(id);
      if (row !== undefined) this.#remove(row, this.#puts.get(row) as Put);
      const put = this.records.byId.get(id);
      if (put) this.#add(++this.#lastRow, put);
      this.#changed.delete(id);
      if (performance.now() > time) return;
    }
  }

  #add(row: number, put: Put): void {
    this.#rows.set(put.id, row);
    this.#puts.set(row, put);
    this.#texts.add(row, put.text);
    for (const { space, floats } of put.vectors) this.#spaces.get(space)?.add(row, floats);
  }

  #remove(row: number, { id, vectors }: Put): void {
    this.#rows.delete(id);
    this.#puts.delete(row);
    this.#texts.remove(row);
    for (const { space } of vectors) this.#spaces.get(space)?.remove(row);
  }

  #indexOf({ space, floats: sample }: Vector): VectorIndex {
    const known = this.#spaces.get(space);
    if (known) return known;
    if (this.#spaces.size === 0) loadVectorSearch(this.#db);
    const index = new VectorIndex(this.#db, `vectors${this.#spaces.size}`, sample);
    this.#db.transaction(() => {
      for (const [row, put] of this.#puts) {
        const floats = floatsIn(put, space);
        if (floats) index.add(row, floats);
      }
    })();
    this.#spaces.set(space, index);
    return index;
  }
}
