import { TroupeError } from "../../../machines/error.ts";
import { notMigrated } from "../formats.ts";
import type { Database } from "./database.ts";
import { DURABLY, routines } from "./routines.ts";

/** The first with `pg_snapshot`. */
const MIN_SERVER_VERSION = 13;
/** A migration may have to go through a large table. */
const MIGRATION_MS = 600_000;
/** The comment on `runs`, which marks the tables as ours, and is followed by how many migrations they have had. */
const MARK = "Troupe store, version ";

/**
 * One that has been released never changes. The routines are made anew after any, so a change to those alone takes an
 * empty one. `commits` is the truth: one row an append. `runs` indexes it, and is written in the same statement.
 */
const MIGRATIONS: readonly string[] = [
  `CREATE TABLE runs (
     key bigint NOT NULL,
     head bigint NOT NULL,
     due_at bigint,
     created_at bigint,
     is_child smallint,
     is_waiting smallint,
     id text COLLATE "C" PRIMARY KEY,
     long_id text,
     kind text COLLATE "C",
     agent text COLLATE "C",
     versioned_agent text COLLATE "C",
     tenant_id text COLLATE "C",
     user_id text COLLATE "C",
     session_id text COLLATE "C",
     status text COLLATE "C",
     owner text COLLATE "C",
     rank text COLLATE "C"
   ) WITH (fillfactor = 80, autovacuum_vacuum_scale_factor = 0.02);
   CREATE SEQUENCE run_keys OWNED BY runs.key;
   CREATE INDEX runs_by_key ON runs (key);
   CREATE INDEX runs_by_kind ON runs (kind, created_at, key);
   CREATE INDEX runs_by_status ON runs (status, created_at, key) WHERE status IS NOT NULL;
   CREATE INDEX runs_by_agent ON runs (agent, created_at, key);
   CREATE INDEX runs_by_user ON runs (user_id, kind, created_at, key) WHERE user_id IS NOT NULL;
   CREATE INDEX runs_by_tenant ON runs (tenant_id, kind, created_at, key) WHERE tenant_id IS NOT NULL;
   CREATE INDEX runs_by_session ON runs (session_id, user_id, created_at, key) WHERE session_id IS NOT NULL;
   CREATE INDEX runs_turns ON runs (user_id, created_at, key) WHERE session_id IS NOT NULL;
   CREATE STATISTICS runs_of_users (dependencies) ON user_id, tenant_id FROM runs;
   CREATE INDEX runs_waiting ON runs (created_at, key) WHERE is_waiting = 1;
   CREATE TABLE words (run bigint PRIMARY KEY, list text[] COLLATE "C" NOT NULL);
   CREATE INDEX words_by_word ON words USING gin (list) WITH (gin_pending_list_limit = 256);
   CREATE TABLE model_calls (
     run bigint NOT NULL,
     at bigint NOT NULL,
     input_tokens double precision NOT NULL,
     output_tokens double precision NOT NULL,
     cost_usd double precision,
     agent text COLLATE "C",
     model text COLLATE "C" NOT NULL
   );
   CREATE INDEX model_calls_by_run ON model_calls (run);
   CREATE INDEX model_calls_by_time ON model_calls (at);
   CREATE INDEX runs_due ON runs (owner, due_at, rank, key) WHERE due_at IS NOT NULL;
   CREATE TABLE commits (run bigint, head bigint, batch bigint NOT NULL, entries text NOT NULL, PRIMARY KEY (run, head));
   CREATE TABLE notices (
     xid xid8 PRIMARY KEY DEFAULT pg_current_xact_id(),
     at timestamptz NOT NULL DEFAULT clock_timestamp(),
     sender text NOT NULL,
     topics text NOT NULL
   );
   CREATE TABLE leases (owner text PRIMARY KEY, until timestamptz, process text NOT NULL);
   CREATE UNLOGGED TABLE connections (owner text PRIMARY KEY REFERENCES leases ON DELETE CASCADE, since timestamptz NOT NULL)`,
];

/** Makes the tables, or brings them up to date. Tables that are current need no right to create anything. */
export async function migrate(database: Database, readsOnly = false): Promise<void> {
  const { schema, name } = database;
  const version = await versionOf(database);
  if (version === MIGRATIONS.length) return;
  if (readsOnly && version > 0) throw notMigrated();
  if (readsOnly) throw new Error("no store is there. If yours is elsewhere, pass --schema");
  const steps = [...MIGRATIONS.slice(version), routines(schema)].filter(Boolean);
  // Of processes that race to, one does.
  const script = `IF coalesce((${markOf(name)}), '${MARK}0') = '${MARK}${version}' THEN
    ${steps.join(";")};
    COMMENT ON TABLE runs IS '${MARK}${MIGRATIONS.length}';
  END IF`;
  await database.once(inSchema(name, script), undefined, MIGRATION_MS);
  return migrate(database);
}

/**
 * A transaction that makes the schema if need be, and runs a PL/pgSQL `script` in it, in one process at a time. It is
 * one message, so that a process which freezes cannot keep the lock. `IF NOT EXISTS` would ask for the right to create
 * schemas even when this one is there.
 */
export function inSchema(name: string, script: string): string {
  return `SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SELECT pg_advisory_xact_lock(hashtextextended('troupe ${name}', 0)), ${DURABLY};
    DO $script$ BEGIN
      IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '${name}') THEN CREATE SCHEMA "${name}"; END IF;
      SET LOCAL search_path = "${name}";
      ${script};
    END $script$`;
}

/** A query with no row if there is no table. It reads the catalogue itself, since a session's cache of it may lag. */
function markOf(name: string): string {
  return `SELECT coalesce(obj_description(class.oid, 'pg_class'), '') FROM pg_class class
    JOIN pg_namespace space ON space.oid = relnamespace WHERE nspname = '${name}' AND relname = 'runs'`;
}

async function versionOf(database: Database): Promise<number> {
  const { name } = database;
  const [row] = await database.once<[string, string, string | null]>(
    `SELECT current_setting('server_version_num'), current_setting('server_encoding'), (${markOf(name)})`,
  );
  const [server, encoding, mark] = row as NonNullable<typeof row>;
  if (Number(server) < MIN_SERVER_VERSION * 10_000)
    throw new Error(`it needs PostgreSQL ${MIN_SERVER_VERSION} or later`);
  if (encoding !== "UTF8" && encoding !== "SQL_ASCII")
    throw new Error(`the database's encoding is ${encoding}, which cannot hold all text. Use one in UTF8`);
  if (mark === null) return 0;
  if (!mark.startsWith(MARK))
    throw new TroupeError(
      "STORE_FORMAT",
      `Schema "${name}" has another program's tables. Give Troupe a schema of its own.`,
    );
  const version = Number(mark.slice(MARK.length));
  if (version <= MIGRATIONS.length) return version;
  throw new TroupeError(
    "STORE_FORMAT",
    `The tables in schema "${name}" have version ${version}, and this Troupe reads up to version ${MIGRATIONS.length}. Upgrade Troupe to open them.`,
  );
}
