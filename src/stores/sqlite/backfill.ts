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
import { QueryIndex, toCalls } from "./query-index.ts";

/** How many runs share a transaction. */
const BATCH = 500;

interface Described {
  readonly key: number;
  readonly words: string;
  readonly calls: string | null;
  readonly summary: Partial<Summary>;
}

/** Indexes the runs that 0.1.0 stored, whose `created_at` is -1. If it is cut short, the next to open the store goes on. */
export async function backfill(db: Database, store: StoreConnection, presenter: Presenter | undefined): Promise<void> {
  const next = (): [key: number, id: string][] =>
    db.prepare(`SELECT key, id FROM runs WHERE kind = 'run' AND created_at = -1 LIMIT ${BATCH}`).raw().all() as never;
  for (let rows = await whenFree(next); rows.length > 0; rows = await whenFree(next)) {
    const runs: Described[] = [];
    for (const [key, id] of rows) runs.push({ key, ...(await describe(id, store, presenter)) });
    await whenFree(() => db.transaction(() => write(db, runs)).immediate());
  }
}

async function describe(
  id: string,
  store: StoreConnection,
  presenter: Presenter | undefined,
): Promise<Omit<Described, "key">> {
  try {
    const page = await store.read<Entry>(id, 0, MAX_READ_BYTES);
    const { summary } = Journal.from(id, page, { store, presenter, tell() {} });
    return {
      summary,
      words: indexedWords(id, summary)?.join(" ") ?? ANY_WORD,
      calls: toCalls(modelUsesIn(page.entries)),
    };
  } catch (error) {
    if (!isTroupeError(error) || error.code === "STORE_FAILED") throw error;
    return { summary: {}, words: ANY_WORD, calls: null };
  }
}

function write(db: Database, runs: readonly Described[]): void {
  const update = db.prepare(
    `UPDATE runs SET created_at = ?, session_id = ?, is_child = ?, is_waiting = ?
     WHERE key = ? AND kind = 'run' AND created_at = -1`,
  );
  // Another process may have come first.
  const updated = runs.filter(({ key, summary }) => {
    const { createdAt = 0, sessionId = null, isChild = false, isWaiting = false } = summary;
    return update.run(createdAt, sessionId, Number(isChild), Number(isWaiting), key).changes > 0;
  });
  new QueryIndex(db).addOlder(updated);
}
