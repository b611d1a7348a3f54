import { readRun } from "../../actors/journal/read-run.ts";
import type { RunQuery, StoreConnection } from "../../actors/journal/store.ts";
import type { RunState } from "../../actors/state/run-state.ts";
import { unless } from "../../machines/error.ts";
import { followUpIds } from "../memory/long-term/handover.ts";

/** How many journals are read, and held in memory, at once. */
const PAGE_SIZE = 100;

/** RUNNING comes twice, for a run that resumes between two of the lists. */
const UNFINISHED = ["PENDING", "READY", "RUNNING", "PAUSED", "RUNNING"] as const;

/** The ids of all journals that match, newest first. */
export async function* pagesOf(store: StoreConnection, query: Omit<RunQuery, "limit">): AsyncGenerator<string[]> {
  let cursor: string | undefined;
  do {
    const page = await store.list({ ...query, limit: PAGE_SIZE, cursor });
    if (page.ids.length > 0) yield page.ids;
    cursor = page.cursor;
  } while (cursor !== undefined);
}

/** The run and its descendants in this store, memory's follow-ups among them, parents first. */
export async function treeOf(store: StoreConnection, root: RunState): Promise<RunState[]> {
  const tree = [root];
  for (const run of tree) {
    const children = [...run.family.children.values()].filter(({ isRemote }) => !isRemote);
    const ids = [...children.map(({ id }) => id), ...followUpIds(run)];
    for (const child of await Promise.all(ids.map((id) => readRun(store, id)))) if (child) tree.push(child);
  }
  return tree;
}

/** The unfinished forks, by the ids of the runs that they may still read. */
export async function forksUnderWay(store: StoreConnection, userId: string | undefined): Promise<Map<string, string>> {
  const forks = new Map<string, string>();
  for (const status of UNFINISHED) {
    for await (const ids of pagesOf(store, { status, userId })) {
      for (const run of await Promise.all(ids.map((id) => readRun(store, id).catch(unless("UNREADABLE_RUN"))))) {
        if (!run?.created.forkOf) continue;
        forks.set(run.created.forkOf.id, run.id);
        for (const { id } of run.family.origins.values()) forks.set(id, run.id);
      }
    }
  }
  return forks;
}
