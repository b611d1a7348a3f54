import { laneOf, priorityOf, rankOf } from "../journal/standing.ts";
import type { QueuedRuns } from "../journal/store.ts";

/** For how long a count that leaves room is believed. */
const FRESH_MS = 100;
/** A count goes through every run that waits, so the next comes no sooner than this many times as long as it took. */
const REST_FACTOR = 30;
const MAX_REST_MS = 5000;

/** The part of a rank that stands for its tenant. It is empty for none. */
function tenantOf(rank: string): string {
  return laneOf(rank).slice(priorityOf(rank).length);
}

/**
 * About how many runs wait in the store, for a runtime that leaves new runs there: the store's last
 * count, and the runs that have been admitted here since.
 */
export class Backlog {
  /** The count that is under way. It never rejects. New runs all wait for it, and so keep their order. */
  counting: Promise<void> | undefined;
  readonly #countStored: () => Promise<readonly QueuedRuns[]>;
  readonly #maxQueued: number;
  /** The runs that a count might miss. */
  readonly #unstored = new Set<{ readonly tenant: string }>();
  readonly #byTenant = new Map<string, number>();
  #total = 0;
  #admitted = 0;
  #restsUntil = Number.NEGATIVE_INFINITY;

  constructor(countStored: () => Promise<readonly QueuedRuns[]>, maxQueued: number) {
    this.#countStored = countStored;
    this.#maxQueued = maxQueued;
  }

  /** The scheduler's rule: a tenant may have only as many waiting as there is room left. */
  isFullFor(tenantId: string | undefined): boolean {
    const own = tenantId === undefined ? 0 : (this.#byTenant.get(tenantOf(rankOf(0, undefined, tenantId))) ?? 0);
    return this.#total + own >= this.#maxQueued;
  }

  /** Begins a count if one is due. After many admissions the last is too old to refuse anyone, however recent it is. */
  recount(tenantId: string | undefined): void {
    const isFull = this.isFullFor(tenantId);
    const isDue = performance.now() >= this.#restsUntil + (isFull ? 0 : FRESH_MS);
    if (isDue || (isFull && this.#admitted > this.#maxQueued / 4)) this.counting ??= this.#count();
  }

  admit(tenantId: string | undefined, stored: Promise<unknown>): void {
    const run = { tenant: tenantOf(rankOf(0, undefined, tenantId)) };
    const settle = (): boolean => this.#unstored.delete(run);
    this.#unstored.add(run);
    stored.then(settle, settle);
    this.#add(run.tenant, 1);
    this.#total++;
    this.#admitted++;
  }

  #add(tenant: string, count: number): void {
    this.#byTenant.set(tenant, (this.#byTenant.get(tenant) ?? 0) + count);
  }

  async #count(): Promise<void> {
    const began = performance.now();
    const unstored = Array.from(this.#unstored, ({ tenant }) => tenant);
    // If the store is down, the run's own append will say so.
    const stored = await this.#countStored().catch(() => undefined);
    const now = performance.now();
    this.#restsUntil = now + Math.min((now - began) * REST_FACTOR, MAX_REST_MS);
    this.counting = undefined;
    this.#admitted = 0;
    if (!stored) return;

    this.#byTenant.clear();
    for (const { rank, count } of stored) this.#add(tenantOf(rank), count);
    for (const tenant of unstored) this.#add(tenant, 1);
    // Runs that are never turned away, such as spawned ones, can take a tenant past its share. That costs the others nothing.
    this.#total = 0;
    for (const [tenant, count] of [...this.#byTenant].sort(([, a], [, b]) => b - a))
      this.#total += tenant ? Math.min(count, Math.max(Math.ceil((this.#maxQueued - this.#total) / 2), 0)) : count;
  }
}
