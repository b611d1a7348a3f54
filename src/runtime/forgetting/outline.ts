// What a purge needs to know of the store. Journals may be large, so they are read one at a time and not held.

import {
  type Head,
  Journal,
  logIdOf,
  onceAddress,
  type Page,
  PRUNED,
  type RunQuery,
  type RunState,
  readJournal,
  type SessionKey,
  type StoreConnection,
  sharedLedgerAddress,
  takesTurns,
} from "../../../actors/index.ts";
import { unless } from "../../../machines/error.ts";
import type { Stage } from "../../../machines/run.ts";
import { cacheAddress, LOOKUP_KEY } from "../../features/cache/answer-cache.ts";
import { followUpIds } from "../../features/memory/handover.ts";
import { vaultEntriesOf } from "../../features/safety/vault.ts";
import type { Tombstone } from "../../stores/indexing.ts";
import { unfinishedIds } from "../queries/pages.ts";
import { tombstoneWithUsage } from "./tombstone.ts";

/** A run without its contents: where it stands, and what else is tied to it. */
export interface Outline {
  readonly id: string;
  readonly head: Head;
  readonly stage: Stage;
  readonly createdAt: number;
  readonly updatedAt: number;
  readonly tenantId: string | undefined;
  readonly userId: string | undefined;
  readonly sessionId: string | undefined;
  /** The run in this store that it is a child or a follow-up of, and the root of their tree. */
  readonly parent: { readonly id: string; readonly root: string } | undefined;
  /** Its children in this store, and memory's follow-ups. */
  readonly below: readonly string[];
  /** For a fork: the runs that it may still read. */
  readonly origins: readonly string[];
  /** The session in which it has a turn. */
  readonly session: SessionKey | undefined;
  /** The id of the log that may hold its cached answer. */
  readonly cache: string | undefined;
  /** The ids of the ledgers that may hold its results. */
  readonly ledgers: readonly string[];
  readonly hasPlaceholders: boolean;
  /** What pruning leaves of it. */
  readonly tombstone: Tombstone;
}

/** Nothing if there is no such run, or it has been deleted. */
export async function readOutline(store: StoreConnection, id: string): Promise<Outline | undefined> {
  const page = await readJournal(store, id);
  const type: string | undefined = page.entries[0]?.type;
  if (type === undefined || type === PRUNED.type) return undefined;
  return outlineOf(Journal.from(id, page, { store, tell() {} }).state, page);
}

function outlineOf(run: RunState, { head, entries }: Page): Outline {
  const { at, agent, tenantId, userId, sessionId, parent, follows, forkOf } = run.created;
  const followed = follows === undefined ? undefined : { id: follows, root: follows };
  const children = [...run.family.children.values()].filter(({ isRemote }) => !isRemote);
  return {
    id: run.id,
    head,
    stage: run.standing.stage,
    createdAt: at,
    updatedAt: run.updatedAt,
    tenantId,
    userId,
    sessionId,
    parent: parent && parent.remoteId === undefined ? parent : followed,
    below: [...children.map(({ id }) => id), ...followUpIds(run)],
    origins: forkOf ? [forkOf, ...run.family.origins.values()].map(({ id }) => id) : [],
    session: takesTurns(run.created) ? ({ tenantId, userId, sessionId } as SessionKey) : undefined,
    cache: run.records.has(LOOKUP_KEY) ? logIdOf(cacheAddress(run.created, agent)) : undefined,
    ledgers: ledgersOf(run),
    hasPlaceholders: vaultEntriesOf(run).length > 0,
    tombstone: tombstoneWithUsage(run.created, entries),
  };
}

/** The run and its descendants in this store, parents first. */
export async function outlinesOfTree(store: StoreConnection, root: Outline): Promise<Outline[]> {
  const tree = [root];
  for (const { below } of tree) {
    for (const id of below) {
      const child = await readOutline(store, id);
      if (child) tree.push(child);
    }
  }
  return tree;
}

/** Narrows a search to a tenant, a user or both. `null` is for those who have none. */
export type OwnerFilter = Pick<RunQuery, "tenantId" | "userId">;

/** The unfinished forks, by the ids of the runs that they may still read. A fork has its origin's tenant and user. */
export async function forksUnderWay(store: StoreConnection, owner?: OwnerFilter): Promise<Map<string, string>> {
  const forks = new Map<string, string>();
  for (const id of await unfinishedIds(store, owner)) {
    const run = await readOutline(store, id).catch(unless("UNREADABLE_RUN"));
    for (const origin of run?.origins ?? []) forks.set(origin, id);
  }
  return forks;
}

/** The ids of the ledgers that may hold a run's results or arguments. */
function ledgersOf({ id, created, effects, hasEffects, hadUnknownOutcome, questions }: RunState): string[] {
  const shared = hasEffects || hadUnknownOutcome || questions.size > 0 ? [sharedLedgerAddress(id, created)] : [];
  return [...Array.from(effects.onceKeys.values(), (key) => onceAddress(created, key)), ...shared].map(logIdOf);
}
