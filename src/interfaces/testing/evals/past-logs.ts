import { LRUCache } from "lru-cache";
import {
  type Created,
  type LogAddress,
  logIdOf,
  type RunState,
  type SessionEntry,
  type SessionKey,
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
import { PastSession, type Surroundings } from "./past-session.ts";

/** How many of the logs that were read last are kept, since a session's turns tend to come together. */
const MAX_KEPT_LOGS = 32;

/** Reads a store's sessions and memories as a run found them. What has been forgotten since stays forgotten. */
export class PastLogs {
  readonly #store: StoreConnection;
  readonly #banks = new LRUCache<string, readonly RecordEntry[]>({ max: MAX_KEPT_LOGS });
  readonly #sessions = new LRUCache<string, PastSession>({ max: MAX_KEPT_LOGS });

  constructor(store: StoreConnection) {
    this.#store = store;
  }

  /** Those that were noted before the run began. */
  async copyMemories(agent: string, { tenantId, userId, at }: Created, target: StoreConnection): Promise<void> {
    for (const address of bankAddresses(agent, { tenantId, userId })) {
      const entries = await this.#bankAt(address);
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
  async copySession(
    run: RunState,
    maxTurns: number | undefined,
    target: StoreConnection,
  ): Promise<(until: number) => Promise<void>> {
    const address = sessionAddress(run.created as SessionKey);
    const { before, meanwhile } = await this.around(run, maxTurns);
    await append(target, address, before);
    return async (until) => {
      const last = meanwhile.findLastIndex((entry) => entry.type === "turn.left" && (entry.gave?.at ?? 0) <= until);
      await append(target, address, meanwhile.splice(0, last + 1));
    };
  }

  async around(run: RunState, maxTurns?: number): Promise<Surroundings> {
    const id = logIdOf(sessionAddress(run.created as SessionKey));
    let session = this.#sessions.get(id);
    // The session may have gone on since it was read.
    if (!session?.hasSucceeded(run.id))
      session = new PastSession((await this.#store.read<SessionEntry>(id, 0)).entries);
    this.#sessions.set(id, session);
    const found = session.around(run, maxTurns);
    if (!found) throw new TroupeError("INVALID_OPTION", `The session of run "${run.id}" does not hold its turn.`);
    return found;
  }

  async #bankAt(address: LogAddress): Promise<readonly RecordEntry[]> {
    const id = logIdOf(address);
    const entries = this.#banks.get(id) ?? (await this.#store.read<RecordEntry>(id, 0)).entries;
    this.#banks.set(id, entries);
    return entries;
  }
}

async function append(store: StoreConnection, address: LogAddress, entries: readonly Written[]): Promise<void> {
  if (entries.length > 0) await new SharedLog(store, address, () => ({ apply() {} })).decide(() => entries);
}
