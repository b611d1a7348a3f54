import type { Database, Statement } from "better-sqlite3";

/** sqlite-vec sets room aside for this many vectors at a time. Most users have few. */
const CHUNK_SIZE = 64;

const bytesOf = (floats: string): Buffer => Buffer.from(floats, "base64");

/** The vectors of one space, searched exactly. */
export class VectorIndex {
  readonly #insert: Statement<[bigint, Buffer]>;
  readonly #delete: Statement<[bigint]>;
  readonly #nearest: Statement<[Buffer, number], number>;

  constructor(db: Database, table: string, sample: string) {
    const dimensions = bytesOf(sample).length / Float32Array.BYTES_PER_ELEMENT;
    // For vectors of length 1, plain distance gives the order of cosine similarity, and is quicker.
    db.exec(`CREATE VIRTUAL TABLE ${table} USING vec0(vector float[${dimensions}], chunk_size=${CHUNK_SIZE})`);
    this.#insert = db.prepare(`INSERT INTO ${table} (rowid, vector) VALUES (?, ?)`);
    this.#delete = db.prepare(`DELETE FROM ${table} WHERE rowid = ?`);
    this.#nearest = db
      .prepare<[Buffer, number], number>(`SELECT rowid FROM ${table} WHERE vector MATCH ? AND k = ? ORDER BY distance`)
      .pluck();
  }

  add(row: number, floats: string): void {
    this.#insert.run(BigInt(row), bytesOf(floats));
  }

  remove(row: number): void {
    this.#delete.run(BigInt(row));
  }

  find(floats: string, limit: number): number[] {
    return this.#nearest.all(bytesOf(floats), limit);
  }
}

export function cosine(a: string, b: string): number {
  const [x, y] = [bytesOf(a), bytesOf(b)];
  let sum = 0;
  for (let at = 0; at < x.length; at += Float32Array.BYTES_PER_ELEMENT) sum += x.readFloatLE(at) * y.readFloatLE(at);
  // 32-bit floats are good for about six places, and a text must be exactly as similar to itself as 1.
  return Number(sum.toFixed(6));
}
