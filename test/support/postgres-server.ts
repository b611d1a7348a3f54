import { randomUUID } from "node:crypto";
import { inject } from "vitest";
import { sql } from "./postgres-process.ts";

export { pgBouncer, postgresServer, sql } from "./postgres-process.ts";

/** The options for a new schema on the server that all tests share. */
export const newSchema = () => ({ url: inject("postgres").url, schema: `test_${randomUUID().replaceAll("-", "")}` });

/** The text of every row that a store has. */
export async function rowsOf({ url, schema }) {
  const tables = await sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = $1", [schema]);
  const all = tables.map(({ tablename }) => `SELECT each::text FROM ${schema}.${tablename} each`).join(" UNION ALL ");
  return (await sql(url, all)).map(({ each }) => each).join();
}
