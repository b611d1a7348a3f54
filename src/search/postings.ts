/** A posting is one integer: a row, and in its low bits how often the row has the term. */
const COUNT_BITS = 6;
const MAX_COUNT = 2 ** COUNT_BITS - 1;
/** About what a term takes in the map. */
const TERM_BYTES = 64;

export const rowOf = (posting: number): number => posting >>> COUNT_BITS;
export const countOf = (posting: number): number => posting & MAX_COUNT;

/**
 * The rows that have each term. An array for each would take several times the text's own memory, so the lists share
 * one buffer. Each has a block whose size is a power of two, and which holds its length and then its postings.
 */
export class Postings {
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
