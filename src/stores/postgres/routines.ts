// The statements that run all the time are functions on the server. Their plans are kept, even behind a pooler that
// rules out prepared statements. Each is one transaction that never waits for its client, so a frozen one holds no lock.

import { SUMMARY_COLUMNS } from "./columns.ts";

/** Makes the transaction's commit wait for the disk. A stricter setting stays. */
export const DURABLY = `CASE current_setting('synchronous_commit')
  WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`;

/** A plan that is made while a table is small is still in use when it is large, so it must go by the index. */
const BY_INDEX = `LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
  SET plan_cache_mode = force_generic_plan`;

/** `schema` is quoted. */
export function routines(schema: string): string {
  return [append, read, due, notices].map((routine) => `CREATE OR REPLACE FUNCTION ${routine(schema)}`).join(";");
}

/**
 * `appends` are rows of `runs` with their new heads, and `texts` has a line of entries for each. `indexed` has the
 * words and model calls that they bring. A row keeps its `created_at`, to which a cursor may refer. It gives the ids of
 * those that were stored. Keys are drawn in order of arrival, and rows are locked in order of id, so none deadlock.
 */
function append(schema: string): string {
  const columns = Object.keys(SUMMARY_COLUMNS);
  const changing = columns.filter((name) => name !== "created_at");
  const latest = (name: string): string =>
    `${name} = CASE WHEN excluded.kind IS NULL THEN run.${name} ELSE excluded.${name} END`;
  return `${schema}.append(appends json, texts text, replacing text[], token bigint, sent_by text, about text, channel text,
      indexed json)
    RETURNS json ${BY_INDEX} AS $$
    DECLARE stored_ids text[]; stored_keys bigint[]; replaced text;
    BEGIN
      PERFORM ${DURABLY};
      WITH given AS MATERIALIZED (
        SELECT *, CASE head WHEN 1 THEN nextval('${schema}.run_keys') ELSE 0 END AS new_key
        FROM ROWS FROM (json_populate_recordset(NULL::${schema}.runs, appends), unnest(string_to_array(texts, chr(10))))
      ), stored AS (
        INSERT INTO ${schema}.runs AS run (id, long_id, key, head, ${columns})
        SELECT id, long_id, new_key, head, ${columns} FROM given
        WHERE head = 1 OR (SELECT true FROM ${schema}.runs WHERE id = given.id) ORDER BY id
        ON CONFLICT (id) DO UPDATE SET head = excluded.head, ${changing.map(latest)} WHERE run.head = excluded.head - 1
        RETURNING id, key, head
      ), written AS (
        INSERT INTO ${schema}.commits (run, head, batch, entries)
        SELECT stored.key, stored.head, token, given.unnest FROM stored JOIN given USING (id)
      )
      SELECT array_agg(id), array_agg(key) INTO stored_ids, stored_keys FROM stored;
      IF stored_ids IS NULL THEN RETURN '[]'; END IF;
      FOREACH replaced IN ARRAY replacing LOOP
        CONTINUE WHEN replaced <> ALL (stored_ids);
        DELETE FROM ${schema}.commits USING ${schema}.runs WHERE id = replaced AND run = key AND commits.head < runs.head;
        DELETE FROM ${schema}.words USING ${schema}.runs WHERE id = replaced AND run = key;
        DELETE FROM ${schema}.model_calls USING ${schema}.runs WHERE id = replaced AND run = key;
      END LOOP;
      IF indexed IS NOT NULL THEN
        WITH given AS MATERIALIZED (
          SELECT key, list, calls FROM json_to_recordset(indexed) AS given (id text, list text[], calls json)
          JOIN unnest(stored_ids, stored_keys) AS stored (id, key) USING (id)
        ), listed AS (
          INSERT INTO ${schema}.words SELECT key, list FROM given WHERE list IS NOT NULL
          ON CONFLICT (run) DO UPDATE SET list = excluded.list
        )
        INSERT INTO ${schema}.model_calls SELECT key, call.* FROM given, json_to_recordset(calls) AS call (
          at bigint, "inputTokens" float8, "outputTokens" float8, "costUsd" float8, agent text, model text
        );
      END IF;
      INSERT INTO ${schema}.notices (sender, topics) VALUES (sent_by, about);
      IF channel IS NOT NULL THEN PERFORM pg_notify(channel, sent_by); END IF;
      RETURN to_json(stored_ids);
    END $$`;
}

/** Gives the commits that each request asks for, in order, or one row with no entries if they are too large. */
function read(schema: string): string {
  const commits = `${schema}.commits WHERE run = asked.key AND head > asked.after`;
  return `${schema}.read(requests json) RETURNS TABLE (request int, new_head bigint, lines text) STABLE ${BY_INDEX} AS $$
    BEGIN
      RETURN QUERY WITH asked AS MATERIALIZED (
        SELECT *, (SELECT key FROM ${schema}.runs WHERE id = wanted.id AND head > wanted.after)
        FROM json_to_recordset(requests) AS wanted (n int, id text, after bigint, max_bytes bigint)
      )
      SELECT n, page.* FROM asked,
        LATERAL (SELECT sum(octet_length(entries)) > max_bytes AS is_too_large FROM ${commits}) size,
        LATERAL (
          SELECT head, entries FROM ${commits} AND is_too_large IS NOT TRUE
          UNION ALL SELECT NULL, NULL WHERE is_too_large ORDER BY 1
        ) page
      WHERE key IS NOT NULL;
    END $$`;
}

/**
 * It goes through the index owner by owner, so the runs of those that are excepted cost nothing. Timers are read apart
 * from runs that need an owner at once, or a backlog would hide them.
 */
function due(schema: string): string {
  const runs = `${schema}.runs WHERE due_at IS NOT NULL`;
  const first = (when: string): string => `(SELECT * FROM ${runs} AND owner = name AND ${when} AND rank >= from_rank
    AND array_position(agents, versioned_agent) IS NOT NULL AND id NOT IN (SELECT unnest(except_ids))
    ORDER BY due_at, rank, key LIMIT most)`;
  return `${schema}.due(
      agents text[], except_owners text[], except_ids text[], only_timers boolean, until bigint, from_rank text, most int
    ) RETURNS TABLE (run_id text, run_owner text, run_rank text) STABLE ${BY_INDEX} AS $$
    BEGIN
      RETURN QUERY WITH RECURSIVE owners (name) AS (
        SELECT min(owner) FROM ${runs}
        UNION ALL SELECT (SELECT min(owner) FROM ${runs} AND owner > name) FROM owners WHERE name IS NOT NULL
      )
      SELECT coalesce(long_id, id), name, rank FROM owners, LATERAL (
        ${first("due_at BETWEEN 1 AND until")} UNION ALL ${first("due_at = 0 AND NOT only_timers")}
      ) run
      WHERE name <> ALL (except_owners) ORDER BY rank, key LIMIT most;
    END $$`;
}

/** What others have committed since a snapshot: the transactions that were under way then, and those begun later. */
function notices(schema: string): string {
  return `${schema}.notices_since(seen pg_snapshot, reader text, OUT latest pg_snapshot, OUT heard text)
    STABLE ${BY_INDEX} AS $$
    BEGIN
      SELECT pg_current_snapshot(), string_agg(topics, ' ') INTO latest, heard FROM (
        SELECT * FROM ${schema}.notices WHERE xid >= pg_snapshot_xmax(seen)
        UNION ALL SELECT * FROM ${schema}.notices WHERE xid = ANY (ARRAY(SELECT pg_snapshot_xip(seen)))
      ) notice WHERE sender <> reader;
    END $$`;
}
