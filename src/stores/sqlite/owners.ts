import type { Statement } from "better-sqlite3";
import type { Presence, StoreOptions } from "../../../actors/index.ts";
import { fateOf, thisProcess } from "../processes.ts";
import { type Database, whenFree } from "./database.ts";
import { isInForce, type LeaseHolder, type LeaseRow } from "./lease.ts";
import type { Lock, LockFiles } from "./lock-files.ts";
import type { Writer } from "./writer.ts";

/**
 * Says who is alive. Each owner keeps a lease in the database, and a lock beside it. The lock shows a death at once.
 * The lease is for an owner that is alive but frozen, and names its process, since a live one can lose its lock.
 */
export class Owners {
  readonly #locks: LockFiles;
  readonly #options: StoreOptions;
  readonly #writer: Writer;
  readonly #sql: Record<"lease" | "all", Statement>;
  #lock: Lock | undefined;

  constructor(db: Database, locks: LockFiles, writer: Writer, options: StoreOptions) {
    this.#locks = locks;
    this.#writer = writer;
    this.#options = options;
    this.#sql = {
      lease: db.prepare("SELECT * FROM leases WHERE owner = ?"),
      all: db.prepare("SELECT owner FROM leases").pluck(),
    };
  }

  /** Takes its lock, and clears away what owners that died have left behind. */
  async join(): Promise<void> {
    this.#lock = this.#locks.lock(this.#options.owner);
    await whenFree(async () => {
      for (const other of this.#sql.all.all() as string[]) {
        if (this.presenceOf(other, false) !== "gone") continue;
        this.#locks.remove(other);
        await this.#writer.write("dropLease", other);
      }
    });
  }

  renew(): Promise<number> {
    return whenFree(async () => {
      if (!this.#lock) return 0;
      const until = await this.#writeLease(this.#options.leaseMs);
      this.#lock?.renew();
      return until;
    });
  }

  presenceOf(owner: string, hasGrace: boolean): Presence {
    if (owner === this.#options.owner) return "live";
    const isLocked = this.#locks.isLocked(owner);
    const { until = 0, holder: text } = (this.#sql.lease.get(owner) as LeaseRow | undefined) ?? {};
    const holder = text ? (JSON.parse(text) as LeaseHolder) : undefined;
    // An owner that has closed removes its file when its last effect is over.
    const hasLeft = !isLocked && (!holder || (until === 0 && !this.#locks.has(owner)));
    const fate = isLocked ? "alive" : holder && fateOf(holder);
    if (hasLeft || fate === "dead") return "gone";
    if ((hasGrace && until !== 0) || isInForce(until, holder)) return "live";
    // One whose process cannot be seen would have taken its lock again at its next renewal.
    return fate === "alive" ? "silent" : "gone";
  }

  async leave(effects: Promise<unknown> | undefined): Promise<void> {
    const lock = this.#lock;
    if (!lock) return;
    this.#lock = undefined;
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

  #writeLease(leaseMs: number): Promise<number> {
    return this.#writer.write("renewLease", { owner: this.#options.owner, leaseMs, process: thisProcess() });
  }
}
