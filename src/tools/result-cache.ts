import { createHash } from "node:crypto";
import type { LRUCache } from "lru-cache";
import type { Encoded, Whose } from "../../actors/index.ts";
import { codec, encodedBytes } from "../base/codec.ts";
import { toText, tryToEncode } from "./result.ts";

/** What an entry costs beside its value, so that small results cannot grow the cache without bound. */
const ENTRY_BYTES = 256;

/** One runtime's recent results of `read` tools. They are kept encoded, so no run can change another's. */
export class ResultCache {
  readonly #maxBytes: number;
  #entries: Promise<LRUCache<string, { readonly value: Encoded; readonly whose: Whose }>> | undefined;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  /** The result kept for `identity`, or else that of `execute`. What it throws is not kept, nor is what `mayKeep` refuses. */
  async through(
    whose: Whose,
    identity: readonly unknown[],
    ttlMs: number,
    execute: () => unknown,
    mayKeep: () => boolean,
  ): Promise<unknown> {
    this.#entries ??= import("lru-cache").then(({ LRUCache }) => new LRUCache({ maxSize: this.#maxBytes }));
    const entries = await this.#entries;
    const key = createHash("sha256")
      .update(JSON.stringify(codec.encode([whose.tenantId, whose.userId, identity], "The cache key")))
      .digest("base64");
    const hit = entries.get(key);
    if (hit) return codec.decode(hit.value);

    const result = await execute();
    const value = mayKeep() && (toText(result).bytes ?? 0) <= this.#maxBytes ? tryToEncode(result) : undefined;
    if (value !== undefined)
      entries.set(key, { value, whose }, { ttl: ttlMs, size: ENTRY_BYTES + encodedBytes(value) });
    return result;
  }

  async forget(isForgotten: (whose: Whose) => boolean): Promise<void> {
    const entries = await this.#entries;
    for (const [key, entry] of [...(entries?.entries() ?? [])]) if (isForgotten(entry.whose)) entries?.delete(key);
    entries?.purgeStale();
  }
}
