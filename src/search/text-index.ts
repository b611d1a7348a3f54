import { queryTermsOf, termsOf } from "./words.ts";

/** BM25's usual constants: how soon a term's repeats stop counting, and how much a text's length counts against it. */
const K1 = 1.2;
const B = 0.75;

/** A posting is one small integer: a row, and in its low bits how often the row has the term. */
const COUNT_BITS = 6;
const MAX_COUNT = 2 ** COUNT_BITS - 1;

/** The length of a row that has been removed. Its postings are dropped when their term is next looked for. */
const REMOVED = -1;

/**
 * Ranks texts by BM25, scoring every match. A library's search, which makes an object or a row for each match, holds
 * the event loop dozens of times as long over a word that most texts have.
 */
export class TextIndex {
  /** By term, in the order of their rows. */
  readonly #postings = new Map<string, number[]>();
  /** By row. */
  readonly #lengths: number[] = [];
  #size = 0;
  #totalLength = 0;
  #scores = new Float64Array(0);

  /** Gives the text's row. Rows count up from 0, and none is used again. */
  add(text: string): number {
    const row = this.#lengths.length;
    const terms = termsOf(text);
    for (const term of terms) {
      const postings = this.#postings.get(term);
      const last = postings?.[postings.length - 1] as number;
      if (!postings) this.#postings.set(term, [(row << COUNT_BITS) + 1]);
      else if (last >>> COUNT_BITS !== row) postings.push((row << COUNT_BITS) + 1);
      else if ((last & MAX_COUNT) < MAX_COUNT) postings[postings.length - 1] = last + 1;
    }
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
    const matches = Array.from(queryTermsOf(query), (term) => this.#livePostings(term)).filter(({ length }) => length);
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

  #livePostings(term: string): readonly number[] {
    const postings = this.#postings.get(term) ?? [];
    const isRemoved = (posting: number): boolean => this.#lengths[posting >>> COUNT_BITS] === REMOVED;
    if (this.#size === this.#lengths.length || !postings.some(isRemoved)) return postings;
    const live = postings.filter((posting) => !isRemoved(posting));
    if (live.length > 0) this.#postings.set(term, live);
    else this.#postings.delete(term);
    return live;
  }

  /** By row. The next search uses the same array. */
  #score(matches: readonly (readonly number[])[]): Float64Array {
    const lengths = this.#lengths;
    if (this.#scores.length < lengths.length) this.#scores = new Float64Array(2 * lengths.length);
    const scores = this.#scores.fill(0, 0, lengths.length);
    const perLength = (K1 * B * this.#size) / this.#totalLength;
    for (const postings of matches) {
      const rarity = Math.log(1 + (this.#size - postings.length + 0.5) / (postings.length + 0.5));
      for (const posting of postings) {
        const row = posting >>> COUNT_BITS;
        const count = posting & MAX_COUNT;
        (scores[row] as number) += (rarity * count) / (count + K1 * (1 - B) + perLength * (lengths[row] as number));
      }
    }
    return scores;
  }
}
