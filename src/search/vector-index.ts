import Sqlite, { type Statement } from "better-sqlite3";
import { load as loadVectorSearch } from "sqlite-vec";

/** sqlite-vec sets room aside for this many vectors at a time. Most users have few. */
const CHUNK_SIZE = 64;

const bytesOf = (floats: string): Buffer => Buffer.from(floats, "base64");

/** The vectors of one space, searched exactly. */
export class VectorIndex {
  readonly #db = new Sqlite(":memory:");
  readonly #insert: Statement<[bigint, Buffer]>;
  readonly #delete: Statement<[bigint]>;
  readonly #nearest: Statement<[Buffer, number], number>;
  /** How many rows it has been given. */
  rows = 0;

  constructor(sample: string) {
    const db = this.#db;
    const dimensions = bytesOf(sample).length / Float32Array.BYTES_PER_ELEMENT;
    loadVectorSearch(db);
    // For vectors of length 1, plain distance gives the order of cosine similarity, and is quicker.
    db.exec(`CREATE VIRTUAL TABLE vectors USING vec0(vector float[${dimensions}], chunk_size=${CHUNK_SIZE})`);
    this.#insert = db.prepare("INSERT INTO vectors (rowid, vector) VALUES (?, ?)");
    this.#delete = db.prepare("DELETE FROM vectors WHERE rowid = ?");
    this.#nearest = db
      .prepare<[Buffer, number], number>("SELECT rowid FROM vectors WHERE vector MATCH ? AND k = ? ORDER BY distance")
      .pluck();
  }

  /** Takes the next rows, of which some may have no vector. */
  append(rows: readonly (string | undefined)[]): void {
    this.#db.transaction(() => {
      for (const [at, floats] of rows.entries()) if (floats) this.#insert.run(BigInt(this.rows + at), bytesOf(floats));
    })();
    this.rows += rows.length;
  }

  remove(row: number): void {
    this.#delete.run(BigInt(row));
  }

  find(floats: string, limit: number): number[] {
    return this.#nearest.all(bytesOf(floats), limit);
  }

  close(): void {
    this.#db.close();
  }
}
