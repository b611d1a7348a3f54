// A journal that does not fit in memory kills whoever reads it, before the run can count a recovery. So a large one is
// measured first, and a worker counts its try in a log of its own.

import { getHeapStatistics } from "node:v8";
import { ignore, TroupeError } from "../../machines/error.ts";
import { Journal, PRUNED } from "./journal.ts";
import type { RunState } from "./run-state.ts";
import { SharedLog } from "./shared-log.ts";
import type { Page, StoreConnection, Written } from "./store.ts";

/** A smaller journal is read with no precautions. */
export const LARGE_BYTES = 4 * 2 ** 20;

/** A worker that reads a run in order to take it over. */
export interface Recoverer {
  readonly lease: Pick<StoreConnection, "presenceOf">;
  readonly owner: string;
  readonly maxRecoveries: number;
}

/** `room` is the reader's MAX_READ_BYTES. A failure says nothing about a process that has more. */
type ReadEntry = { readonly type: "read.begun" | "read.given_up"; readonly owner: string; readonly room: number };

/** The tries at reading one journal since a worker last got through it. */
class Tries {
  readonly readers: string[] = [];
  isGivenUp = false;

  apply({ type, owner, room }: ReadEntry): void {
    if (room < MAX_READ_BYTES) return;
    if (type === "read.begun") this.readers.push(owner);
    else this.isGivenUp = true;
  }
}

/** Large journals are read one at a time, so that their texts are not all in memory together. */
const turns = new WeakMap<StoreConnection, Promise<unknown>>();

/** All of a run's journal. Throws UNREADABLE_RUN for one that would take this process down. */
export async function readJournal(store: StoreConnection, id: string, recoverer?: Recoverer): Promise<Page> {
  const page = await store.read(id, 0, LARGE_BYTES);
  if (!page.isTooLarge) return page;
  const turn = Promise.resolve(turns.get(store)).then(() => readLarge(store, id, recoverer));
  // What is kept for the next in line must not hold on to the entries.
  turns.set(store, turn.then(ignore, ignore));
  return turn;
}

async function readLarge(store: StoreConnection, id: string, recoverer: Recoverer | undefined): Promise<Page> {
  const log = new SharedLog<ReadEntry, Tries>(
    store,
    { kind: "reads", userId: undefined, key: [id] },
    () => new Tries(),
  );
  if (recoverer) await countTry(id, log, recoverer);
  else if ((await log.refresh()).isGivenUp) throw killsItsReaders(id);

  const page = await store.read(id, 0, MAX_READ_BYTES);
  if (recoverer) await log.replace(() => []);
  if (!page.isTooLarge) return page;
  throw unreadable(id, `it has more than ${MAX_READ_BYTES} bytes, a third of this process's heap`, "");
}

async function countTry(
  id: string,
  log: SharedLog<ReadEntry, Tries>,
  { owner, lease, maxRecoveries }: Recoverer,
): Promise<void> {
  let mayTry = true;
  await log.decide(async ({ readers, isGivenUp }) => {
    // Other workers may be in the middle of reading it.
    const presences = await Promise.all(readers.map((reader) => lease.presenceOf(reader)));
    mayTry = presences.filter((presence) => presence !== "live").length <= maxRecoveries;
    return mayTry || !isGivenUp ? [{ type: mayTry ? "read.begun" : "read.given_up", owner, room: MAX_READ_BYTES }] : [];
  });
  if (!mayTry) throw killsItsReaders(id);
}

function killsItsReaders(id: string): TroupeError {
  return unreadable(id, "workers have died again and again while reading it", " or maxRecoveries");
}

function unreadable(id: string, reason: string, alternative: string): TroupeError {
  const remedy = `It is left untouched for a worker with a higher --max-old-space-size${alternative}.`;
  return new TroupeError("UNREADABLE_RUN", `Run "${id}" is too large to read: ${reason}. ${remedy}`);
}

/** A run as the store has it now, or nothing if there is none or it has been deleted. */
export async function readRun(store: StoreConnection, id: string): Promise<RunState | undefined> {
  const page = await readJournal(store, id);
  const type: string | undefined = page.entries[0]?.type;
  return type === undefined || type === PRUNED.type ? undefined : Journal.from(id, page, { store, tell() {} }).state;
}

/** Whether the store has a run with this id, or has had one, without loading a journal of any size. */
export async function hasJournal(store: StoreConnection, id: string): Promise<boolean> {
  const { entries, isTooLarge } = await store.read<Written>(id, 0, 1);
  return isTooLarge === true || entries.length > 0;
}

/** The largest journal that this process reads. While it is read, a journal is in memory twice: as text, and parsed. */
export const MAX_READ_BYTES = Math.floor(getHeapStatistics().heap_size_limit / 3);

/** On a small heap a run may store less than `maxRunBytes`, so that it can be read back. */
export const MAX_STORED_BYTES = Math.floor(MAX_READ_BYTES / 2);

export function tooLarge(maxRunBytes: number, consequence: string): TroupeError {
  const [what, remedy] =
    maxRunBytes <= MAX_STORED_BYTES
      ? ["the maxRunBytes", "maxRunBytes"]
      : ["a sixth of the heap", "--max-old-space-size"];
  return new TroupeError(
    "RUN_TOO_LARGE",
    `${consequence}: a run may store ${Math.min(maxRunBytes, MAX_STORED_BYTES)} bytes, which is ${what}. ` +
      `Keep large values elsewhere and pass references, split the work, or raise ${remedy}.`,
  );
}
