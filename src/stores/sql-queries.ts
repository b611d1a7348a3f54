// Lists and usage in the SQL that SQLite and Postgres share. Both have the tables `runs` and `model_calls`.

import type { IdPage, RunQuery, UsageField, UsageQuery, UsageSum } from "../../actors/index.ts";

/** One statement in the making, in one database's manner. */
export interface Sql {
  /** What comes before a table's name. */
  readonly prefix: string;
  /** Gives the placeholder for a value. */
  bind(value: unknown): string;
  /** A text as an indexed column holds it. */
  toKey(text: string): string;
}

/** The conditions on `runs` for all of a query but its words and its cursor. */
export function conditionsOf(query: RunQuery, sql: Sql): string[] {
  const { kind = "run", since, until } = query;
  const { status, agent, tenantId: tenant_id, userId: user_id, sessionId: session_id } = query;
  const conditions = equalities({ kind, status, agent, tenant_id, user_id, session_id }, sql);
  conditions.push(...between("runs.created_at", since, until, sql));
  if (query.roots) conditions.push("runs.is_child = 0");
  if (query.waiting) conditions.push("runs.is_waiting = 1");
  if (query.lastTurns) {
    const whose = equalities({ tenant_id, user_id }, sql, "later");
    conditions.push(`runs.session_id IS NOT NULL AND NOT EXISTS (
      SELECT 1 FROM ${sql.prefix}runs later
      WHERE ${["later.session_id = runs.session_id", "later.is_child = 0", ...whose].join(" AND ")}
        AND (later.created_at, later.key) > (runs.created_at, runs.key) LIMIT 1 OFFSET 0)`);
  }
  return conditions;
}

/** How a query's rows are sorted, and how a row compares with one that comes before it. */
export function directionOf({ order }: RunQuery): { sort: "ASC" | "DESC"; follows: ">" | "<" } {
  return order === "oldest" ? { sort: "ASC", follows: ">" } : { sort: "DESC", follows: "<" };
}

/** From `WHERE` on, for a page of `runs` and one row more. A cursor is the key of the last row of the page before. */
export function pageClauses(query: RunQuery, sql: Sql, conditions = conditionsOf(query, sql)): string {
  const { sort, follows } = directionOf(query);
  const after = (): string => {
    const key = Number(query.cursor);
    const time = `(SELECT created_at FROM ${sql.prefix}runs WHERE key = ${sql.bind(key)})`;
    return `(runs.created_at, runs.key) ${follows} (${time}, ${sql.bind(key)})`;
  };
  const where = (query.cursor === undefined ? conditions : [...conditions, after()]).join(" AND ");
  return `WHERE ${where} ORDER BY runs.created_at ${sort}, runs.key ${sort} LIMIT ${sql.bind(query.limit + 1)}`;
}

export function toIdPage(rows: readonly (readonly [id: string, key: unknown])[], limit: number): IdPage {
  const page = rows.slice(0, limit);
  return { ids: page.map(([id]) => id), cursor: rows.length > limit ? String(page.at(-1)?.[1]) : undefined };
}

/** Its rows are `QueuedRuns`. */
export function queuedStatement(runs: string): string {
  return `SELECT min(rank) AS rank, count(*) AS count FROM ${runs}
    WHERE status IN ('PENDING', 'READY') AND due_at = 0 AND is_child = 0 GROUP BY tenant_id`;
}

const USAGE_COLUMNS: Record<UsageField, string> = {
  tenantId: "runs.tenant_id",
  userId: "runs.user_id",
  agent: "coalesce(calls.agent, runs.agent)",
  model: "calls.model",
  day: "calls.at / 86400000",
};

/** Its rows have the `by` fields, and then the sums. `tables` names `calls` and `runs`, in any order. */
export function usageStatement({ by, since, until, tenantId, userId }: UsageQuery, sql: Sql, tables: string): string {
  const groups = by.map((field) => USAGE_COLUMNS[field]);
  const conditions = [
    "runs.key = calls.run",
    ...equalities({ tenant_id: tenantId, user_id: userId }, sql),
    ...between("calls.at", since, until, sql),
  ];
  return `SELECT ${[...groups, "sum(input_tokens), sum(output_tokens), sum(cost_usd)"]}
    FROM ${tables}
    WHERE ${conditions.join(" AND ")} ${groups.length > 0 ? `GROUP BY ${groups}` : ""}`;
}

export function toUsageSums(
  rows: readonly (readonly unknown[])[],
  { by }: UsageQuery,
  fromKey: (key: string) => string = String,
): UsageSum[] {
  // A sum of no rows is a row of nulls.
  return rows
    .filter((row) => row[by.length] !== null)
    .map((row) => {
      const [inputTokens, outputTokens, costUsd] = row.slice(by.length);
      const group = by.map((field, n) =>
        row[n] === null ? undefined : field === "day" ? Number(row[n]) : fromKey(row[n] as string),
      );
      const cost = costUsd === null ? undefined : Number(costUsd);
      return { group, inputTokens: Number(inputTokens), outputTokens: Number(outputTokens), costUsd: cost };
    });
}

function equalities(columns: Record<string, string | null | undefined>, sql: Sql, table = "runs"): string[] {
  return Object.entries(columns).flatMap(([name, value]) =>
    value === undefined ? [] : `${table}.${name} ${value === null ? "IS NULL" : `= ${sql.bind(sql.toKey(value))}`}`,
  );
}

function between(column: string, since: number | undefined, until: number | undefined, sql: Sql): string[] {
  return [
    ...(since === undefined ? [] : [`${column} >= ${sql.bind(since)}`]),
    ...(until === undefined ? [] : [`${column} < ${sql.bind(until)}`]),
  ];
}
