import type { Pool, PoolClient } from "pg";
import { z } from "zod";
import type { Trial } from "../../../actors/index.ts";
import { ignore, TroupeError } from "../../../machines/error.ts";
import { fromDevalue, toDevalue } from "../../base/codec.ts";
import { validate } from "../../base/validate.ts";
import { fromEscaped, toEscaped, toKey } from "../../stores/postgres/columns.ts";
import { isPassing, release, send } from "../../stores/postgres/database.ts";
import { poolShape, schemaName } from "../../stores/postgres/options.ts";
import { DURABLY } from "../../stores/postgres/routines.ts";
import { inSchema } from "../../stores/postgres/schema.ts";
import { idempotentTrialOf } from "../../tools/context.ts";
import type { ToolContext } from "../../tools/tool.ts";

export interface TransactionOptions {
  /** Where the table of results is. `troupe` by default. */
  readonly schema?: string;
}

const argumentsSchema = z.object({ pool: poolShape, options: z.strictObject({ schema: schemaName }) });

/** The attempts that have had their transaction. */
const used = new WeakSet<Trial>();
/** The schemas in which each pool is known to have the table. */
const prepared = new WeakMap<Pool, Set<string>>();

/**
 * Does `work` in a transaction, and stores its result there under the call's `idempotencyKey`. A repeat of the call
 * gets that result and does no work, so the write happens exactly once. It is for one use in an `idempotent` call.
 */
export async function transaction<Result>(
  pool: Pool,
  context: ToolContext,
  work: (client: PoolClient) => Result | Promise<Result>,
  options: TransactionOptions = {},
): Promise<Result> {
  const { schema } = validate(argumentsSchema, { pool, options }, "INVALID_OPTION", "transaction").options;
  const trial = useAttempt(context);
  const { timeoutMs } = trial;
  const key = toKey(context.idempotencyKey);
  const table = `"${schema}".transactions`;
  let isCommitting = false;
  /** Whether the call is known not to have written. */
  let isUndone = false;

  async function tryOnce(client: PoolClient): Promise<Result> {
    await ensureTable(pool, client, schema);
    // The server ends the transaction of a process that has frozen, which would otherwise keep its locks.
    await client.query(
      `BEGIN; SELECT ${DURABLY}; SET LOCAL idle_in_transaction_session_timeout = ${Math.ceil(timeoutMs)}`,
    );
    // This waits for any other attempt that is under way.
    const claim = `INSERT INTO ${table} (key) VALUES ($1) ON CONFLICT (key) DO UPDATE SET key = $1 RETURNING result`;
    const [[earlier] = []] = await send(client, claim, [key], timeoutMs);
    if (earlier) {
      await client.query("ROLLBACK");
      return fromDevalue(fromEscaped(earlier)) as Result;
    }
    isUndone = true;
    context.signal.throwIfAborted();
    const result = await work(client);
    const text = toEscaped(toDevalue(result, "The result of a transaction"));
    await client.query(`UPDATE ${table} SET result = $2 WHERE key = $1`, [key, text]);
    // A call that has been reported as timed out or stopped had better not happen.
    context.signal.throwIfAborted();
    isCommitting = true;
    await client.query("COMMIT").catch((error) => {
      // The server refuses a commit that breaks a deferred constraint, and then says so.
      isUndone = !isPassing(error);
      throw error;
    });
    return result;
  }

  async function tryOnClient(): Promise<Result> {
    const client = await pool.connect().catch((error) => {
      if (!isCommitting) trial.undone = { error };
      throw error;
    });
    return withClient(client, context.signal, tryOnce, (error) => {
      if (isUndone) trial.undone = { error };
    });
  }

  return tryOnClient().catch((error) => {
    if (!isCommitting || !isPassing(error)) throw error;
    // The commit may have been made, and only its answer lost. Another try finds out.
    return tryOnClient();
  });
}

function useAttempt(context: ToolContext): Trial {
  const trial = idempotentTrialOf(context);
  if (!trial)
    throw new TroupeError(
      "INVALID_OPTION",
      'transaction needs the context that is given to a tool, task or workflow step with `effect: "idempotent"`.',
    );
  if (used.has(trial))
    throw new TroupeError(
      "INVALID_OPTION",
      "A call has one idempotency key, and so one transaction. Do all its writes in the first, or use two tools.",
    );
  used.add(trial);
  return trial;
}

/**
 * If `work` throws, its transaction is rolled back, and `onRollback` hears once the server has confirmed that. An abort
 * closes the connection, which may have gone silent and would otherwise never come back to the pool.
 */
async function withClient<Result>(
  client: PoolClient,
  signal: AbortSignal,
  work: (client: PoolClient) => Promise<Result>,
  onRollback: (error: unknown) => void,
): Promise<Result> {
  client.on("error", ignore);
  let isBroken = false;
  let isReleased = false;
  const letGo = (): void => {
    if (!isReleased) release(client, isBroken || signal.aborted);
    isReleased = true;
  };
  signal.addEventListener("abort", letGo);
  try {
    return await work(client);
  } catch (error) {
    isBroken = await send(client, "ROLLBACK").then(
      () => false,
      () => true,
    );
    if (!isBroken) onRollback(error);
    throw error;
  } finally {
    signal.removeEventListener("abort", letGo);
    letGo();
  }
}

async function ensureTable(pool: Pool, client: PoolClient, schema: string): Promise<void> {
  const schemas = prepared.get(pool) ?? new Set();
  if (schemas.has(schema)) return;
  const create = `IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = '${schema}' AND tablename = 'transactions') THEN
    CREATE TABLE transactions (key text COLLATE "C" PRIMARY KEY, at timestamptz NOT NULL DEFAULT now(), result text);
  END IF`;
  await client.query(inSchema(schema, create));
  prepared.set(pool, schemas.add(schema));
}
