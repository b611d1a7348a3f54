import { setTimeout as sleep } from "node:timers/promises";
import { backoffMs } from "../../machines/backoff.ts";
import { messageOf, toTroupeError } from "../../machines/error.ts";
import type { Log } from "../journal/log.ts";
import type { RunState } from "../journal/run-state.ts";
import type { Presence, StoreConnection } from "../journal/store.ts";

const MIN_RENEW_MS = 5;
const CONFIRM_MS = 2000;
/** How many leases a silent owner is given at most. */
const MAX_LEASES = 16;
/** How many times in a lease a run is looked at, while it waits for a disconnected owner. */
const LOOKS_PER_LEASE = 15;

/** A runtime's one lease on all its runs, and the rules by which it judges others' leases, on any store. */
export class Lease {
  /** The time until which it is sure to be in force. */
  until = 0;
  /** Settles with the first renewal. */
  readonly taken: Promise<void>;
  readonly #store: StoreConnection;
  readonly #leaseMs: number;
  readonly #log: Log;
  #timer: NodeJS.Timeout | undefined;
  #everyMs: number;
  /** Past this time, a renewal has been missed. */
  #lateAt = Number.POSITIVE_INFINITY;
  /** When it last renewed after missing a renewal. */
  #caughtUpAt = 0;
  #confirming: Promise<boolean> | undefined;
  #isStopped = false;

  constructor(store: StoreConnection, leaseMs: number, log: Log) {
    this.#store = store;
    this.#leaseMs = leaseMs;
    this.#log = log;
    this.#everyMs = leaseMs / 3;
    this.taken = this.renew().catch((error) => {
      throw toTroupeError(error, "STORE_FAILED", "Cannot take a lease in the store");
    });
    this.taken.then(
      () => this.#renewLater(),
      () => this.stop(),
    );
  }

  async renew(): Promise<void> {
    const until = await this.#store.renewLease();
    const now = Date.now();
    if (now > this.#lateAt) this.#caughtUpAt = now;
    this.until = until;
    this.#everyMs = Math.max((until - now) / 3, MIN_RENEW_MS);
    this.#lateAt = now + 2 * this.#everyMs;
  }

  /**
   * What made this owner miss a renewal or lose its connection, such as a restart of the server, a paused machine or a
   * process frozen inside a commit, may have hit the others too. So they get time to come back before they are judged.
   */
  async presenceOf(owner: string): Promise<Presence> {
    const presence = await this.#store.presenceOf(owner, this.#givesGrace);
    // Asked again, since the answer may have waited out an outage.
    return presence === "disconnected" && this.#givesGrace ? "live" : presence;
  }

  /**
   * Whether a run may be taken from its owner: 0 if so, nothing if the owner is live, and otherwise how soon to look again.
   *
   * A disconnected owner's runs move at once, since it can start no effect without an append, which a claim fences.
   * One with an effect under way waits for the lease, so that a blip in the network makes no outcome unknown.
   *
   * A silent owner may only be held up by a tool that blocks its event loop, as the next owner would be. So each
   * recovery that gets nowhere doubles the time that it is given.
   */
  async takeoverDelayMs(run: RunState, owner: string): Promise<number | undefined> {
    const leaseMs = this.#leaseMs;
    switch (await this.presenceOf(owner)) {
      case "live":
        return undefined;
      case "disconnected":
        return hasEffectUnderWay(run, owner) ? Math.ceil(leaseMs / LOOKS_PER_LEASE) : 0;
      case "silent": {
        if (run.recoveries === 0) return 0;
        const leftMs = run.recoveredAt + backoffMs(run.recoveries, leaseMs, leaseMs * MAX_LEASES) - Date.now();
        return Math.max(0, Math.min(leftMs, leaseMs));
      }
      case "gone":
        return 0;
    }
  }

  /** Whether the store takes a write now. Callers share one try, which they wait for only briefly. */
  confirm(): Promise<boolean> {
    this.#confirming ??= this.renew()
      .then(
        () => true,
        () => false,
      )
      .finally(() => (this.#confirming = undefined));
    return Promise.race([this.#confirming, sleep(CONFIRM_MS, false, { ref: false })]);
  }

  stop(): void {
    this.#isStopped = true;
    clearTimeout(this.#timer);
  }

  get #givesGrace(): boolean {
    const now = Date.now();
    const backAt = Math.max(this.#caughtUpAt, this.#store.reconnectedAt ?? 0);
    return now > this.#lateAt || now < backAt + (this.#leaseMs * 2) / 3;
  }

  #renewLater(): void {
    if (this.#isStopped || this.until === 0 || this.until === Number.POSITIVE_INFINITY) return;
    const renew = (): Promise<void> =>
      this.renew()
        .catch((error) => {
          if (!this.#isStopped) this.#log.warn({ error: messageOf(error) }, "cannot renew the lease");
        })
        .then(() => this.#renewLater());
    this.#timer = setTimeout(renew, this.#everyMs).unref();
  }
}

function hasEffectUnderWay({ calls }: RunState, owner: string): boolean {
  return [...calls.values()].some(({ open }) => open?.owner === owner && open.effect !== "read");
}
