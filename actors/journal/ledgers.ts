import { type Ledger, type LedgerEntry, LedgerState } from "./ledger.ts";
import { type LogAddress, logIdOf, SharedLog } from "./shared-log.ts";
import type { StoreConnection } from "./store.ts";

/** How many ledgers are kept folded in memory. Another is read again when it is next used. */
const MAX_LEDGERS_KEPT = 256;

/** The ledgers that this process has used lately, and those who wait for them to change. */
export class Ledgers {
  readonly #store: StoreConnection;
  readonly #kept = new Map<string, Ledger>();
  readonly #listeners = new Map<string, Set<() => void>>();

  constructor(store: StoreConnection) {
    this.#store = store;
  }

  at(address: LogAddress): Ledger {
    const id = logIdOf(address);
    const ledger = this.#kept.get(id) ?? new SharedLog(this.#store, address, () => new LedgerState());
    this.#kept.delete(id);
    this.#kept.set(id, ledger);
    if (this.#kept.size > MAX_LEDGERS_KEPT) this.#kept.delete(this.#kept.keys().next().value as string);
    return ledger;
  }

  /** Appends what `decide` makes of the latest state, and says whether that was anything. */
  async write(ledger: Ledger, decide: (state: LedgerState) => readonly LedgerEntry[]): Promise<boolean> {
    let entries: readonly LedgerEntry[] = [];
    await ledger.decide((state) => {
      entries = decide(state);
      return entries;
    });
    if (entries.length === 0) return false;
    for (const listener of this.#listeners.get(ledger.id) ?? []) listener();
    return true;
  }

  /** Calls back soon after any process appends to the ledger. */
  watch({ id }: Ledger, listener: () => void): () => void {
    const listeners = (this.#listeners.get(id) ?? new Set()).add(listener);
    this.#listeners.set(id, listeners);
    const unwatch = this.#store.watch(id, listener);
    return () => {
      unwatch();
      if (listeners.delete(listener) && listeners.size === 0) this.#listeners.delete(id);
    };
  }
}
