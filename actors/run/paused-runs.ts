import { LRUCache } from "lru-cache";
import { type Folded, Journal, type JournalHost, PRUNED } from "../journal/journal.ts";
import { LARGE_BYTES, MAX_STORED_BYTES } from "../journal/read-run.ts";

/** The most runs that are kept, and about the most that their journals may come to. */
const MAX_RUNS = 1000;
const MAX_BYTES = Math.min(32 * 2 ** 20, Math.floor(MAX_STORED_BYTES / 4));
/** So the data of a run that another process has deleted does not linger here. */
const KEEP_MS = 60_000;

/**
 * The states of runs that pause often and last paused here, so that each resume need not read all that came before.
 * Nothing depends on it: a state is used only with what the store has gained since, and by one journal at a time.
 */
export class PausedRuns {
  readonly #host: JournalHost;
  readonly #kept = new LRUCache<string, Folded>({
    max: MAX_RUNS,
    maxSize: MAX_BYTES,
    sizeCalculation: ({ state }) => Math.ceil(state.bytes) + 1,
    ttl: KEEP_MS,
    ttlAutopurge: true,
  });

  constructor(host: JournalHost) {
    this.#host = host;
  }

  keep(journal: Journal): void {
    const folded = journal.state.isOver ? undefined : journal.retire();
    if (folded) this.#kept.set(folded.state.id, folded);
  }

  /** The run's journal as the store has it now, if its state is here and no other process has worked on it since. */
  async take(id: string): Promise<Journal | undefined> {
    const folded = this.#kept.get(id);
    if (!folded) return undefined;
    this.#kept.delete(id);
    const page = await this.#host.store.read(id, folded.head, LARGE_BYTES);
    const isStale = page.isTooLarge || page.entries.some(({ type }) => type === "run.claimed" || type === PRUNED.type);
    return isStale ? undefined : Journal.from(id, page, this.#host, folded);
  }
}
