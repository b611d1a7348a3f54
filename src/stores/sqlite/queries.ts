import { setImmediate } from "node:timers/promises";
import type { IdPage, RunQuery, UsageQuery, UsageSum } from "../../../actors/index.ts";
import { ANY_WORD, soughtWords } from "../indexing.ts";
import {
  conditionsOf,
  directionOf,
  pageClauses,
  type Sql,
  toIdPage,
  toUsageSums,
  usageStatement,
} from "../sql-queries.ts";
import type { Database } from "./database.ts";
import { NEW_CALLS } from "./query-index.ts";

/** About how many model calls are summed at once. */
const SLICE = 5000;
/** The most runs that are counted, to learn whether a filter is narrow. */
const MAX_COUNTED = 30_000;

type Row = [id: string, key: number];

/** Gives the rows of the statement that `write` makes. */
function select<Result>(db: Database, write: (sql: Sql) => string): Result[] {
  const values: unknown[] = [];
  const text = write({ prefix: "", bind: (value) => `@p${values.push(value)}`, toKey: String });
  const named = Object.fromEntries(values.map((value, n) => [`p${n + 1}`, value]));
  return db.prepare(text).raw().all(named) as Result[];
}

export function listIds(db: Database, query: RunQuery): IdPage {
  const words = soughtWords(query);
  // A session's runs are few, and so are those that wait, so the runtime can read them all.
  if (words && !query.waiting && query.sessionId === undefined) return toIdPage(search(db, query, words), query.limit);
  const index = indexFor(query);
  const rows = select<Row>(db, (sql) => `SELECT id, key FROM runs INDEXED BY ${index} ${pageClauses(query, sql)}`);
  return toIdPage(rows, query.limit);
}

/** The narrowest, as a rule. With no statistics, SQLite would take any. */
function indexFor({ sessionId, waiting, lastTurns, userId, status, tenantId, agent }: RunQuery): string {
  if (sessionId !== undefined) return "runs_by_session";
  if (waiting) return "runs_waiting";
  if (lastTurns) return "runs_turns";
  if (typeof userId === "string") return "runs_by_user";
  // Nearly every run has succeeded.
  if (status !== undefined && status !== "SUCCEEDED") return "runs_by_status";
  if (typeof tenantId === "string") return "runs_by_tenant";
  if (agent !== undefined) return "runs_by_agent";
  return status === undefined ? "runs_by_kind" : "runs_by_status";
}

/** How many runs meet a condition, and between which keys. Nothing if they are many. */
function spanOf(
  db: Database,
  index: string,
  condition: (sql: Sql) => string,
): Record<"count" | "first" | "last", number> | undefined {
  const [[count, first, last]] = select<number[]>(
    db,
    (sql) => `SELECT count(*), coalesce(min(key), 0), coalesce(max(key), 0)
      FROM (SELECT key FROM runs INDEXED BY ${index} WHERE ${condition(sql)} LIMIT ${MAX_COUNTED})`,
  ) as [[number, number, number]];
  return count < MAX_COUNTED ? { count, first, last } : undefined;
}

/** In order of key, as the word index has them, so that a common word costs no more than a rare one. */
function search(db: Database, query: RunQuery, words: readonly string[]): Row[] {
  const { sort, follows } = directionOf(query);
  const { kind, since, until, limit } = query;
  const inPeriod = (sql: Sql): string => conditionsOf({ kind, since, until, limit }, sql).join(" AND ");
  const period = (since ?? until) !== undefined && spanOf(db, "runs_by_kind", inPeriod);
  const within = period ? [`found.rowid BETWEEN ${period.first} AND ${period.last}`] : [];
  return select<Row>(db, (sql) => {
    const from = (table: string, test: string): string => {
      const after = query.cursor === undefined ? [] : [`found.rowid ${follows} ${sql.bind(BigInt(query.cursor))}`];
      return `SELECT * FROM (
        SELECT id, key FROM ${table} found CROSS JOIN runs ON key = found.rowid
        WHERE ${[test, ...after, ...within, ...conditionsOf(query, sql)].join(" AND ")}
        ORDER BY found.rowid ${sort} LIMIT ${sql.bind(query.limit + 1)})`;
    };
    // A word has only letters and digits, so it cannot leave its quotes.
    const match = `(${words.map((word) => `"${word}"`).join(" ")}) OR "${ANY_WORD}"`;
    const lacksOne = `SELECT 1 FROM json_each(${sql.bind(JSON.stringify(words))})
      WHERE NOT instr(' ' || list || ' ', ' ' || value || ' ')`;
    return `${from("words", `found.words MATCH ${sql.bind(match)}`)}
      UNION ${from("new_words", `(list = '${ANY_WORD}' OR NOT EXISTS (${lacksOne}))`)} ORDER BY key ${sort}`;
  });
}

/** Format 1 has columns for only these filters. */
export function listOlderIds(db: Database, query: RunQuery): IdPage {
  const { kind, status, agent, userId, limit, cursor } = query;
  const { sort, follows } = directionOf(query);
  const rows = select<Row>(db, (sql) => {
    const conditions = conditionsOf({ kind, status, agent, userId, limit }, sql);
    if (cursor !== undefined) conditions.push(`key ${follows} ${sql.bind(Number(cursor))}`);
    return `SELECT id, key FROM runs WHERE ${conditions.join(" AND ")} ORDER BY key ${sort} LIMIT ${sql.bind(limit + 1)}`;
  });
  return toIdPage(query.tenantId ? [] : rows, limit);
}

/**
 * SQLite holds up the event loop while it sums, so a report is made a slice of time at a time. One on a user or tenant
 * with fewer runs than the period has calls goes through those runs instead.
 */
export async function sumUsage(db: Database, query: UsageQuery): Promise<UsageSum[]> {
  const { tenantId, userId, since: start = 0, until: end = Number.POSITIVE_INFINITY } = query;
  const callAfter = db.prepare("SELECT at FROM model_calls WHERE at > ? ORDER BY at LIMIT 1 OFFSET ?").pluck();
  const endOf = (since: number, calls: number): number => Math.min((callAfter.get(since, calls) as number) ?? end, end);
  const sum = (part: UsageQuery, merged: string): UsageSum[] => {
    const both = [merged, `(${NEW_CALLS}) calls CROSS JOIN runs`];
    const statement = (sql: Sql): string => both.map((tables) => usageStatement(part, sql, tables)).join(" UNION ALL ");
    return toUsageSums(select<unknown[]>(db, statement), query);
  };

  const [owner, name] = typeof userId === "string" ? ["user", userId] : ["tenant", tenantId];
  const theirs = typeof name === "string" && spanOf(db, `runs_by_${owner}`, (sql) => `${owner}_id = ${sql.bind(name)}`);
  if (theirs && endOf(start, theirs.count) < end)
    return sum(query, `runs INDEXED BY runs_by_${owner} CROSS JOIN model_calls calls`);

  const parts: UsageSum[][] = [];
  for (let since = start; since < end; await setImmediate()) {
    const until = endOf(since, SLICE);
    parts.push(sum({ ...query, since, until }, "model_calls calls INDEXED BY model_calls_by_time CROSS JOIN runs"));
    since = until;
  }
  return parts.flat();
}
