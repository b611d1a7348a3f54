import { messageOf, toTroupeError } from "../../machines/error.ts";
import type { Log } from "../journal/log.ts";
import type { Presence, StoreConnection } from "../journal/store.ts";

const MIN_RENEW_MS = 5;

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
  #graceUntil = 0;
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
    if (now > this.#lateAt) this.#graceUntil = now + (this.#leaseMs * 2) / 3;
    this.until = until;
    this.#everyMs = Math.max((until - now) / 3, MIN_RENEW_MS);
    this.#lateAt = now + 2 * this.#everyMs;
  }

  /**
   * What made this owner miss a renewal, such as an outage, a paused machine or a process frozen inside a commit, may
   * have held up the others too. So they get time to renew before their leases count as run out.
   */
  presenceOf(owner: string): Promise<Presence> {
    const now = Date.now();
    return this.#store.presenceOf(owner, now > this.#lateAt || now < this.#graceUntil);
  }

  stop(): void {
    this.#isStopped = true;
    clearTimeout(this.#timer);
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
