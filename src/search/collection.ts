import { setImmediate } from "node:timers/promises";
import { type Log, type LogAddress, SharedLog, type StoreConnection } from "../../actors/index.ts";
import { isTroupeError } from "../../machines/error.ts";
import { codec } from "../base/codec.ts";
import { type Embedder, embed, type Vector } from "./embedder.ts";
import type { LocalIndex } from "./local-index.ts";
import { interleaveByPriority, type Query, shortened } from "./query.ts";
import { floatsIn, type Put, type RecordEntry, Records } from "./records.ts";

/** How many records that lack a vector are embedded and stored at once. A search waits for one such batch at most. */
const EMBED_BATCH = 256;
/** A log is written anew once it has more obsolete entries than this, and than live ones. */
const MAX_OBSOLETE = 256;

export interface SearchRecord<Data> {
  readonly id: string;
  readonly text: string;
  readonly data: Data;
}

export interface Change<Data> {
  /** Each replaces any record with the same id. */
  readonly put?: readonly SearchRecord<Data>[];
  /** Their text stays in the store's log for a while. To be rid of it, `erase`. */
  readonly delete?: readonly string[];
}

/** The latest records. */
interface View<Data> {
  get(id: string): SearchRecord<Data> | undefined;
  /** Oldest first. */
  all(): SearchRecord<Data>[];
}

export interface EmbedOptions {
  readonly embedder?: Embedder | undefined;
  readonly signal?: AbortSignal | undefined;
}

interface SearchOptions extends EmbedOptions {
  readonly limit: number;
}

/** Records that every process on a store shares, and can search. Each call first reads what the others have written. */
export class Collection<Data> {
  readonly #shared: SharedLog<RecordEntry, Records>;
  readonly #kind: string;
  readonly #log: Log;
  #index: LocalIndex | undefined;

  constructor(store: StoreConnection, address: LogAddress, log: Log) {
    this.#shared = new SharedLog(store, address, () => new Records());
    this.#kind = address.kind;
    this.#log = log;
  }

  /** About how much memory it holds. */
  get bytes(): number {
    return this.#shared.state.bytes + (this.#index?.bytes ?? 0);
  }

  /** The same in every process, and another after each write. */
  async version(): Promise<number> {
    await this.#shared.refresh();
    return this.#shared.head;
  }

  async get(id: string): Promise<SearchRecord<Data> | undefined> {
    return viewOf<Data>(await this.#shared.refresh()).get(id);
  }

  /** Oldest first. */
  async all(): Promise<SearchRecord<Data>[]> {
    return viewOf<Data>(await this.#shared.refresh()).all();
  }

  /** Those whose ids start with `prefix`, newest first. Each is decoded only when it is reached. */
  async newest(prefix: string): Promise<Iterable<SearchRecord<Data>>> {
    return fromTheEnd((await this.#shared.refresh()).startingWith(prefix));
  }

  /** Deletes and then puts, atomically, what `decide` makes of the latest records. It may be called several times. */
  async change(decide: (latest: View<Data>) => Change<Data>, { embedder, signal }: EmbedOptions = {}): Promise<void> {
    let vectors = new Map<string, Vector>();
    if (embedder) {
      // Readers wait while the log decides, so the embedder is asked beforehand. A search makes up for what this misses.
      const { put = [] } = decide(viewOf(await this.#shared.refresh()));
      vectors = await vectorsOf(put, embedder, signal);
    }
    await this.#write((records) => {
      const { put = [], delete: ids = [] } = decide(viewOf(records));
      const deleted = ids.filter((id) => records.byId.has(id)).map((id) => ({ type: "record.deleted" as const, id }));
      const puts = put.map(({ id, text, data }): Put => {
        const old = records.byId.get(id);
        const kept = old?.text === text ? old.vectors : [];
        const encoded = codec.encode(data, `The data of record "${id}"`);
        return withVector({ type: "record.put", id, text, data: encoded, vectors: kept }, vectors.get(text));
      });
      return [...deleted, ...puts];
    });
  }

  /** Writes the log anew without these records, or any deleted or replaced before. Returns the erased ones. */
  async erase(predicate: (record: SearchRecord<Data>) => boolean): Promise<SearchRecord<Data>[]> {
    let erased: SearchRecord<Data>[] = [];
    await this.#shared.replace((records) => {
      erased = viewOf<Data>(records).all().filter(predicate);
      const ids = new Set(erased.map(({ id }) => id));
      return [...records.byId.values()].filter(({ id }) => !ids.has(id));
    });
    this.release();
    return erased;
  }

  /**
   * Best first. Of several queries, each gets as many places as all those after it. If the embedder fails, or many
   * records have none of its vectors yet, it warns and goes by text alone.
   */
  async search(query: Query, { limit, embedder, signal }: SearchOptions): Promise<SearchRecord<Data>[]> {
    const texts = [query].flat().flatMap((text) => shortened(text).trim() || []);
    const { byId } = await this.#shared.refresh();
    if (this.#index?.records !== this.#shared.state) this.release();
    if (byId.size === 0 || texts.length === 0) return [];
    const vectors = embedder ? await this.#vectorsFor(texts, embedder, signal) : [];
    const { LocalIndex } = await import("./local-index.ts");
    const vectorSearch = vectors[0] && (await import("./vector-index.ts"));
    // Between two slices the log may be written anew, or the index released.
    for (; ; await setImmediate()) {
      if (this.#index?.records !== this.#shared.state) this.release();
      this.#index ??= new LocalIndex(this.#shared.state);
      const index = this.#index;
      if (vectorSearch) index.addSpace(vectors[0] as Vector, vectorSearch.VectorIndex);
      if (!index.catchUp()) continue;
      const rankings = texts.map((text, at) => index.find(text, vectors[at], limit));
      return interleaveByPriority(rankings)
        .slice(0, limit)
        .map(recordOf<Data>);
    }
  }

  /** Gives every record a vector of this embedder's. */
  async embedAll(embedder: Embedder, signal?: AbortSignal): Promise<void> {
    const [first] = (await this.#shared.refresh()).byId.values();
    const [sample] = await embed(embedder, first ? [first.text] : [], signal);
    for (let before = Infinity; sample; ) {
      const left = await this.#embedSome(sample.space, embedder, signal);
      if (left === 0 || left >= before) return;
      before = left;
    }
  }

  /** Frees the index. The next search builds it again. */
  release(): void {
    this.#index?.close();
    this.#index = undefined;
  }

  async #vectorsFor(queries: string[], embedder: Embedder, signal: AbortSignal | undefined): Promise<Vector[]> {
    const fields = { collection: this.#kind, embedder: embedder.id };
    try {
      const vectors = await embed(embedder, queries, signal);
      const left = await this.#embedSome((vectors[0] as Vector).space, embedder, signal);
      if (left === 0) return vectors;
      this.#log.warn({ ...fields, left }, "searching by text alone until every record has a vector from this embedder");
    } catch (error) {
      if (signal?.aborted || !isTroupeError(error)) throw error;
      // A provider's message may quote the text, so logs get only the code.
      this.#log.warn({ ...fields, code: error.code }, "searching by text alone, since embedding failed");
    }
    return [];
  }

  /** Embeds one batch of the records that lack a vector, and says how many were left out. */
  async #embedSome(space: string, embedder: Embedder, signal: AbortSignal | undefined): Promise<number> {
    const lacking = this.#shared.state.lacking(space);
    if (lacking.length === 0) return 0;
    const batch = lacking.slice(0, EMBED_BATCH);
    const vectors = await vectorsOf(batch, embedder, signal);
    await this.#write(({ byId }) =>
      batch.flatMap(({ id, text }) => {
        // Meanwhile it may have been erased, changed or embedded by another.
        const now = byId.get(id);
        return now?.text === text && !floatsIn(now, space) ? [withVector(now, vectors.get(text))] : [];
      }),
    );
    return lacking.length - batch.length;
  }

  async #write(decide: (records: Records) => RecordEntry[]): Promise<void> {
    const { obsolete, byId } = await this.#shared.decide(decide);
    if (obsolete > Math.max(MAX_OBSOLETE, byId.size)) await this.#shared.replace((latest) => [...latest.byId.values()]);
  }
}

async function vectorsOf(
  records: readonly { text: string }[],
  embedder: Embedder,
  signal: AbortSignal | undefined,
): Promise<Map<string, Vector>> {
  const texts = [...new Set(records.map(({ text }) => text))];
  // Providers refuse an empty text, and a very long one.
  const vectors = await embed(
    embedder,
    texts.map((text) => shortened(text) || " "),
    signal,
  );
  return new Map(texts.map((text, at) => [text, vectors[at] as Vector]));
}

function withVector(put: Put, vector: Vector | undefined): Put {
  return vector ? { ...put, vectors: [...put.vectors.filter(({ space }) => space !== vector.space), vector] } : put;
}

function recordOf<Data>({ id, text, data }: Put): SearchRecord<Data> {
  return { id, text, data: codec.decode(data) as Data };
}

function* fromTheEnd<Data>(puts: readonly Put[]): Iterable<SearchRecord<Data>> {
  for (let at = puts.length - 1; at >= 0; at--) yield recordOf(puts[at] as Put);
}

function viewOf<Data>({ byId }: Records): View<Data> {
  return {
    get(id) {
      const put = byId.get(id);
      return put && recordOf(put);
    },
    all: () => Array.from(byId.values(), recordOf<Data>),
  };
}
