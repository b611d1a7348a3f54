import type { Created, Entry } from "./entries.ts";
import { readJournal } from "./read-run.ts";
import type { Head, Page, StoreConnection, Written } from "./store.ts";

/** How many of the latest such runs can still be looked up. */
const MAX_REJECTIONS = 1000;

/**
 * Runs that found the queue full. They are kept in memory alone, so that a flood cannot fill the store and their
 * ids stay free. Reading through here finds them as well as stored runs.
 */
export class Rejections implements Pick<StoreConnection, "append" | "read"> {
  readonly #store: StoreConnection;
  readonly #journals = new Map<string, readonly Written[]>();

  constructor(store: StoreConnection) {
    this.#store = store;
  }

  async append(id: string, _head: Head, entries: readonly Written[]): Promise<Head> {
    this.#journals.set(id, entries);
    if (this.#journals.size > MAX_REJECTIONS) this.#journals.delete(this.#journals.keys().next().value as string);
    return entries.length;
  }

  drop(isDropped: (id: string, created: Created) => boolean): void {
    for (const [id, [created]] of this.#journals) if (isDropped(id, created as Created)) this.#journals.delete(id);
  }

  async read<Item extends Written = Entry>(id: string, head: Head): Promise<Page<Item>> {
    const page =
      head === 0 ? ((await readJournal(this.#store, id)) as Page<never>) : await this.#store.read<Item>(id, head);
    const entries = page.head === 0 && (this.#journals.get(id) as readonly Item[] | undefined);
    return entries ? { entries, head: entries.length } : page;
  }
}
