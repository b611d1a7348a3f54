import {
  type Entry,
  Journal,
  MAX_READ_BYTES,
  type Presenter,
  type StoreConnection,
  type Summary,
} from "../../../actors/index.ts";
import { isTroupeError } from "../../../machines/error.ts";
import { ANY_WORD, indexedWords, modelUsesIn } from "../indexing.ts";
import { type Database, whenFree } from "./database.ts";
import { type Indexed, QueryIndex } from "./query-index.ts";

/** How many runs share a transaction. */
const BATCH = 500;

interface Described extends Indexed {
  readonly summary: Partial<Summary>;
}

/** Indexes the runs that 0.1.0 stored, whose `created_at` is -1. If it is cut short, the next to open the store goes on. */
export async function backfill(db: Database, store: StoreConnection, presenter: Presenter | undefined): Promise<void> {
  const next = (): [key: number, id: string][] =>
    db.prepare(`SELECT key, id FROM runs WHERE kind = 'run' AND created_at = -1 LIMIT ${BATCH}`).raw().all() as never;
  for (let rows = await whenFree(next); rows.length > 0; rows = await whenFree(next)) {
    const runs = new Map<number, Described>();
    for (const [key, id] of rows) runs.set(key, await describe(id, store, presenter));
    await whenFree(() => db.transaction(() => write(db, runs)).immediate());
  }
}

async function describe(id: string, store: StoreConnection, presenter: Presenter | undefined): Promise<Described> {
  try {
    const page = await store.read<Entry>(id, 0, MAX_READ_BYTES);
    const { summary } = Journal.from(id, page, { store, presenter, tell() {} });
    return { summary, words: indexedWords(id, summary)?.join(" ") ?? ANY_WORD, uses: modelUsesIn(page.entries) };
  } catch (error) {
    if (!isTroupeError(error) || error.code === "STORE_FAILED") throw error;
    return { summary: {}, words: ANY_WORD, uses: [] };
  }
}

function write(db: Database, runs: ReadonlyMap<number, Described>): void {
  const index = new QueryIndex(db);
  const update = db.prepare(
    `UPDATE runs SET created_at = ?, session_id = ?, is_child = ?, is_waiting = ?
     WHERE key = ? AND kind = 'run' AND created_at = -1`,
  );
  for (const [key, run] of runs) {
    const { createdAt = 0, sessionId = null, isChild = false, isWaiting = false } = run.summary;
    // Another process may have come first.
    if (update.run(createdAt, sessionId, Number(isChild), Number(isWaiting), key).changes > 0) index.add(key, 0, run);
  }
  index.merge();
}
