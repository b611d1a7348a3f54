import { type Log, type LogAddress, logIdOf, type StoreConnection } from "../../actors/index.ts";
import type { Settings } from "../base/settings.ts";
import { Collection } from "./collection.ts";

/** The collections that one runtime has in memory. The least recently used make way, and are read again when needed. */
export class Collections {
  readonly #store: StoreConnection;
  readonly #settings: Settings;
  readonly #log: Log;
  /** Least recently used first. A collection grows after it is handed out, which a cache of fixed sizes would miss. */
  readonly #open = new Map<string, Collection<unknown>>();

  constructor(store: StoreConnection, settings: Settings, log: Log) {
    this.#store = store;
    this.#settings = settings;
    this.#log = log;
  }

  of<Data>(address: LogAddress): Collection<Data> {
    const id = logIdOf(address);
    const collection = this.#open.get(id) ?? new Collection(this.#store, address, this.#log);
    this.#open.delete(id);
    this.#makeRoom(collection.bytes);
    this.#open.set(id, collection);
    return collection as Collection<Data>;
  }

  /** Drops this process's copy, as after its log was erased by other means. */
  drop(id: string): void {
    this.#open.get(id)?.release();
    this.#open.delete(id);
  }

  close(): void {
    for (const id of this.#open.keys()) this.drop(id);
  }

  #makeRoom(needed: number): void {
    const { maxCollections, collectionBytes } = this.#settings;
    let bytes = needed;
    for (const collection of this.#open.values()) bytes += collection.bytes;
    for (const [id, collection] of this.#open) {
      if (this.#open.size < maxCollections && bytes <= collectionBytes) return;
      bytes -= collection.bytes;
      this.drop(id);
    }
  }
}
