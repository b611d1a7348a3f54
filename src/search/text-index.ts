import { queryTermsOf, termsOf } from "../base/words.ts";

/** A posting is one integer: a row, and in its low bits how often the row has the term. */
const COUNT_BITS = 6;
const MAX_COUNT = 2 ** COUNT_BITS - 1;
/** About what a term takes in the map. */
const TERM_BYTES = 64;

const rowOf = (posting: number): number => posting >>> COUNT_BITS;
const countOf = (posting: number): number => posting & MAX_COUNT;

/**
 * The rows that have each term. An array for each would take several times the text's own memory, so the lists share
 * one buffer. Each has a block whose size is a power of two, and which holds its length and then its postings.
 */
class Postings {
  readonly #blocks = new Map<string, number>();
  /** The blocks that lists have outgrown, by size. */
  readonly #free = new Map<number, number[]>();
  #buffer = new Uint32Array(256);
  #end = 0;

  /** About how much memory it holds. */
  get bytes(): number {
    return this.#buffer.byteLength + this.#blocks.size * TERM_BYTES;
  }

  /** Rows must come in order. */
  add(term: string, row: number): void {
    let block = this.#blocks.get(term);
    const length = block === undefined ? 0 : (this.#buffer[block] as number);
    if (block !== undefined) {
      const last = this.#buffer[block + length] as number;
      if (rowOf(last) === row) {
        if (countOf(last) < MAX_COUNT) this.#buffer[block + length] = last + 1;
        return;
      }
    }
    const isFull = ((length + 1) & length) === 0;
    if (block === undefined || isFull) {
      block = this.#grow(block, length + 1);
      this.#blocks.set(term, block);
    }
    this.#buffer[block] = length + 1;
    this.#buffer[block + length + 1] = (row << COUNT_BITS) + 1;
  }

  /** Good until the next `add`. */
  of(term: string): Uint32Array | undefined {
    const block = this.#blocks.get(term);
    return block === undefined ? block : this.#buffer.subarray(block + 1, block + 1 + (this.#buffer[block] as number));
  }

  /** Gives a block of twice the size, with the old one's contents. */
  #grow(old: number | undefined, size: number): number {
    const block = this.#free.get(2 * size)?.pop() ?? this.#allocate(2 * size);
    if (old === undefined) return block;
    this.#buffer.copyWithin(block, old, old + size);
    if (!this.#free.has(size)) this.#free.set(size, []);
    this.#free.get(size)?.push(old);
    return block;
  }

  #allocate(size: number): number {
    this.#end += size;
    if (this.#end > this.#buffer.length) {
      const larger = new Uint32Array(Math.ceil(1.5 * this.#end));
      larger.set(this.#buffer);
      this.#buffer = larger;
    }
    return this.#end - size;
  }
}

/** BM25's usual constants: how soon a term's repeats stop counting, and how much a text's length counts against it. */
const K1 = 1.2;
const B = 0.75;

/** The length of a row that has been removed. Its postings stay, and are passed over. */
const REMOVED = -1;

/**
 * Ranks texts by BM25, scoring every match. A library's search, which makes an object or a row for each match, holds
 * the event loop dozens of times as long over a word that most texts have.
 */
export class TextIndex {
  readonly #postings = new Postings();
  /** By row. */
  readonly #lengths: number[] = [];
  #size = 0;
  #totalLength = 0;
  #scores = new Float64Array(0);

  get bytes(): number {
    return this.#postings.bytes;
  }

  /** Gives the text's row. Rows count up from 0, and none is used again. */
  add(text: string): number {
    const row = this.#lengths.length;
    const terms = termsOf(text);
    for (const term of terms) this.#postings.add(term, row);
    this.#lengths.push(terms.length);
    this.#size++;
    this.#totalLength += terms.length;
    return row;
  }

  remove(row: number): void {
    this.#size--;
    this.#totalLength -= this.#lengths[row] as number;
    this.#lengths[row] = REMOVED;
  }

  /** The eligible rows that share a term with the query, best first. Of equals, the latest comes first. */
  find(query: string, limit: number, isEligible?: (row: number) => boolean): number[] {
    const matches = [...queryTermsOf(query)].map((term) => this.#postings.of(term)).filter((all) => all !== undefined);
    if (matches.length === 0) return [];
    const scores = this.#score(matches);
    const best: number[] = [];
    let toBeat = 0;
    for (let row = this.#lengths.length - 1; row >= 0; row--) {
      const score = scores[row] as number;
      if (score <= toBeat || isEligible?.(row) === false) continue;
      let rank = Math.min(best.length, limit - 1);
      for (; rank > 0 && (scores[best[rank - 1] as number] as number) < score; rank--)
        best[rank] = best[rank - 1] as number;
      best[rank] = row;
      if (best.length === limit) toBeat = scores[best[limit - 1] as number] as number;
    }
    return best;
  }

  /** By row. The next search uses the same array. */
  #score(matches: readonly Uint32Array[]): Float64Array {
    const lengths = this.#lengths;
    if (this.#scores.length < lengths.length) this.#scores = new Float64Array(2 * lengths.length);
    const scores = this.#scores.fill(0, 0, lengths.length);
    const perLength = (K1 * B * this.#size) / this.#totalLength;
    for (const postings of matches) {
      const rows = this.#countLive(postings);
      const rarity = Math.log(1 + (this.#size - rows + 0.5) / (rows + 0.5));
      for (let at = 0; at < postings.length; at++) {
        const row = rowOf(postings[at] as number);
        const count = countOf(postings[at] as number);
        const length = lengths[row] as number;
        if (length !== REMOVED)
          (scores[row] as number) += (rarity * count) / (count + K1 * (1 - B) + perLength * length);
      }
    }
    return scores;
  }

  #countLive(postings: Uint32Array): number {
    if (this.#size === this.#lengths.length) return postings.length;
    let count = 0;
    for (const posting of postings) if (this.#lengths[rowOf(posting)] !== REMOVED) count++;
    return count;
  }
}
