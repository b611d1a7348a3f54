import type { IdPage, RunQuery, UsageQuery, UsageSum } from "../../../actors/index.ts";
import { ANY_WORD, soughtWords } from "../indexing.ts";
import { directionOf, pageClauses, type Sql, toIdPage, toUsageSums, usageStatement } from "../sql-queries.ts";
import { fromEscaped, toKey } from "./columns.ts";
import type { Database } from "./database.ts";

/** How many runs a search tries in order, before it turns to the word index. */
const NEAREST = 1000;
const ID = "coalesce(long_id, id), key";

type Row = [id: string, key: string];

function select<Result extends (string | null)[]>(database: Database, write: (sql: Sql) => string): Promise<Result[]> {
  const values: unknown[] = [];
  const text = write({ prefix: `${database.schema}.`, bind: (value) => `$${values.push(value)}`, toKey });
  return database.query<Result>(text, values);
}

export async function listIds(database: Database, query: RunQuery): Promise<IdPage> {
  const words = soughtWords(query);
  const { ids, cursor } = words
    ? await search(database, query, words)
    : toIdPage(
        await select<Row>(database, (sql) => `SELECT ${ID} FROM ${sql.prefix}runs ${pageClauses(query, sql)}`),
        query.limit,
      );
  return { ids: ids.map(fromEscaped), cursor };
}

/**
 * The word index has no order, so it would give every run with a common word before the first could be chosen. Those
 * words are sought among the nearest runs. The planner cannot be left to choose: it takes a rare word for a common one.
 */
async function search(database: Database, query: RunQuery, words: readonly string[]): Promise<IdPage> {
  const hasWords = (sql: Sql): string => `(list @> ${sql.bind(words)}::text[] OR list @> '{${ANY_WORD}}')`;
  const { sort } = directionOf(query);
  const nearest = await select<[...Row, isMatch: string, isLast: string]>(database, (sql) => {
    const order = `ORDER BY created_at ${sort}, key ${sort}`;
    const runs = `SELECT * FROM ${sql.prefix}runs ${pageClauses({ ...query, limit: NEAREST }, sql)}`;
    const tried = `SELECT *, (SELECT ${hasWords(sql)} FROM ${sql.prefix}words WHERE run = key) AS is_match,
      row_number() OVER (${order} ROWS UNBOUNDED PRECEDING) > ${NEAREST} AS is_last FROM (${runs}) runs`;
    return `SELECT ${ID}, is_match, is_last FROM (${tried} OFFSET 0) tried WHERE is_match OR is_last
      ${order} LIMIT ${sql.bind(query.limit + 1)}`;
  });
  const matches = nearest.filter(([, , isMatch]) => isMatch === "t").map(([id, key]): Row => [id, key]);
  const [, cursor, , isLast] = nearest.at(-1) ?? [];
  if (isLast !== "t" || matches.length > query.limit) return toIdPage(matches, query.limit);
  // A word that is found twice so near is likely to be found as soon again.
  if (matches.length > 1) return { ids: matches.map(([id]) => id), cursor };
  const indexed = await select<Row>(database, (sql) => {
    const found = `SELECT run FROM ${sql.prefix}words WHERE ${hasWords(sql)}`;
    return `WITH found AS MATERIALIZED (${found})
      SELECT ${ID} FROM found, LATERAL (SELECT * FROM ${sql.prefix}runs WHERE key = run OFFSET 0) runs
      ${pageClauses(query, sql)}`;
  });
  return toIdPage(indexed, query.limit);
}

export async function sumUsage(database: Database, query: UsageQuery): Promise<UsageSum[] | undefined> {
  const rows = await select<(string | null)[]>(database, (sql) =>
    usageStatement(query, sql, `${sql.prefix}model_calls calls, ${sql.prefix}runs`),
  );
  // A very long id is indexed by its hash, and only its journals have it whole.
  const isHashed = (value: unknown): boolean => typeof value === "string" && value.startsWith('"');
  return rows.some((row) => row.some(isHashed)) ? undefined : toUsageSums(rows, query, fromEscaped);
}
