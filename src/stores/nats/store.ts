import type {
  Appended,
  DueQuery,
  DueRun,
  Entry,
  Head,
  IdPage,
  Page,
  Presence,
  RunQuery,
  SharedQueue,
  Store,
  StoreConnection,
  Summary,
  Written,
} from "../../../actors/index.ts";
import { toTroupeError } from "../../../machines/error.ts";
import * as shapes from "../../base/shapes.ts";
import { validate } from "../../base/validate.ts";
import { notMigrated } from "../formats.ts";
import { NatsChanges } from "./changes.ts";
import { connectTo, type NatsOptions, natsOptionsSchema } from "./connect.ts";
import { Eraser } from "./eraser.ts";
import { warnUnlessFlushing } from "./flushing.ts";
import { Indexer } from "./indexer.ts";
import { Journals } from "./journals.ts";
import { needsWorker } from "./label.ts";
import { layoutOf } from "./layout.ts";
import { formatsAtWork, Leases } from "./leases.ts";
import { Link } from "./link.ts";
import { migrate } from "./migrate.ts";
import { Peers } from "./peers.ts";
import { Reminders } from "./reminders.ts";
import { RunIndex } from "./run-index.ts";
import { ensureStreams } from "./setup.ts";
import { WorkQueue } from "./work-queue.ts";

export interface NatsStoreOptions extends NatsOptions {
  /** For the streams, when they are first made. 3 by default on a clustered server, and otherwise 1. */
  readonly replicas?: number;
  /** How long JetStream may be out of reach before a read or write fails with STORE_FAILED. A minute by default. */
  readonly outageMs?: number;
}

const optionsSchema = natsOptionsSchema.extend({
  replicas: shapes.count.max(5).optional(),
  outageMs: shapes.durationMs.default(60_000),
});

/** Keeps runs and their queue in JetStream, so that any number of workers share them and take over from each other. */
export function natsStore(given: NatsStoreOptions = {}): Store {
  const options = validate(optionsSchema, given, "INVALID_OPTION", "natsStore");
  return {
    async open(storeOptions) {
      const refuse = (error: unknown): never => {
        throw toTroupeError(
          error,
          "STORE_FAILED",
          `Cannot open namespace "${options.namespace}" on NATS, which must be up and have JetStream on`,
        );
      };
      const nats = await connectTo(options).catch(refuse);
      const link = await Link.over(nats, layoutOf(options.namespace), options.outageMs, storeOptions);
      let connection: NatsStoreConnection | undefined;
      try {
        if (!nats.info?.jetstream && !nats.info?.cluster) throw new Error("the server has no JetStream");
        const older = await ensureStreams(link, options.replicas ?? (nats.info?.cluster ? 3 : 1));
        const staysOlder = older.length > 0 && storeOptions.readsOnly === true;
        if (!storeOptions.readsOnly) warnUnlessFlushing(nats.info, link.log);
        connection = new NatsStoreConnection(link, staysOlder);
        if (older.length > 0 && !staysOlder) await migrate(link, older, connection.indexOlderRuns.bind(connection));
        return await connection.start();
      } catch (error) {
        await (connection ?? nats).close();
        return refuse(error);
      }
    },
  };
}

class NatsStoreConnection implements StoreConnection {
  readonly messenger: Peers;
  readonly #link: Link;
  /** It has an older format, and is only read. */
  readonly #isOlder: boolean;
  readonly #journals: Journals;
  readonly #leases: Leases;
  readonly #index: RunIndex;
  readonly #queue: WorkQueue;
  readonly #changes: NatsChanges;
  readonly #reminders: Reminders;
  readonly #indexer: Indexer;

  constructor(link: Link, isOlder: boolean) {
    this.#link = link;
    this.#isOlder = isOlder;
    this.messenger = new Peers(link);
    const eraser = new Eraser(link);
    this.#journals = new Journals(link, eraser);
    this.#leases = new Leases(link, this.messenger);
    this.#index = new RunIndex(link, this.#journals);
    this.#queue = new WorkQueue(link, () => this.messenger.watch((owner) => this.#takeOverFrom(owner)));
    this.#changes = new NatsChanges(link, this.messenger);
    this.#reminders = new Reminders(link, this.#journals, this.#queue, this.#leases);
    this.#indexer = new Indexer(link, {
      journals: this.#journals,
      eraser,
      index: this.#index,
      queue: this.#queue,
      reminders: this.#reminders,
    });
  }

  async start(): Promise<this> {
    await Promise.all([this.#indexer.start(), this.#reminders.start()]);
    return this;
  }

  /** 0.1.0 may have stopped before it had listed its last runs. */
  async indexOlderRuns(): Promise<void> {
    await this.#indexer.upToDate(0);
    await this.#index.addOlder();
  }

  get sharedQueue(): SharedQueue {
    return this.#queue;
  }

  get reconnectedAt(): number | undefined {
    return this.#link.reconnectedAt;
  }

  async append(
    id: string,
    head: Head,
    entries: readonly Written[],
    summary?: Summary,
    replaces = false,
  ): Promise<Head | undefined> {
    if (this.#isOlder) throw notMigrated();
    const before = this.#journals.ownerOf(id);
    const since = await this.#journals.append(id, head, entries, summary, replaces);
    const owner = before ?? this.#journals.ownerOf(id);
    if (since && owner !== undefined && owner !== this.#link.owner) this.messenger.notify(owner, id);
    // The indexer would do the same a little later, and does if this process dies first.
    if (since && summary && needsWorker({ id, summary, since }))
      this.#queue.wake({ id, summary, since }).catch(this.#link.logFailure);
    return since;
  }

  read<Item extends Written = Entry>(id: string, head: Head, maxBytes?: number): Promise<Page<Item>> {
    return this.#journals.read<Item>(id, head, maxBytes).catch(unreadable);
  }

  async list(query: RunQuery): Promise<IdPage> {
    await this.#indexer.upToDate().catch(unreadable);
    // Those two lists are made by the migration.
    const known = this.#isOlder ? { ...query, waiting: false, sessionId: undefined } : query;
    return this.#index.list(known).catch(unreadable);
  }

  /** A process that died while it erased has left the rest to the indexer. */
  scrub(): Promise<void> {
    return this.#indexer.upToDate();
  }

  watch(id: string, listener: (appended?: Appended) => void, isOwner = false): () => void {
    return this.#changes.watch(id, listener, isOwner);
  }

  async due({ onlyTimers, limit }: DueQuery): Promise<DueRun[]> {
    // Timers come through the queue like all else.
    return onlyTimers ? [] : this.#queue.pull(limit);
  }

  presenceOf(owner: string, hasGrace?: boolean): Promise<Presence> {
    return this.#leases.presenceOf(owner, hasGrace).catch(unreadable);
  }

  async hasOtherRuntimes(): Promise<boolean> {
    return (await formatsAtWork(this.#link).catch(unreadable)).length > 0;
  }

  renewLease(): Promise<number> {
    return this.#leases.renew();
  }

  stopRetrying(): void {
    this.#link.outageMs = 0;
  }

  async close(effects?: Promise<unknown>): Promise<void> {
    const link = this.#link;
    link.closing = true;
    this.messenger.stop();
    await Promise.all([this.#queue.stop(), this.#indexer.stop(), this.#reminders.stop(), this.#changes.stop()]);
    const left = this.#leases
      .leave(effects)
      .catch(link.logFailure)
      .then(() => link.nats.close());
    if (!effects) await left;
  }

  /** Says whether the worker's absence was more than a blip. */
  async #takeOverFrom(owner: string): Promise<boolean> {
    if ((await this.#leases.presenceOf(owner)) === "live") return false;
    await this.#indexer.wakeRunsOf(owner);
    return true;
  }
}

function unreadable(error: unknown): never {
  throw toTroupeError(error, "STORE_FAILED", "Cannot read the store on NATS");
}
