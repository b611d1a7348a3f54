import { randomInt } from "node:crypto";
import { type Head, type Page, paced, type Summary, type Written } from "../../../actors/index.ts";
import { TroupeError } from "../../../machines/error.ts";
import { type Batched, Batcher } from "../batcher.ts";
import { fromText, toText } from "../entries-text.ts";
import { indexedWords, modelUsesIn } from "../indexing.ts";
import { SUMMARY_COLUMNS, toEscaped, toKey } from "./columns.ts";
import type { Database } from "./database.ts";
import { DUE, type Notices, topicOf } from "./notices.ts";

/** The most appends in one statement, and the characters past which it takes no more. */
const MAX_APPENDS = 1000;
const MAX_BATCH_LENGTH = 8_000_000;
/** The most reads in one statement, whose answers are all in memory together. */
const MAX_READS = 64;
const COLUMNS = Object.entries(SUMMARY_COLUMNS);

interface JournalAppend {
  readonly id: string;
  readonly key: string;
  readonly head: Head;
  readonly text: string;
  readonly summary: Summary | undefined;
  readonly replaces: boolean;
  readonly indexed: object | undefined;
}

interface JournalRead {
  readonly id: string;
  readonly after: Head;
  readonly max_bytes: number | undefined;
}

type CommitRow = [request: string, head: string | null, text: string | null];

/** Appends and reads, of which those of all runs share statements. A head counts a journal's appends. */
export class PostgresJournals {
  readonly #database: Database;
  readonly #notices: Notices;
  readonly #appends = new Batcher<JournalAppend, Head | undefined>((batch) => this.#write(batch), {
    newBatch: newAppendBatch,
  });
  readonly #reads = new Batcher<JournalRead, CommitRow[]>((batch) => this.#fetch(batch), { newBatch: newReadBatch });

  constructor(database: Database, notices: Notices) {
    this.#database = database;
    this.#notices = notices;
  }

  async append(
    id: string,
    head: Head,
    entries: readonly Written[],
    summary: Summary | undefined,
    replaces: boolean,
  ): Promise<Head | undefined> {
    const indexed = toIndexed(id, entries, summary);
    return this.#appends.add({ id, key: toKey(id), head, text: toText(entries), summary, replaces, indexed });
  }

  async read<Item extends Written>(id: string, head: Head, maxBytes: number | undefined): Promise<Page<Item>> {
    const rows = await this.#reads.add({ id: toKey(id), after: head, max_bytes: maxBytes });
    if (rows[0]?.[2] === null) return { entries: [], head, isTooLarge: true };
    const appends: Item[][] = [];
    await paced(rows, ([, , text]) => appends.push(fromText<Item>(id, text as string)));
    return { entries: appends.flat(), head: Number(rows.at(-1)?.[1] ?? head) };
  }

  async flushed(): Promise<void> {
    await Promise.all([this.#appends.flushed(), this.#reads.flushed()]);
  }

  async #write(batch: readonly Batched<JournalAppend, Head | undefined>[]): Promise<void> {
    const database = this.#database;
    const appends = batch.map(({ request }) => request);
    const token = randomInt(2 ** 48 - 1);
    const topics = appends.map(({ id }) => topicOf(id));
    if (appends.some(({ summary }) => summary?.dueAt === 0 && summary.owner === undefined)) topics.push(DUE);
    const indexed = appends.flatMap((append) => append.indexed ?? []);
    const values = [
      JSON.stringify(appends.map(toRow)),
      appends.map(({ text }) => text).join("\n"),
      appends.filter(({ replaces }) => replaces).map(({ key }) => key),
      token,
      ...this.#notices.about(topics),
      indexed.length > 0 ? JSON.stringify(indexed) : null,
    ];
    let wasRetried = false;
    const [row] = await database.persist((answerMs, isRetry) => {
      wasRetried = isRetry;
      return database.once<[string]>(
        `SELECT ${database.schema}.append($1, $2, $3, $4, $5, $6, $7, $8)`,
        values,
        answerMs,
      );
    });
    const stored = new Set<string>(JSON.parse(row?.[0] as string));
    for (const { request, resolve, reject } of batch) {
      if (stored.has(request.key)) resolve(request.head + 1);
      else if (wasRetried) await this.#outcomeOf(request, token).then(resolve, reject);
      else resolve(undefined);
    }
  }

  /** A try whose answer was lost may have been stored, and would then be the reason why the next was refused. */
  async #outcomeOf({ id, key, head }: JournalAppend, token: number): Promise<Head | undefined> {
    const { schema } = this.#database;
    const [row] = await this.#database.query(
      `SELECT (SELECT batch FROM ${schema}.commits WHERE run = key AND head = $2) FROM ${schema}.runs WHERE id = $1`,
      [key, head + 1],
    );
    if (row?.[0] !== null) return Number(row?.[0]) === token ? head + 1 : undefined;
    throw new TroupeError(
      "STORE_FAILED",
      `An append to "${id}" lost its answer, and has since been erased if it was stored.`,
    );
  }

  async #fetch(batch: readonly Batched<JournalRead, CommitRow[]>[]): Promise<void> {
    const requests = JSON.stringify(batch.map(({ request }, n) => ({ n, ...request })));
    const rows = await this.#database.query<CommitRow>(`SELECT * FROM ${this.#database.schema}.read($1)`, [requests]);
    const pages = batch.map((): CommitRow[] => []);
    for (const row of rows) pages[Number(row[0])]?.push(row);
    for (const [n, { resolve }] of batch.entries()) resolve(pages[n] as CommitRow[]);
  }
}

/** A statement can change a row only once, so a journal's second append waits for the next. */
function newAppendBatch(): (append: JournalAppend) => boolean {
  const keys = new Set<string>();
  let length = 0;
  return ({ key, text }) => {
    if (keys.size >= MAX_APPENDS || length > MAX_BATCH_LENGTH || keys.has(key)) return false;
    keys.add(key);
    length += text.length;
    return true;
  };
}

function newReadBatch(): () => boolean {
  let count = 0;
  return () => count++ < MAX_READS;
}

function toIndexed(id: string, entries: readonly Written[], summary: Summary | undefined): object | undefined {
  const list = summary && indexedWords(id, summary);
  const calls = modelUsesIn(entries).map((use) => ({ ...use, model: toEscaped(use.model) }));
  return list || calls.length > 0 ? { id: toKey(id), list, calls } : undefined;
}

function toRow({ id, key, head, summary }: JournalAppend): object {
  const row: Record<string, unknown> = { id: key, head: head + 1 };
  if (head === 0 && key !== toEscaped(id)) row.long_id = toEscaped(id);
  if (summary) for (const [name, pick] of COLUMNS) row[name] = pick(summary);
  return row;
}
