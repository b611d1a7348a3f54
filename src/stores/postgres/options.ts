import type { Pool } from "pg";
import { z } from "zod";
import * as shapes from "../../base/shapes.ts";

export interface PostgresStoreOptions {
  /** Such as `postgres://user@host/database`. Give this or `pool`. */
  readonly url?: string;
  /** A `pg` Pool of the program's own, which the store never ends. */
  readonly pool?: Pool;
  /** Where the tables are. `troupe` by default. */
  readonly schema?: string;
  /** How long the server may be out of reach before a read or write fails with STORE_FAILED. A minute by default. */
  readonly outageMs?: number;
}

export const POSTGRES_URL = /^postgres(ql)?:\/\//;

/** Nothing in it needs escaping, so it can stand in a statement. */
export const schemaName = z
  .string()
  .regex(/^[\w-]{1,63}$/, "must be 1 to 63 letters, digits, underscores or hyphens")
  .default("troupe");

export const poolShape = shapes.having<Pool>("idleCount", "must be a Pool of the pg package");

export const postgresOptionsSchema = z
  .strictObject({
    url: z.string().regex(POSTGRES_URL, "must begin with postgres://").optional(),
    pool: poolShape
      .refine(
        (pool) => pool?.options?.max !== 1,
        "must have a `max` of 2 or more, since the store keeps one connection",
      )
      .optional(),
    schema: schemaName,
    outageMs: shapes.durationMs.default(60_000),
  })
  .refine(({ url, pool }) => (url === undefined) !== (pool === undefined), "needs either `url` or `pool`");
