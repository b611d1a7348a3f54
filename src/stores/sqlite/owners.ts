import { existsSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Statement } from "better-sqlite3";
import type { Presence, StoreOptions } from "../../../actors/journal/store.ts";
import { messageOf } from "../../../machines/error.ts";
import { type Database, type Driver, fileOf, isBusy, whenFree } from "./database.ts";
import type { Writer } from "./writer.ts";

/**
 * Says who is alive. Each owner keeps a lease in the database, and a lock on a file of its own beside it. The system
 * frees that lock the moment the process dies, so a death is seen at once, whatever has become of its process id.
 * The lease is for an owner that is alive but frozen.
 */
export class Owners {
  leasedUntil = 0;
  #hasLeft = false;
  readonly #Driver: Driver;
  readonly #folder: string;
  readonly #options: StoreOptions;
  readonly #writer: Writer;
  readonly #lock: Database;
  readonly #heartbeat: NodeJS.Timeout;
  readonly #sql: Record<"until" | "all", Statement>;

  constructor(Driver: Driver, db: Database, writer: Writer, options: StoreOptions) {
    this.#Driver = Driver;
    this.#writer = writer;
    this.#options = options;
    this.#folder = `${fileOf(db).path}-owners`;
    this.#sql = {
      until: db.prepare("SELECT until FROM leases WHERE owner = ?").pluck(),
      all: db.prepare("SELECT owner FROM leases").pluck(),
    };
    mkdirSync(this.#folder, { recursive: true });
    this.#lock = new Driver(this.#fileOf(options.owner));
    this.#lock.exec("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE");

    const beat = (): Promise<void> =>
      this.renew().catch((error) => options.log.warn({ error: messageOf(error) }, "cannot renew the lease"));
    this.#heartbeat = setInterval(beat, options.leaseMs / 3).unref();
  }

  renew(): Promise<void> {
    const { owner, leaseMs } = this.#options;
    return whenFree(async () => {
      if (!this.#hasLeft) this.leasedUntil = await this.#writer.write("renewLease", { owner, leaseMs });
    });
  }

  presenceOf(owner: string): Presence {
    if (owner === this.#options.owner) return "live";
    if (!this.#isLocked(owner)) return "gone";
    return ((this.#sql.until.get(owner) as number | undefined) ?? 0) > Date.now() ? "live" : "silent";
  }

  /** Clears away what owners that died have left behind. */
  async forgetTheDead(): Promise<void> {
    for (const owner of this.#sql.all.all() as string[]) {
      if (this.presenceOf(owner) !== "gone") continue;
      rmSync(this.#fileOf(owner), { force: true });
      await this.#writer.write("dropLease", owner);
    }
  }

  async leave(effects: Promise<unknown> | undefined): Promise<void> {
    this.#hasLeft = true;
    clearInterval(this.#heartbeat);
    const unlock = (): void => {
      this.#lock.close();
      rmSync(this.#fileOf(this.#options.owner), { force: true });
    };
    if (effects) effects.then(unlock).catch(() => {});
    else unlock();
    // If this fails the lease runs out by itself.
    await whenFree(() => this.#writer.write("dropLease", this.#options.owner)).catch(() => {});
  }

  #isLocked(owner: string): boolean {
    const file = this.#fileOf(owner);
    let probe: Database | undefined;
    try {
      if (!existsSync(file)) return false;
      probe = new this.#Driver(file, { readonly: true, timeout: 0 });
      probe.pragma("schema_version");
      return false;
    } catch (error) {
      // A file that cannot be probed proves nothing, unless it has gone meanwhile.
      return isBusy(error) || existsSync(file);
    } finally {
      probe?.close();
    }
  }

  #fileOf(owner: string): string {
    return join(this.#folder, encodeURIComponent(owner).replaceAll(".", "%2E"));
  }
}
