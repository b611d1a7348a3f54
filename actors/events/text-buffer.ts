/** How many pieces are kept apart. Each costs far more than its characters until it is joined to the others. */
const MAX_LOOSE_PIECES = 1024;

/** Text that arrives in small pieces, in memory close to its own size. */
export class TextBuffer {
  length = 0;
  #joined = "";
  #pieces: string[] = [];

  add(piece: string): void {
    this.length += piece.length;
    if (this.#pieces.push(piece) >= MAX_LOOSE_PIECES) this.toString();
  }

  toString(): string {
    this.#joined += this.#pieces.join("");
    this.#pieces = [];
    return this.#joined;
  }
}
