import {
  addUsage,
  type Entry,
  Journal,
  type ModelCall,
  NO_USAGE,
  type RunState,
  readJournal,
  type StoreConnection,
  type Usage,
} from "../../../../actors/index.ts";
import { unless } from "../../../../machines/error.ts";
import { LOOKUP_KEY } from "../../../features/cache/answer-cache.ts";
import { callsIn, type PastCall, type PastQuestion, questionsIn } from "./past-calls.ts";

export interface StoredRun {
  readonly state: RunState;
  readonly entries: readonly Entry[];
}

/** What a replay needs of a stored run. */
export interface PastRun extends StoredRun {
  /** The run that did its work: itself, or the one whose answer it had from the cache. */
  readonly work: RunState;
  readonly origins: readonly StoredRun[];
  readonly calls: readonly PastCall[];
  readonly questions: readonly PastQuestion[];
  /** By the key of each reply. One that a fork has inherited has none. */
  readonly modelCalls: ReadonlyMap<string, ModelCall>;
  /** Without remote ones, or those that a tool started: a stored result stands for each of them. */
  readonly children: readonly PastRun[];
}

/** Throws for a run that the store does not have. */
export async function readStoredRun(store: StoreConnection, id: string): Promise<StoredRun> {
  const page = await readJournal(store, id);
  return { state: Journal.from(id, page, { store, tell() {} }).state, entries: page.entries };
}

/** Reads all else that the run's work is in: its children, and those of its origin that a fork has inherited. */
export async function toPastRun(store: StoreConnection, stored: StoredRun, isInherited = false): Promise<PastRun> {
  // A hit no longer holds once the run is steered.
  const hit = stored.state.steers.length === 0 && stored.state.records.get(LOOKUP_KEY)?.hit;
  const { state: work, entries } = hit ? await readStoredRun(store, hit.run) : stored;
  const links = linksIn(entries);
  const origins = await originsOf(store, work);
  // A fork from just after a task's start has that task's result, and no word of the child that gave it.
  for (const [task, link] of origins.flatMap((origin) => [...linksIn(origin.entries)]))
    if (!links.has(task) && work.tasks.hasStarted(task) && work.tasks.ended.get(task)?.status === "succeeded")
      links.set(task, { ...link, isOrigins: true });
  const local = new Map<string, StoredRun>();
  const remote = new Map<string, string | undefined>();
  await Promise.all(
    Array.from(links, async ([key, { id, remoteAgent, isOrigins }]) => {
      // A child that was cancelled in time was never made, and an origin's may be another service's.
      const child = remoteAgent === undefined ? await readStoredRun(store, id).catch(unless("UNKNOWN_RUN")) : undefined;
      if (child) local.set(key, child);
      else if (remoteAgent !== undefined || isOrigins) remote.set(key, remoteAgent);
    }),
  );
  const calls = callsIn({ state: work, entries }, new Set(local.keys()), remote);
  const places = new Set(calls.map(({ call }) => call));
  const children = await Promise.all(
    [...links].flatMap(([key, { isOrigins }]) => {
      const child = local.get(key);
      const isNested = places.has(key.split("#", 1)[0] as string);
      return child && !isNested ? toPastRun(store, child, isInherited || isOrigins) : [];
    }),
  );
  const modelCalls = new Map<string, ModelCall>();
  for (const entry of isInherited ? [] : entries)
    if (entry.type === "recorded" && entry.model && !isForLaterRuns(entry)) modelCalls.set(entry.key, entry.model);
  return {
    state: stored.state,
    entries: stored.entries,
    work,
    origins,
    calls,
    questions: questionsIn(entries),
    modelCalls,
    children,
  };
}

interface Link {
  readonly id: string;
  readonly remoteAgent?: string | undefined;
  readonly isOrigins: boolean;
}

/** By the key of each child. */
function linksIn(entries: readonly Entry[]): Map<string, Link> {
  const links = new Map<string, Link>();
  for (const entry of entries) {
    if (entry.type === "child.inherited") links.set(entry.child, { id: entry.origin, isOrigins: true });
    if (entry.type === "child.started")
      links.set(entry.child, { id: entry.id, remoteAgent: entry.isRemote ? entry.agent : undefined, isOrigins: false });
  }
  return links;
}

/** The run that it is a fork of, and so on back, as far as the store still has them. */
async function originsOf(store: StoreConnection, { created }: RunState): Promise<StoredRun[]> {
  const origin =
    created.forkOf && (await readStoredRun(store, created.forkOf.id).catch(unless("UNKNOWN_RUN", "RUN_PRUNED")));
  // A later run may have been given the id of one that was forgotten.
  return origin && origin.state.created.at <= created.at ? [origin, ...(await originsOf(store, origin.state))] : [];
}

/** Memory's jobs, and the summaries that were written between turns. A replay makes neither. */
function isForLaterRuns({ key, value }: Extract<Entry, { type: "recorded" }>): boolean {
  return key.startsWith("memory:") || value === true;
}

export function treeOf(run: PastRun): PastRun[] {
  return [run, ...run.children.flatMap(treeOf)];
}

/** That of the model calls which a replay makes again. */
export function usageOf(run: PastRun): Usage {
  let sum = NO_USAGE;
  for (const { modelCalls } of treeOf(run)) for (const { usage } of modelCalls.values()) sum = addUsage(sum, usage);
  return sum;
}
