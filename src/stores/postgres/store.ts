import type { Pool } from "pg";
import {
  type DueQuery,
  type DueRun,
  type Entry,
  type Head,
  type IdPage,
  type Page,
  type Presence,
  type QueuedRuns,
  type RunQuery,
  Serial,
  type Store,
  type StoreConnection,
  type StoreOptions,
  type Summary,
  type UsageQuery,
  type UsageSum,
  type Written,
} from "../../../actors/index.ts";
import { TroupeError, toTroupeError } from "../../../machines/error.ts";
import { validate } from "../../base/validate.ts";
import { queuedStatement } from "../sql-queries.ts";
import { fromEscaped, toKey } from "./columns.ts";
import { ANSWER_MS, Database } from "./database.ts";
import { PostgresJournals } from "./journals.ts";
import { PostgresLeases } from "./leases.ts";
import { DUE, Notices, topicOf } from "./notices.ts";
import { type PostgresStoreOptions, postgresOptionsSchema } from "./options.ts";
import { listIds, sumUsage } from "./queries.ts";
import { migrate } from "./schema.ts";

/** Keeps runs in a schema of a Postgres database, which any number of processes on any hosts may share. */
export function postgresStore(given: PostgresStoreOptions): Store {
  const {
    url,
    pool: givenPool,
    schema,
    outageMs,
  } = validate(postgresOptionsSchema, given, "INVALID_OPTION", "postgresStore");
  return {
    async open(options) {
      const pool = givenPool ?? (await newPool(url));
      const endPool = async (): Promise<unknown> => givenPool ?? pool.end();
      const database = new Database(pool, { schema, outageMs, log: options.log });
      try {
        await migrate(database, options.readsOnly);
        return await new PostgresConnection(database, options, endPool).start();
      } catch (error) {
        await database.close();
        await endPool();
        throw toTroupeError(error, "STORE_FAILED", `Cannot open schema "${schema}" on Postgres`);
      }
    },
  };
}

async function newPool(connectionString: string | undefined): Promise<Pool> {
  const { default: pg } = await import("pg").catch((cause) => {
    throw new TroupeError("INVALID_OPTION", "A store on Postgres needs the package pg. Run `npm install pg`.", {
      cause,
    });
  });
  return new pg.Pool({
    connectionString,
    fallback_application_name: "troupe",
    connectionTimeoutMillis: ANSWER_MS,
    keepAlive: true,
    allowExitOnIdle: true,
  });
}

/** It uses at most four connections: the session, and one each for appends, reads and lists. */
class PostgresConnection implements StoreConnection {
  readonly #database: Database;
  readonly #notices: Notices;
  readonly #journals: PostgresJournals;
  readonly #leases: PostgresLeases;
  readonly #endPool: () => Promise<unknown>;
  readonly #lists = new Serial();

  constructor(database: Database, options: StoreOptions, endPool: () => Promise<unknown>) {
    this.#database = database;
    this.#notices = new Notices(database, options);
    this.#journals = new PostgresJournals(database, this.#notices);
    this.#leases = new PostgresLeases(database, options);
    this.#endPool = endPool;
  }

  async start(): Promise<this> {
    await this.#notices.start();
    return this;
  }

  get reconnectedAt(): number | undefined {
    return this.#database.reconnectedAt;
  }

  append(
    id: string,
    head: Head,
    entries: readonly Written[],
    summary?: Summary,
    replaces = false,
  ): Promise<Head | undefined> {
    return this.#journals.append(id, head, entries, summary, replaces);
  }

  read<Item extends Written = Entry>(id: string, head: Head, maxBytes?: number): Promise<Page<Item>> {
    return this.#journals.read(id, head, maxBytes);
  }

  list(query: RunQuery): Promise<IdPage> {
    return this.#lists.run(() => listIds(this.#database, query));
  }

  usage(query: UsageQuery): Promise<UsageSum[] | undefined> {
    return this.#lists.run(() => sumUsage(this.#database, query));
  }

  /** It does not wait out an outage, since it is asked again anyway. */
  async due({
    agents,
    exceptOwners,
    exceptIds,
    onlyTimers = false,
    fromRank = "",
    limit,
  }: DueQuery): Promise<DueRun[]> {
    const rows = await this.#database.onceInSession<[id: string, owner: string, rank: string]>(
      `SELECT * FROM ${this.#database.schema}.due($1, $2, $3, $4, $5, $6, $7)`,
      [agents.map(toKey), exceptOwners, exceptIds.map(toKey), onlyTimers, Date.now(), fromRank, limit],
    );
    return rows.map(([id, owner, rank]) => ({ id: fromEscaped(id), owner: owner || undefined, rank }));
  }

  async countQueued(): Promise<QueuedRuns[]> {
    const rows = await this.#database.once<[string, string]>(queuedStatement(`${this.#database.schema}.runs`));
    return rows.map(([rank, count]) => ({ rank, count: Number(count) }));
  }

  async nextDueAt(after: number): Promise<number | undefined> {
    const text = `SELECT min(due_at) FROM ${this.#database.schema}.runs WHERE owner = '' AND due_at > $1`;
    const [[dueAt] = []] = await this.#database.onceInSession(text, [after]);
    return dueAt ? Number(dueAt) : undefined;
  }

  watch(id: string, listener: () => void): () => void {
    return this.#notices.watchers.add(topicOf(id), listener);
  }

  watchDue(listener: () => void): () => void {
    return this.#notices.watchers.add(DUE, listener);
  }

  renewLease(): Promise<number> {
    return this.#leases.renew();
  }

  presenceOf(owner: string, hasGrace = false): Promise<Presence> {
    return this.#leases.presenceOf(owner, hasGrace);
  }

  hasOtherRuntimes(): Promise<boolean> {
    return this.#leases.hasOthers();
  }

  stopRetrying(): void {
    this.#database.stopRetrying();
  }

  async close(effects?: Promise<unknown>): Promise<void> {
    this.stopRetrying();
    this.#notices.stop();
    await this.#journals.flushed();
    await this.#leases.leave(effects !== undefined);
    await this.#database.close();
    if (effects) void effects.then(() => this.#leases.vanish()).then(this.#endPool);
    else await this.#endPool();
  }
}
