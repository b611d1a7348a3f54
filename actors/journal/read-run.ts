import { Journal, PRUNED } from "./journal.ts";
import { readJournal } from "./read-journal.ts";
import type { RunState } from "./run-state.ts";
import type { StoreConnection, Written } from "./store.ts";

/** A run as the store has it now, or nothing if there is none or it has been deleted. */
export async function readRun(store: StoreConnection, id: string): Promise<RunState | undefined> {
  const page = await readJournal(store, id);
  const type: string | undefined = page.entries[0]?.type;
  return type === undefined || type === PRUNED.type ? undefined : Journal.from(id, page, { store, tell() {} }).state;
}

/** More than what is left of a deleted run. */
const GLANCE_BYTES = 1000;

/** What the store has under a run's id, if anything, without loading a journal of any size. */
export async function storedAs(store: StoreConnection, id: string): Promise<"run" | "pruned" | undefined> {
  const { entries, isTooLarge } = await store.read<Written>(id, 0, GLANCE_BYTES);
  if (entries[0]?.type === PRUNED.type) return "pruned";
  return isTooLarge || entries.length > 0 ? "run" : undefined;
}
