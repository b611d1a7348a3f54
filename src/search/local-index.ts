import type { Vector } from "./embedder.ts";
import { floatsIn, type Put, type Records } from "./records.ts";
import { TextIndex } from "./text-index.ts";
import type { VectorIndex } from "./vector-index.ts";

/** Reciprocal rank fusion's usual constant: the higher, the less a first place counts over a second. */
const FUSION_RANK = 60;
/** How many candidates each kind of search gives to the fusion, at least. */
const MIN_CANDIDATES = 20;
/** How long indexing may hold the event loop at a time. */
const SLICE_MS = 10;
/** How many vectors are indexed between two looks at the clock. */
const VECTOR_BATCH = 128;

/** One process's index of a collection, in memory. It is derived, and catches up with the records at each search. */
export class LocalIndex {
  readonly records: Records;
  readonly #texts = new TextIndex();
  readonly #spaces = new Map<string, VectorIndex>();
  readonly #rows = new Map<string, number>();
  /** By row. The gaps are bounded, since a log with many obsolete entries is written anew and gets a new index. */
  readonly #puts: (Put | undefined)[] = [];
  readonly #changed: Set<string>;

  constructor(records: Records) {
    this.records = records;
    this.#changed = new Set(records.byId.keys());
    records.changed = this.#changed;
  }

  /** About how much memory its words take. */
  get bytes(): number {
    return this.#texts.bytes;
  }

  /** Starts to index the space that this vector is in. The caller loads the class, which needs native code. */
  addSpace({ space, floats }: Vector, Index: typeof VectorIndex): void {
    if (!this.#spaces.has(space)) this.#spaces.set(space, new Index(floats));
  }

  /** Indexes changed records for a short while, and says whether that was all of them. */
  catchUp(): boolean {
    const until = performance.now() + SLICE_MS;
    for (const id of this.#changed) {
      if (performance.now() > until) return false;
      this.#update(id);
    }
    for (const [space, index] of this.#spaces) {
      while (index.rows < this.#puts.length) {
        if (performance.now() > until) return false;
        index.append(this.#puts.slice(index.rows, index.rows + VECTOR_BATCH).map((put) => put && floatsIn(put, space)));
      }
    }
    return true;
  }

  /** Best first. Only for an index that has just caught up. */
  find(text: string, vector: Vector | undefined, limit: number): Put[] {
    const candidates = Math.max(limit, MIN_CANDIDATES);
    const byMeaning = vector && this.#spaces.get(vector.space)?.find(vector.floats, candidates);
    const rows = byMeaning ? fused([this.#texts.find(text, candidates), byMeaning]) : this.#texts.find(text, limit);
    return rows.slice(0, limit).map((row) => this.#puts[row] as Put);
  }

  close(): void {
    this.records.changed = undefined;
    for (const index of this.#spaces.values()) index.close();
  }

  #update(id: string): void {
    this.#changed.delete(id);
    const old = this.#rows.get(id);
    if (old !== undefined) {
      this.#rows.delete(id);
      this.#puts[old] = undefined;
      this.#texts.remove(old);
      for (const index of this.#spaces.values()) index.remove(old);
    }
    const put = this.records.byId.get(id);
    if (!put) return;
    const row = this.#texts.add(put.text);
    this.#rows.set(id, row);
    this.#puts[row] = put;
  }
}

function fused(rankings: readonly (readonly number[])[]): number[] {
  const scores = new Map<number, number>();
  for (const rows of rankings) {
    for (const [rank, row] of rows.entries()) scores.set(row, (scores.get(row) ?? 0) + 1 / (FUSION_RANK + rank));
  }
  return [...scores].sort((a, b) => b[1] - a[1]).map(([row]) => row);
}
