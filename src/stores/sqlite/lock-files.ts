import { existsSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { type Database, type Driver, fileOf, isBusy } from "./database.ts";

export interface Lock {
  /** Takes it again, in case it has been dropped. */
  renew(): void;
  release(): void;
}

/**
 * A file for each owner, in a folder beside the store, which it keeps locked. The system frees that lock the moment
 * the process dies. It also does when the process closes the file anywhere else, as a backup of the folder would.
 */
export class LockFiles {
  readonly #Driver: Driver;
  readonly #folder: string;

  constructor(Driver: Driver, db: Database) {
    this.#Driver = Driver;
    this.#folder = `${fileOf(db).path}-owners`;
  }

  lock(owner: string): Lock {
    mkdirSync(this.#folder, { recursive: true });
    const file = new this.#Driver(this.#fileOf(owner));
    file.exec("PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE");
    return {
      renew: () => void file.exec(`${file.inTransaction ? "ROLLBACK;" : ""} BEGIN EXCLUSIVE`),
      release: () => {
        file.close();
        this.remove(owner);
      },
    };
  }

  isLocked(owner: string): boolean {
    let probe: Database | undefined;
    try {
      if (!this.has(owner)) return false;
      probe = new this.#Driver(this.#fileOf(owner), { readonly: true, timeout: 0 });
      probe.pragma("schema_version");
      return false;
    } catch (error) {
      // A file that cannot be probed proves nothing, unless it has gone meanwhile.
      return isBusy(error) || this.has(owner);
    } finally {
      probe?.close();
    }
  }

  has(owner: string): boolean {
    return existsSync(this.#fileOf(owner));
  }

  remove(owner: string): void {
    rmSync(this.#fileOf(owner), { force: true });
  }

  #fileOf(owner: string): string {
    return join(this.#folder, encodeURIComponent(owner).replaceAll(".", "%2E"));
  }
}
