import { mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { FORMAT_VERSION } from "../../../actors/index.ts";
import { TroupeError } from "../../../machines/error.ts";
import { isKnownFormat, stillInUse } from "../formats.ts";
import { BLOCK_MS, type Database, type Driver, formatVersionOf, makeDurable, whenFree } from "./database.ts";
import type { LockFiles } from "./lock-files.ts";

/** "Trou": marks the file as ours, so that another program's database is never written to. */
const APPLICATION_ID = 0x54726f75;

const DUE_INDEX = "CREATE INDEX runs_due ON runs (owner, due_at, rank) WHERE due_at IS NOT NULL";

// Every list is in order of creation, so each index serves a period too. A run of 0.1.0 has -1 until it is indexed.
const QUERY_SCHEMA = `
  ALTER TABLE runs ADD COLUMN tenant_id TEXT;
  ALTER TABLE runs ADD COLUMN session_id TEXT;
  ALTER TABLE runs ADD COLUMN is_child INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE runs ADD COLUMN is_waiting INTEGER NOT NULL DEFAULT 0;
  ${["status", "kind", "agent", "user"].map((name) => `DROP INDEX IF EXISTS runs_by_${name};`).join("")}
  CREATE INDEX runs_by_status ON runs (status, created_at);
  CREATE INDEX runs_by_kind ON runs (kind, created_at);
  CREATE INDEX runs_by_agent ON runs (agent, created_at);
  CREATE INDEX runs_by_user ON runs (user_id, kind, created_at) WHERE user_id IS NOT NULL;
  CREATE INDEX runs_by_tenant ON runs (tenant_id, kind, created_at) WHERE tenant_id IS NOT NULL;
  CREATE INDEX runs_by_session ON runs (session_id, user_id, tenant_id, created_at) WHERE session_id IS NOT NULL;
  CREATE INDEX runs_turns ON runs (tenant_id, user_id, created_at) WHERE session_id IS NOT NULL;
  CREATE INDEX runs_waiting ON runs (created_at) WHERE is_waiting = 1;
  CREATE TABLE new_words (run INTEGER PRIMARY KEY, list TEXT NOT NULL);
  CREATE VIRTUAL TABLE words USING fts5(list, tokenize = ascii, detail = none, columnsize = 0);
  INSERT INTO words (words, rank) VALUES ('secure-delete', 1);
  ALTER TABLE commits ADD COLUMN calls TEXT;
  CREATE TABLE model_calls (
    run INTEGER, head INTEGER, n INTEGER, at INTEGER NOT NULL, agent TEXT, model TEXT NOT NULL,
    input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, cost_usd REAL, PRIMARY KEY (run, head, n)
  ) WITHOUT ROWID;
  CREATE INDEX model_calls_by_time ON model_calls (at)
`;
const CREATED_AT = `INTEGER NOT NULL DEFAULT -1; ${QUERY_SCHEMA}`;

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
  ${DUE_INDEX};
  CREATE TABLE commits (head INTEGER PRIMARY KEY, run INTEGER NOT NULL, entries TEXT NOT NULL);
  CREATE INDEX commits_by_run ON commits (run);
  ALTER TABLE runs ADD COLUMN created_at ${CREATED_AT};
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
  const version = formatVersionOf(db);
  if (isKnownFormat(version)) return false;
  throw new TroupeError(
    "STORE_FORMAT",
    `${path} has format version ${version}, and this Troupe reads up to version ${FORMAT_VERSION}. Upgrade Troupe to open it.`,
  );
}

/** Brings a store of format 1 up to date. Of processes that race to, one does. */
export function migrate(db: Database, locks: LockFiles): void {
  const upgrade = (): void => {
    if (formatVersionOf(db) === FORMAT_VERSION) return;
    // One that is only frozen counts too, since it would go on when it woke.
    const owners = db.prepare("SELECT owner FROM leases").pluck().all() as string[];
    const present = owners.filter((owner) => locks.isLocked(owner));
    if (present.length > 0) throw stillInUse(db.name, present.length);
    // 0.1.0 cannot write a lease with this column, so one that is opening the store at this moment fails to.
    db.exec(`ALTER TABLE leases ADD COLUMN holder TEXT; PRAGMA user_version = ${FORMAT_VERSION}`);
  };
  if (formatVersionOf(db) !== FORMAT_VERSION) db.transaction(upgrade).immediate();

  addColumn(db, "rank", `TEXT NOT NULL DEFAULT ''; DROP INDEX runs_due; ${DUE_INDEX}`);
  addColumn(db, "version", "TEXT");
  addColumn(db, "created_at", CREATED_AT);
}

/** A migration is over once every run is indexed. */
export function isMigrated(db: Database): boolean {
  return hasColumn(db, "created_at") && !db.prepare("SELECT 1 FROM runs WHERE kind = 'run' AND created_at = -1").get();
}

function hasColumn(db: Database, name: string): boolean {
  return db.prepare("SELECT 1 FROM pragma_table_info('runs') WHERE name = ?").get(name) !== undefined;
}

function addColumn(db: Database, name: string, definition: string): void {
  const exists = (): boolean => hasColumn(db, name);
  if (!exists())
    db.transaction(() => exists() || db.exec(`ALTER TABLE runs ADD COLUMN ${name} ${definition}`)).immediate();
}
