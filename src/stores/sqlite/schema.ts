import { mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { FORMAT_VERSION } from "../../../actors/index.ts";
import { TroupeError } from "../../../machines/error.ts";
import { isKnownFormat, stillInUse } from "../formats.ts";
import { BLOCK_MS, type Database, type Driver, formatOf, makeDurable, whenFree } from "./database.ts";
import type { LockFiles } from "./lock-files.ts";

/** "Trou": marks the file as ours, so that another program's database is never written to. */
const APPLICATION_ID = 0x54726f75;

const DUE_INDEX = "CREATE INDEX runs_due ON runs (owner, due_at, rank) WHERE due_at IS NOT NULL";

// `commits` is the truth: one row an append. `runs` indexes it, and is written in the same transaction.
const SCHEMA = `
  CREATE TABLE runs (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    agent TEXT NOT NULL,
    user_id TEXT,
    status TEXT,
    owner TEXT,
    due_at INTEGER,
    rank TEXT NOT NULL DEFAULT '',
    version TEXT
  );
  CREATE INDEX runs_by_status ON runs (status);
  CREATE INDEX runs_by_kind ON runs (kind);
  CREATE INDEX runs_by_agent ON runs (agent);
  CREATE INDEX runs_by_user ON runs (user_id) WHERE user_id IS NOT NULL;
  ${DUE_INDEX};
  CREATE TABLE commits (head INTEGER PRIMARY KEY, run INTEGER NOT NULL, entries TEXT NOT NULL);
  CREATE INDEX commits_by_run ON commits (run);
  CREATE TABLE leases (owner TEXT PRIMARY KEY, until INTEGER NOT NULL, holder TEXT) WITHOUT ROWID;
  PRAGMA application_id = ${APPLICATION_ID};
  PRAGMA user_version = ${FORMAT_VERSION};
`;

/** Opens the file, making it if need be. One in a format that this version does not know is refused untouched. */
export async function openDatabase(Driver: Driver, path: string): Promise<Database> {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const db = new Driver(path, { timeout: BLOCK_MS });
  try {
    await whenFree(() => {
      const isNew = db.transaction(() => isEmpty(db, path))();
      db.pragma("journal_mode = WAL");
      makeDurable(db);
      if (isNew) db.transaction(() => isEmpty(db, path) && db.exec(SCHEMA)).immediate();
    });
    return db;
  } catch (error) {
    db.close();
    if ((error as { code?: unknown }).code !== "SQLITE_NOTADB") throw error;
    throw new TroupeError("STORE_FORMAT", `${path} is not a database. Give Troupe a file of its own.`);
  }
}

function isEmpty(db: Database, path: string): boolean {
  const application = db.pragma("application_id", { simple: true });
  if (application === 0 && !db.prepare("SELECT 1 FROM sqlite_schema").get()) return true;
  if (application !== APPLICATION_ID) {
    throw new TroupeError("STORE_FORMAT", `${path} is another program's database. Give Troupe a file of its own.`);
  }
  const version = formatOf(db);
  if (isKnownFormat(version)) return false;
  throw new TroupeError(
    "STORE_FORMAT",
    `${path} has format version ${version}, and this Troupe reads up to version ${FORMAT_VERSION}. Upgrade Troupe to open it.`,
  );
}

/** Brings a store of format 1 up to date. Of processes that race to, one does. */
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

  addColumn(db, "rank", `TEXT NOT NULL DEFAULT ''; DROP INDEX runs_due; ${DUE_INDEX}`);
  addColumn(db, "version", "TEXT");
}

function addColumn(db: Database, name: string, definition: string): void {
  const exists = (): unknown => db.prepare("SELECT 1 FROM pragma_table_info('runs') WHERE name = ?").get(name);
  if (!exists())
    db.transaction(() => exists() || db.exec(`ALTER TABLE runs ADD COLUMN ${name} ${definition}`)).immediate();
}
