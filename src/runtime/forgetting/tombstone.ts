// What is left of a deleted run: its id stays taken, and after pruning its model calls still count in cost reports.

import {
  type Created,
  type Head,
  type ModelUse,
  PRUNED,
  type StoreConnection,
  type Summary,
  type Whose,
  type Written,
} from "../../../actors/index.ts";
import { addSpent, modelUsesIn, type Tombstone } from "../../stores/indexing.ts";

const MINUTE_MS = 60_000;

export function summaryOfTombstone({ tenantId, userId }: Tombstone): Summary {
  return {
    kind: "pruned",
    agent: "",
    tenantId,
    userId,
    status: undefined,
    ended: true,
    owner: undefined,
    dueAt: undefined,
  };
}

/** Puts a tombstone in the place of a run that has ended, or of its earlier tombstone. */
export async function bury(
  store: StoreConnection,
  id: string,
  head: Head,
  tombstone: Tombstone = PRUNED,
): Promise<void> {
  while ((await store.append(id, head, [tombstone], summaryOfTombstone(tombstone), true)) === undefined) {
    const now = await store.read(id, head);
    // The store has dropped it by itself.
    if (now.head === head) return;
    // Whoever forgot it meanwhile has erased its usage too.
    if (tombstone.spent && now.entries[0]?.type === PRUNED.type) return;
    head = now.head;
  }
}

/** For a run that is pruned. Its calls to one model in one minute are summed. */
export function tombstoneWithUsage({ agent, tenantId, userId }: Created, entries: readonly Written[]): Tombstone {
  const sums = new Map<string, ModelUse>();
  for (const use of modelUsesIn(entries)) {
    const key = `${Math.floor(use.at / MINUTE_MS)} ${use.model}`;
    const earlier = sums.get(key);
    sums.set(key, earlier ? addSpent(earlier, use) : { ...use, agent });
  }
  return sums.size > 0 ? { ...PRUNED, tenantId, userId, spent: [...sums.values()] } : PRUNED;
}

/** Erases what pruning has left of a run's model calls. */
export async function eraseUsage(
  store: StoreConnection,
  id: string,
  isTheirs: (whose: Whose) => boolean,
): Promise<void> {
  const { entries, head } = await store.read<Tombstone>(id, 0);
  if (entries[0]?.spent && isTheirs(entries[0])) await bury(store, id, head);
}
