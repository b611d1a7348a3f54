import { setTimeout as sleep } from "node:timers/promises";
import type { Pool, PoolClient, QueryArrayConfig } from "pg";
import { type Log, Serial } from "../../../actors/index.ts";
import { backoffMs } from "../../../machines/backoff.ts";
import { ignore, messageOf, toTroupeError } from "../../../machines/error.ts";

const FIRST_RETRY_MS = 10;
const MAX_RETRY_MS = 500;
/** A connection that is silent for this long is taken to be dead. The time doubles with each retry. */
export const ANSWER_MS = 10_000;
/** The SQLSTATEs of a lost connection, no room for a client, a shutdown, and a server that has become a standby. */
const DISCONNECTIONS = /^(08|53300|57P|25006)/;
/** Those of a statement that was rolled back because of another, as under a stricter default isolation. */
const CONFLICTS = /^(40|55P03)/;
/** Every value comes as text, whatever parsers the program has set. */
const AS_TEXT = { getTypeParser: () => (text: string) => text } as QueryArrayConfig["types"];

export type Row = (string | null)[];

/** The connection that is kept for as long as the store is open. */
export interface PgSession {
  readonly client: PoolClient;
  /** False behind a pooler, where each statement may reach another server process. */
  readonly isDirect: boolean;
}

export interface DatabaseOptions {
  readonly schema: string;
  readonly outageMs: number;
  readonly log: Log;
}

/**
 * Sends statements, and waits out outages. It keeps one of the pool's connections, so that the lease is renewed and
 * runs go on although the program has taken all the others.
 */
export class Database {
  readonly name: string;
  /** The name, quoted. */
  readonly schema: string;
  /** Each is called with every new session, before its first statement. */
  readonly onSession: ((session: PgSession) => Promise<unknown>)[] = [];
  /** When a session last took the place of one that was lost. */
  reconnectedAt: number | undefined;
  readonly #pool: Pool;
  readonly #log: Log;
  readonly #turns = new Serial();
  #outageMs: number;
  #session: PgSession | undefined;
  /** How many times the session has been lost, or could not be opened. */
  #losses = 0;
  /** When the present outage began, by `performance.now`. */
  #downSince: number | undefined;
  #isClosed = false;

  constructor(pool: Pool, { schema, outageMs, log }: DatabaseOptions) {
    this.name = schema;
    this.schema = `"${schema}"`;
    this.#pool = pool;
    this.#outageMs = outageMs;
    this.#log = log;
    // The pool drops an idle connection that fails, but with no listener it takes the process down.
    if (!pool.listeners("error").includes(ignore)) pool.on("error", ignore);
  }

  /** Tries until the outage has lasted too long, so the statement must be safe to repeat. */
  query<Result extends Row>(text: string, values?: unknown[]): Promise<Result[]> {
    return this.persist((answerMs) => this.once<Result>(text, values, answerMs));
  }

  async once<Result extends Row>(text: string, values?: unknown[], answerMs = ANSWER_MS): Promise<Result[]> {
    const { options, totalCount, idleCount, waitingCount } = this.#pool;
    const isFull = waitingCount >= options.max - totalCount + idleCount;
    if (isFull && this.#session) return this.onceInSession(text, values, answerMs);
    const client = await this.#connect(answerMs);
    try {
      const rows = await send<Result>(client, text, values, answerMs);
      release(client, false);
      return rows;
    } catch (error) {
      release(client, isDisconnection(error));
      throw error;
    }
  }

  /** For short statements, which must not wait for the pool. */
  onceInSession<Result extends Row>(text: string, values?: unknown[], answerMs = ANSWER_MS): Promise<Result[]> {
    const losses = this.#losses;
    return this.#turns.run(async () => {
      // Or each statement in the queue would wait out a silent server in its turn.
      if (losses !== this.#losses) throw new Error("the connection was lost");
      const { client } = this.#session ?? (await this.#openSession(answerMs));
      keepsProcess(client, true);
      try {
        return await send<Result>(client, text, values, answerMs);
      } catch (error) {
        if (isDisconnection(error)) this.#dropSession(client);
        throw error;
      } finally {
        keepsProcess(client, false);
      }
    });
  }

  async persist<Result>(attempt: (answerMs: number, isRetry: boolean) => Promise<Result>): Promise<Result> {
    const began = this.#downSince ?? performance.now();
    for (let retries = 0; ; retries++) {
      try {
        const result = await attempt(backoffMs(retries, ANSWER_MS, this.#outageMs), retries > 0);
        this.#downSince = undefined;
        return result;
      } catch (error) {
        if (!isPassing(error) || this.#pool.ending || performance.now() - began >= this.#outageMs)
          throw toTroupeError(error, "STORE_FAILED", `Cannot use schema "${this.name}" on Postgres`);
        if (this.#downSince === undefined && isDisconnection(error)) {
          this.#downSince = performance.now();
          this.#log.warn({ error: messageOf(error) }, "Postgres is out of reach, so the store waits");
        }
        await sleep(backoffMs(retries, FIRST_RETRY_MS, MAX_RETRY_MS));
      }
    }
  }

  stopRetrying(): void {
    this.#outageMs = 0;
  }

  /** Ends the session, which frees its lock. The pool is left to whoever made it. */
  close(): Promise<void> {
    this.stopRetrying();
    return this.#turns.run(() => {
      this.#isClosed = true;
      if (this.#session) this.#dropSession(this.#session.client);
    });
  }

  async #connect(answerMs: number): Promise<PoolClient> {
    const connecting = this.#pool.connect();
    const client = await within(answerMs, connecting).catch((error) => {
      connecting.then((late) => late.release(), ignore);
      throw error;
    });
    return client.on("error", ignore);
  }

  async #openSession(answerMs: number): Promise<PgSession> {
    if (this.#isClosed) throw new Error("the store is closed");
    let client: PoolClient | undefined;
    try {
      client = await this.#connect(answerMs);
      // A pooler makes up the process id that it greets its clients with.
      const [row] = await send(client, "SELECT pg_backend_pid()");
      const session = { client, isDirect: Number(row?.[0]) === (client as { processID?: number }).processID };
      for (const prepare of this.onSession) await prepare(session);
      client.on("error", () => this.#dropSession(session.client));
      this.#session = session;
      this.#downSince = undefined;
      if (this.#losses > 0) this.reconnectedAt = Date.now();
      return session;
    } catch (error) {
      this.#losses++;
      client?.release(true);
      throw error;
    }
  }

  /** The next is opened at once, because until then others take this process to be cut off. */
  #dropSession(client: PoolClient): void {
    if (this.#session?.client !== client) return;
    this.#session = undefined;
    this.#losses++;
    client.release(true);
    if (!this.#isClosed) this.onceInSession("SELECT").catch(ignore);
  }
}

export async function send<Result extends Row>(
  client: PoolClient,
  text: string,
  values?: unknown[],
  answerMs = ANSWER_MS,
): Promise<Result[]> {
  return (await within(answerMs, client.query<Result>({ text, values, rowMode: "array", types: AS_TEXT }))).rows;
}

export function release(client: PoolClient, isBroken: boolean): void {
  client.release(isBroken);
  if (!isBroken) client.off("error", ignore);
}

function within<Result>(ms: number, work: Promise<Result>): Promise<Result> {
  return new Promise((resolve, reject) => {
    // After a freeze, timers fire before an answer that has long arrived is read.
    const timer = setTimeout(() => setImmediate(() => reject(new Error(`no answer in ${ms} ms`))), ms).unref();
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** An error that the server did not send is one of the connection. */
function isDisconnection(error: unknown): boolean {
  const { severity, code = "" } = error as { severity?: string; code?: string };
  return severity === undefined || DISCONNECTIONS.test(code);
}

/** Whether another try may succeed. */
export function isPassing(error: unknown): boolean {
  return isDisconnection(error) || CONFLICTS.test((error as { code: string }).code);
}

function keepsProcess(client: PoolClient, isKept: boolean): void {
  (client as { ref?(): void; unref?(): void })[isKept ? "ref" : "unref"]?.();
}
