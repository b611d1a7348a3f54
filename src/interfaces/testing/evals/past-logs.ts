import { LRUCache } from "lru-cache";
import {
  type Created,
  type LogAddress,
  logIdOf,
  type RunState,
  type SessionEntry,
  SessionState,
  SharedLog,
  type StoreConnection,
  sessionAddress,
  type Written,
} from "../../../../actors/index.ts";
import { TroupeError } from "../../../../machines/error.ts";
import { codec } from "../../../base/codec.ts";
import { bankAddresses } from "../../../features/memory/bank.ts";
import type { Provenance } from "../../../features/memory/memory.ts";
import type { RecordEntry } from "../../../search/records.ts";

/** How many of the logs that were read last are kept, since a session's turns tend to come together. */
const MAX_KEPT_LOGS = 32;

/** What later turns read. The queue and the accounts are left behind. */
const KEPT: ReadonlySet<string> = new Set(["turn.left", "turn.erased", "turn.dropped", "session.summarised"]);

/** What other turns of a session did before one, and during its pauses. */
interface Surroundings {
  readonly address: LogAddress;
  readonly before: SessionEntry[];
  readonly meanwhile: SessionEntry[];
}

/** Reads a store's sessions and memories as a run found them. What has been forgotten since stays forgotten. */
export class PastLogs {
  readonly #store: StoreConnection;
  readonly #read = new LRUCache<string, readonly Written[]>({ max: MAX_KEPT_LOGS });

  constructor(store: StoreConnection) {
    this.#store = store;
  }

  /** Those that were noted before the run began. */
  async copyMemories(agent: string, { tenantId, userId, at }: Created, target: StoreConnection): Promise<void> {
    for (const address of bankAddresses(agent, { tenantId, userId })) {
      const entries = await this.#entriesAt<RecordEntry>(address);
      const isEarlier = (entry: RecordEntry | undefined): boolean =>
        entry?.type === "record.put" && Date.parse((codec.decode(entry.data) as Provenance).at) < at;
      // A memory is deleted by the put that follows, which corrects it.
      const cause = (index: number): RecordEntry | undefined =>
        entries[index]?.type === "record.deleted" ? cause(index + 1) : entries[index];
      const earlier = entries.filter((_, index) => isEarlier(cause(index)));
      await append(target, address, earlier);
    }
  }

  /** Gives `target` a turn's history, and then the way to add what other turns did while it was paused, up to a time. */
  async copySession(run: RunState, target: StoreConnection): Promise<(until: number) => Promise<void>> {
    const { address, before, meanwhile } = await this.#around(run);
    await append(target, address, before);
    return async (until) => {
      const last = meanwhile.findLastIndex((entry) => entry.type === "turn.left" && (entry.gave?.at ?? 0) <= until);
      await append(target, address, meanwhile.splice(0, last + 1));
    };
  }

  async sessionBefore(run: RunState): Promise<SessionState> {
    const session = new SessionState();
    for (const entry of (await this.#around(run)).before) session.apply(entry);
    return session;
  }

  async #around({ id, created }: RunState): Promise<Surroundings> {
    const address = sessionAddress({ ...created, sessionId: created.sessionId as string });
    const isOwn = (entry: SessionEntry): boolean => "run" in entry && entry.run === id;
    const isEnd = (entry: SessionEntry): boolean => entry.type === "turn.left" && entry.run === id;
    const isLastEnd = (entry: SessionEntry): boolean =>
      entry.type === "turn.left" && entry.run === id && entry.gave?.status === "SUCCEEDED";
    let entries = await this.#entriesAt<SessionEntry>(address);
    // The session may have gone on since it was read.
    if (!entries.some(isLastEnd) && this.#read.delete(logIdOf(address))) entries = await this.#entriesAt(address);
    const end = entries.findIndex(isEnd);
    if (end < 0) throw new TroupeError("INVALID_OPTION", `The session of run "${id}" does not hold its turn.`);

    // A summary that came during the turn was not there when the turn read its history.
    const start = entries
      .slice(0, end)
      .findLastIndex((entry) => (entry.type === "turn.queued" ? isOwn(entry) : entry.type.startsWith("turn.")));
    const isKept = (entry: SessionEntry): boolean => KEPT.has(entry.type) && !isOwn(entry);
    const before = entries.slice(0, start + 1).filter(isKept);
    return { address, before, meanwhile: entries.slice(end, entries.findLastIndex(isEnd)).filter(isKept) };
  }

  async #entriesAt<Item extends Written>(address: LogAddress): Promise<readonly Item[]> {
    const id = logIdOf(address);
    const entries = this.#read.get(id) ?? (await this.#store.read<Written>(id, 0)).entries;
    this.#read.set(id, entries);
    return entries as readonly Item[];
  }
}

async function append(store: StoreConnection, address: LogAddress, entries: readonly Written[]): Promise<void> {
  if (entries.length > 0) await new SharedLog(store, address, () => ({ apply() {} })).decide(() => entries);
}
