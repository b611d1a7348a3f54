import { LRUCache } from "lru-cache";
import {
  type Encoded,
  type LogAddress,
  logIdOf,
  type RecordKey,
  SharedLog,
  type StoreConnection,
  type Whose,
} from "../../../actors/index.ts";
import type { CacheKey } from "./options.ts";

/** How many caches a runtime keeps folded in memory. Another is read again when it is next used. */
const MAX_CACHES_KEPT = 256;
/** How full a cache is left when it overflows, so that it is not written anew for every answer. */
const REFILL = 0.75;

/** What a run found when it first looked. A resumed run reuses it, so a miss stays a miss once work has begun. */
export interface Lookup extends CacheKey {
  readonly hit?: Hit;
}

export interface Hit {
  readonly run: string;
  readonly output: Encoded;
  readonly similarity?: number;
}

/** The record in the journal of each run that has used the cache. */
export const LOOKUP_KEY: RecordKey<Lookup> = "cache";

export interface CachedAnswer extends CacheKey {
  readonly type: "answer.cached";
  /** The run that gave it. */
  readonly run: string;
  readonly expiresAt: number;
  readonly output: Encoded;
  readonly [carried: string]: unknown;
}

class CachedAnswers {
  /** Oldest first. */
  readonly all: CachedAnswer[] = [];
  bytes = 0;

  apply(answer: CachedAnswer): void {
    this.all.push(answer);
    this.bytes += bytesOf(answer);
  }
}

/** One user's cached answers from one agent. */
export class AnswerCache {
  readonly #log: SharedLog<CachedAnswer, CachedAnswers>;

  constructor(store: StoreConnection, address: LogAddress) {
    this.#log = new SharedLog(store, address, () => new CachedAnswers());
  }

  /** Newest first. */
  async answers(): Promise<CachedAnswer[]> {
    return (await this.#log.refresh()).all.filter(isFresh).reverse();
  }

  /** Returns false if the answer alone is over `maxBytes`. */
  async put(answer: CachedAnswer, maxBytes: number): Promise<boolean> {
    const size = bytesOf(answer);
    if (size > maxBytes) return false;
    let fits = true;
    await this.#log.decide(({ bytes }) => {
      fits = bytes + size <= maxBytes;
      return fits ? [answer] : [];
    });
    if (!fits) await this.#log.replace(({ all }) => [...newest(all.filter(isFresh), maxBytes * REFILL - size), answer]);
    return true;
  }

  /** Erases these runs' answers, and those that have expired. */
  async erase(runs: ReadonlySet<string> = new Set()): Promise<void> {
    const stays = (answer: CachedAnswer): boolean => isFresh(answer) && !runs.has(answer.run);
    if (!(await this.#log.refresh()).all.every(stays)) await this.#log.replace(({ all }) => all.filter(stays));
  }
}

export function cacheAddress({ tenantId, userId }: Whose, agent: string): LogAddress {
  return { kind: "cache", tenantId, userId, key: [agent] };
}

const kept = new WeakMap<StoreConnection, LRUCache<string, AnswerCache>>();

export function cacheAt(store: StoreConnection, address: LogAddress): AnswerCache {
  const caches = kept.get(store) ?? new LRUCache<string, AnswerCache>({ max: MAX_CACHES_KEPT });
  kept.set(store, caches);
  const id = logIdOf(address);
  const cache = caches.get(id) ?? new AnswerCache(store, address);
  caches.set(id, cache);
  return cache;
}

function isFresh({ expiresAt }: CachedAnswer): boolean {
  return expiresAt > Date.now();
}

function bytesOf(answer: CachedAnswer): number {
  return Buffer.byteLength(JSON.stringify(answer));
}

function newest(answers: readonly CachedAnswer[], maxBytes: number): CachedAnswer[] {
  let room = maxBytes;
  const lastToGo = answers.findLastIndex((answer) => {
    room -= bytesOf(answer);
    return room < 0;
  });
  return answers.slice(lastToGo + 1);
}
