import type { RunState } from "../state/run-state.ts";
import { Journal, PRUNED } from "./journal.ts";
import type { StoreConnection } from "./store.ts";

/** A run as the store has it now, or nothing if there is none or it has been deleted. */
export async function readRun(store: StoreConnection, id: string): Promise<RunState | undefined> {
  const page = await store.read(id, 0);
  const type: string | undefined = page.entries[0]?.type;
  return type === undefined || type === PRUNED.type ? undefined : Journal.from(id, page, { store, tell() {} }).state;
}
