import type { Presence, StoreOptions } from "../../../actors/index.ts";
import { ignore } from "../../../machines/error.ts";
import { fateOf, thisProcess } from "../processes.ts";
import { type Database, type Row, send } from "./database.ts";
import { DURABLY } from "./routines.ts";

/** The advisory lock that an owner's session holds, and that the server frees when its connection closes. */
const LOCK = "hashtextextended($1, 0)";
/** How long a runtime that is closing waits for its lease to be ended. */
const LEAVE_MS = 2000;

/**
 * Says who is alive, by the server's clock. A row of `leases` goes only with an owner that can never act again. A row of
 * `connections` says when the owner took its lock. A restart of the server frees all locks and is nobody's death, so a
 * row counts only if it is from since the start. A crash need not change that time, but it empties an unlogged table.
 */
export class PostgresLeases {
  readonly #database: Database;
  readonly #owner: string;
  readonly #leaseMs: number;
  /** One that only reads never joins. */
  #hasLeft: boolean;

  constructor(database: Database, { owner, leaseMs, readsOnly = false }: StoreOptions) {
    const { schema } = database;
    this.#database = database;
    this.#owner = owner;
    this.#leaseMs = leaseMs;
    this.#hasLeft = readsOnly;
    database.onSession.push(async ({ client, isDirect }) => {
      if (this.#hasLeft) return;
      await send(client, ...this.#renewal());
      if (!isDirect) return;
      // Shared, because the server may not have noticed yet that the last session is dead.
      const lock = `INSERT INTO ${schema}.connections SELECT $1, now() FROM pg_advisory_lock_shared(${LOCK})
        ON CONFLICT (owner) DO UPDATE SET since = now()`;
      await send(client, lock, [owner]);
    });
  }

  renew(): Promise<number> {
    return this.#database.persist(async (answerMs) => {
      if (this.#hasLeft) return 0;
      const until = Date.now() + this.#leaseMs;
      await this.#database.onceInSession(...this.#renewal(), answerMs);
      return until;
    });
  }

  async presenceOf(owner: string, hasGrace: boolean): Promise<Presence> {
    if (owner === this.#owner) return "live";
    const { schema } = this.#database;
    // Nobody could renew while the server was down, so all get a lease's time from its start.
    const [lease] = await this.#ask<[process: string, isInForce: string | null, isDisconnected: string | null]>(
      `SELECT process, until > now() OR (until IS NOT NULL AND pg_postmaster_start_time() + $2 * interval '1 ms' > now()),
         CASE WHEN since > pg_postmaster_start_time() THEN pg_try_advisory_xact_lock(${LOCK}) END
       FROM ${schema}.leases LEFT JOIN ${schema}.connections USING (owner) WHERE owner = $1`,
      [owner, this.#leaseMs],
    );
    if (!lease) return "gone";
    const [text, isInForce, isDisconnected] = lease;
    const mark = JSON.parse(text);
    if (mark.pidSpace !== undefined && fateOf(mark) === "dead") return "gone";
    if (isInForce === null) return "silent";
    if (hasGrace) return "live";
    if (isInForce === "f") return "silent";
    return isDisconnected === "t" ? "disconnected" : "live";
  }

  async hasOthers(): Promise<boolean> {
    const text = `SELECT 1 FROM ${this.#database.schema}.leases WHERE owner <> $1 AND until > now() LIMIT 1`;
    return (await this.#ask(text, [this.#owner])).length > 0;
  }

  /** Ends the lease, and keeps its row if effects are under way. If this fails the lease runs out by itself. */
  async leave(hasEffects: boolean): Promise<void> {
    const { schema } = this.#database;
    if (this.#hasLeft) return;
    this.#hasLeft = true;
    const text = hasEffects ? `UPDATE ${schema}.leases SET until = NULL` : `DELETE FROM ${schema}.leases`;
    await this.#database.onceInSession(`${text} WHERE owner = $1`, [this.#owner], LEAVE_MS).catch(ignore);
  }

  /** The effects of an owner that has left are over. */
  async vanish(): Promise<void> {
    const text = `DELETE FROM ${this.#database.schema}.leases WHERE owner = $1`;
    await this.#database.once(text, [this.#owner]).catch(ignore);
  }

  #renewal(): [text: string, values: unknown[]] {
    const text = `INSERT INTO ${this.#database.schema}.leases VALUES ($1, now() + $2 * interval '1 ms', $3)
      ON CONFLICT (owner) DO UPDATE SET until = excluded.until RETURNING ${DURABLY}`;
    return [text, [this.#owner, this.#leaseMs, JSON.stringify(thisProcess())]];
  }

  #ask<Result extends Row>(text: string, values: unknown[]): Promise<Result[]> {
    return this.#database.persist((answerMs) => this.#database.onceInSession<Result>(text, values, answerMs));
  }
}
