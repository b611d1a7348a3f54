import type { RunQuery, StoreConnection } from "../../../actors/index.ts";

/** How many ids are listed at once. */
const PAGE_SIZE = 100;
/** For a reader that takes ids one by one. On NATS each page costs the server a pass over its index. */
const LARGE_PAGE_SIZE = 2000;

const UNFINISHED = ["PENDING", "READY", "RUNNING", "PAUSED"] as const;

type Filters = Omit<RunQuery, "limit">;

/** The ids of all journals that match, newest first. */
export async function* pagesOf(store: StoreConnection, filters: Filters, limit = PAGE_SIZE): AsyncGenerator<string[]> {
  let cursor: string | undefined;
  do {
    const page = await store.list({ ...filters, limit, cursor });
    if (page.ids.length > 0) yield page.ids;
    cursor = page.cursor;
  } while (cursor !== undefined);
}

export async function* idsOf(store: StoreConnection, filters: Filters): AsyncGenerator<string> {
  for await (const ids of pagesOf(store, filters, LARGE_PAGE_SIZE)) yield* ids;
}

/** It looks twice, since a run of a store in use may move to a status that has been listed already. */
export async function unfinishedIds(store: StoreConnection, filters: Filters = {}): Promise<Set<string>> {
  const ids = new Set<string>();
  for (const status of [...UNFINISHED, ...UNFINISHED])
    for await (const id of idsOf(store, { ...filters, status })) ids.add(id);
  return ids;
}
