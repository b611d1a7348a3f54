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
 * About how many runs wait in the store, for a runtime that has no workers and so no queue of its own: the store's last
 * count, and the runs that have been admitted here since.
 */
export class Backlog {
  readonly #countStored: () => Promise<readonly QueuedRuns[]>;
  readonly #maxQueued: number;
  /** The runs that a count might miss. */
  readonly #unstored = new Set<{ readonly tenant: string }>();
  #byTenant = new Map<string, number>();
  #total = 0;
  #counting: Promise<void> | undefined;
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

  /** Gives a promise, which never rejects, if a new run must wait for a count. All share it, and so keep their order. */
  recount(tenantId: string | undefined): Promise<void> | undefined {
    if (performance.now() >= this.#restsUntil + (this.isFullFor(tenantId) ? 0 : FRESH_MS))
      this.#counting ??= this.#count();
    return this.#counting;
  }

  admit(tenantId: string | undefined, stored: Promise<unknown>): void {
    const run = { tenant: tenantOf(rankOf(0, undefined, tenantId)) };
    const settle = (): boolean => this.#unstored.delete(run);
    this.#unstored.add(run);
    stored.then(settle, settle);
    this.#byTenant.set(run.tenant, (this.#byTenant.get(run.tenant) ?? 0) + 1);
    this.#total++;
  }

  async #count(): Promise<void> {
    const began = performance.now();
    const unstored = Array.from(this.#unstored, ({ tenant }) => tenant);
    // If the store is down, the run's own append will say so.
    const stored = await this.#countStored().catch(() => undefined);
    const now = performance.now();
    this.#restsUntil = now + Math.min((now - began) * REST_FACTOR, MAX_REST_MS);
    this.#counting = undefined;
    if (!stored) return;

    this.#byTenant = new Map(stored.map(({ rank, count }) => [tenantOf(rank), count]));
    for (const tenant of unstored) this.#byTenant.set(tenant, (this.#byTenant.get(tenant) ?? 0) + 1);
    // Runs that are never turned away, such as spawned ones, can take a tenant past its share. That costs the others nothing.
    this.#total = 0;
    for (const [tenant, count] of [...this.#byTenant].sort(([, a], [, b]) => b - a))
      this.#total += tenant ? Math.min(count, Math.max(Math.ceil((this.#maxQueued - this.#total) / 2), 0)) : count;
  }
}
