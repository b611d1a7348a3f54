import { addressOf, type StoreConnection } from "../../../actors/index.ts";
import type { Provenance } from "../../features/memory/memory.ts";
import type { Collections } from "../../search/collections.ts";
import { idsOf } from "./survey.ts";

/** Erases a user's memories by where they came from, whichever agent has them. */
export async function eraseMemories(
  store: StoreConnection,
  collections: Collections,
  userId: string | undefined,
  goes: (from: Provenance) => boolean,
): Promise<void> {
  // With no user there are no personal memories, and the list would be everyone's.
  if (userId === undefined) return;
  for await (const id of idsOf(store, { kind: "memory", userId }))
    await collections.of<Provenance>(addressOf(id)).erase(({ data }) => goes(data));
}
