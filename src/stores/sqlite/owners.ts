import type { Statement } from "better-sqlite3";
import type { Presence, StoreOptions } from "../../../actors/index.ts";
import { messageOf } from "../../../machines/error.ts";
import { fateOf, thisProcess } from "../processes.ts";
import { type Database, whenFree } from "./database.ts";
import { type Holder, isInForce, type LeaseRow, steadyNow } from "./lease.ts";
import type { Lock, LockFiles } from "./lock-files.ts";
import type { Writer } from "./writer.ts";

/**
 * Says who is alive. Each owner keeps a lease in the database, and a lock beside it. The lock shows a death at once.
 * The lease is for an owner that is alive but frozen, and names its process, since a live one can lose its lock.
 */
export class Owners {
  leasedUntil = 0;
  readonly #locks: LockFiles;
  readonly #options: StoreOptions;
  readonly #writer: Writer;
  readonly #renewEveryMs: number;
  readonly #sql: Record<"lease" | "all", Statement>;
  #held: { readonly lock: Lock; readonly heartbeat: NodeJS.Timeout } | undefined;
  #renewedAt = Number.POSITIVE_INFINITY;
  #graceUntil = 0;

  constructor(db: Database, locks: LockFiles, writer: Writer, options: StoreOptions) {
    this.#locks = locks;
    this.#writer = writer;
    this.#options = options;
    this.#renewEveryMs = options.leaseMs / 3;
    this.#sql = {
      lease: db.prepare("SELECT * FROM leases WHERE owner = ?"),
      all: db.prepare("SELECT owner FROM leases").pluck(),
    };
  }

  /** Takes a lease, and clears away what owners that died have left behind. */
  async join(): Promise<void> {
    const { owner, log } = this.#options;
    const beat = (): Promise<void> =>
      this.renew()
        .then(() => this.#held?.lock.renew())
        .catch((error) => log.warn({ error: messageOf(error) }, "cannot renew the lease"));
    this.#held = { lock: this.#locks.lock(owner), heartbeat: setInterval(beat, this.#renewEveryMs).unref() };
    await this.renew();
    await whenFree(async () => {
      for (const other of this.#sql.all.all() as string[]) {
        if (this.presenceOf(other) !== "gone") continue;
        this.#locks.remove(other);
        await this.#writer.write("dropLease", other);
      }
    });
  }

  renew(): Promise<void> {
    return whenFree(async () => {
      if (!this.#held) return;
      this.leasedUntil = await this.#writeLease(this.#options.leaseMs);
      if (this.#isStalled()) this.#graceUntil = steadyNow() + this.#renewEveryMs;
      this.#renewedAt = steadyNow();
    });
  }

  presenceOf(owner: string): Presence {
    if (owner === this.#options.owner) return "live";
    const isLocked = this.#locks.isLocked(owner);
    const { until = 0, holder: text } = (this.#sql.lease.get(owner) as LeaseRow | undefined) ?? {};
    const holder = text ? (JSON.parse(text) as Holder) : undefined;
    // An owner that has closed removes its file when its last effect is over.
    const hasLeft = !isLocked && (!holder || (until === 0 && !this.#locks.has(owner)));
    const fate = isLocked ? "alive" : holder && fateOf(holder);
    if (hasLeft || fate === "dead") return "gone";
    const hasGrace = until !== 0 && (this.#isStalled() || steadyNow() < this.#graceUntil);
    if (hasGrace || isInForce(until, holder)) return "live";
    // One whose process cannot be seen would have taken its lock again at its next renewal.
    return fate === "alive" ? "silent" : "gone";
  }

  async leave(effects: Promise<unknown> | undefined): Promise<void> {
    if (!this.#held) return;
    const { lock, heartbeat } = this.#held;
    this.#held = undefined;
    clearInterval(heartbeat);
    if (effects) effects.then(lock.release).catch(() => {});
    else lock.release();
    const giveUp = (): Promise<unknown> =>
      effects ? this.#writeLease(0) : this.#writer.write("dropLease", this.#options.owner);
    // If this fails the lease runs out by itself.
    await whenFree(giveUp).catch(() => {});
  }

  /** Whether others are still using the store. */
  get hasCompany(): boolean {
    return (this.#sql.all.all() as string[]).some((owner) => owner !== this.#options.owner);
  }

  /**
   * Whether this owner has missed a renewal. What held it up, such as a paused machine or a process frozen inside a
   * commit, may have held up the others too, so they get time to renew.
   */
  #isStalled(): boolean {
    return steadyNow() - this.#renewedAt > 2 * this.#renewEveryMs;
  }

  #writeLease(leaseMs: number): Promise<number> {
    return this.#writer.write("renewLease", { owner: this.#options.owner, leaseMs, process: thisProcess() });
  }
}
