import { FORMAT_VERSION } from "../../../actors/index.ts";
import { stillInUse } from "../formats.ts";
import { type Database, formatOf } from "./database.ts";
import type { LockFiles } from "./lock-files.ts";

/** Brings a store of format 1 up to date, in one transaction. Of processes that race to, one does. */
export function migrate(db: Database, locks: LockFiles): void {
  const upgrade = (): void => {
    if (formatOf(db) === FORMAT_VERSION) return;
    // One that is only frozen counts too, since it would go on when it woke.
    const owners = db.prepare("SELECT owner FROM leases").pluck().all() as string[];
    const present = owners.filter((owner) => locks.isLocked(owner));
    if (present.length > 0) throw stillInUse(db.name, present.length);
    // 0.1.0 cannot write a lease with this column, so one that is opening the store at this moment fails to.
    db.exec(`ALTER TABLE leases ADD COLUMN holder TEXT; PRAGMA user_version = ${FORMAT_VERSION}`);
  };
  if (formatOf(db) !== FORMAT_VERSION) db.transaction(upgrade).immediate();
}
