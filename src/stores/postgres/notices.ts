import { crc32 } from "node:zlib";
import type { StoreOptions } from "../../../actors/index.ts";
import { backoffMs } from "../../../machines/backoff.ts";
import { ignore } from "../../../machines/error.ts";
import { Watchers } from "../watchers.ts";
import { type Database, send } from "./database.ts";

/** How soon it looks again after it has heard something, and how often when all is quiet. */
const FIRST_POLL_MS = 4;
const MAX_POLL_MS = 50;
/** Commits that notify cannot share a flush with each other, so a process makes few of them. */
const NOTIFY_GAP_MS = 20;
/** How long a notice is kept. */
const KEPT_MS = 10_000;

/** The topic of runs that need an owner at once. */
export const DUE = "due";

/** Short, and no record of the id. Two that collide cost a watcher one needless look. */
export function topicOf(id: string): string {
  return crc32(id).toString(36);
}

/**
 * Tells watchers of what other connections append. Each commit leaves one row that names its journals, which the others
 * poll for. NOTIFY only makes them look sooner, so all works without it.
 */
export class Notices {
  readonly watchers = new Watchers();
  readonly #database: Database;
  readonly #owner: string;
  #snapshot: string | null = null;
  #readAt = 0;
  #notifiedAt = Number.NEGATIVE_INFINITY;
  #clearedAt = Number.NEGATIVE_INFINITY;
  #idlePolls = 0;
  /** Absent during a poll, and once it has stopped. */
  #timer: NodeJS.Timeout | undefined;
  #isStopped = false;

  constructor(database: Database, { owner, readsOnly }: StoreOptions) {
    // Old notices are left for those who write to clear.
    if (readsOnly) this.#clearedAt = Number.POSITIVE_INFINITY;
    this.#database = database;
    this.#owner = owner;
    database.onSession.push(async ({ client, isDirect }) => {
      if (!isDirect) return;
      client.on("notification", ({ payload }) => payload === owner || this.#pollNow());
      await send(client, `LISTEN ${database.schema}`);
    });
  }

  async start(): Promise<void> {
    await this.#read();
    this.#pollLater();
  }

  stop(): void {
    this.#isStopped = true;
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  /** What a commit says of itself, with the channel to notify if it is time to. */
  about(topics: readonly string[]): [sender: string, topics: string, channel: string | null] {
    const now = performance.now();
    const notifies = now - this.#notifiedAt >= NOTIFY_GAP_MS;
    if (notifies) this.#notifiedAt = now;
    return [this.#owner, topics.join(" "), notifies ? this.#database.name : null];
  }

  #pollNow(): void {
    this.#idlePolls = 0;
    if (this.#timer) void this.#poll();
  }

  #pollLater(): void {
    if (this.#isStopped) return;
    this.#timer = setTimeout(() => this.#poll(), backoffMs(this.#idlePolls++, FIRST_POLL_MS, MAX_POLL_MS)).unref();
  }

  async #poll(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    // After a failure nothing is marked as seen, so the next poll finds the same.
    if (this.watchers.size > 0) await this.#read().catch(ignore);
    if (performance.now() - this.#clearedAt > KEPT_MS) await this.#clear().catch(ignore);
    this.#pollLater();
  }

  #clear(): Promise<unknown> {
    const notices = `${this.#database.schema}.notices`;
    this.#clearedAt = performance.now();
    return this.#database.onceInSession(`DELETE FROM ${notices} WHERE xid = ANY (ARRAY(
      SELECT xid FROM ${notices} WHERE at < now() - interval '${KEPT_MS} ms' FOR UPDATE SKIP LOCKED))`);
  }

  async #read(): Promise<void> {
    const began = Date.now();
    const [[snapshot = null, heard] = []] = await this.#database.onceInSession(
      `SELECT * FROM ${this.#database.schema}.notices_since($1, $2)`,
      [this.#snapshot, this.#owner],
    );
    const mayHaveMissed = Math.abs(Date.now() - this.#readAt) > KEPT_MS / 2;
    this.#snapshot = snapshot;
    this.#readAt = began;
    for (const topic of new Set(mayHaveMissed ? this.watchers.ids : heard?.split(" ")))
      if (this.watchers.notify(topic)) this.#idlePolls = 0;
  }
}
