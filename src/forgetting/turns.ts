import type { Changes, Encoded } from "../../actors/journal/entries.ts";
import { type LogAddress, SharedLog } from "../../actors/journal/shared-log.ts";
import type { StoreConnection } from "../../actors/journal/store.ts";
import { type SessionEntry, SessionState } from "../../actors/sessions/session-state.ts";

/** A session's log as it was written, beside its fold. */
class Transcript {
  readonly entries: SessionEntry[] = [];
  readonly session = new SessionState();

  apply(entry: SessionEntry): void {
    this.entries.push(entry);
    this.session.apply(entry);
  }
}

/** Writes a session anew without the turns of these runs, and without any summary that covers one. */
export async function eraseTurns(
  store: StoreConnection,
  address: LogAddress,
  goes: (run: string) => boolean,
): Promise<void> {
  await new SharedLog(store, address, () => new Transcript()).replace(({ entries, session }) => {
    const isErased = (run: string): boolean => goes(run) && !needs(session, run);
    const rest: SessionEntry[] = [];
    let number = 0;
    let firstErased = Number.POSITIVE_INFINITY;
    for (const entry of entries) {
      if (entry.type === "turn.erased") rest.push(gapFor(entry, session));
      else if (entry.type === "session.summarised") {
        if (entry.before <= firstErased) rest.push(entry);
      } else if (!("run" in entry) || !isErased(entry.run)) rest.push(entry);
      else if (entry.type === "turn.left" && entry.gave) {
        firstErased = Math.min(firstErased, number);
        rest.push(gapFor(entry.gave, session));
      }
      if (entry.type === "turn.erased" || (entry.type === "turn.left" && entry.gave)) number++;
    }
    // State and metadata go with the last turn.
    return session.queue.length > 0 || session.turns.some((turn) => turn && !isErased(turn.run)) ? rest : [];
  });
}

/** Whether the session has yet to read the run's journal, to write its turn. */
export function needs({ queue, paused }: SessionState, run: string): boolean {
  return paused.has(run) || queue.some((place) => place.run === run);
}

/** Values that still hold are the session's: without them, a tool would see its state go back in time. */
function gapFor({ state, metadata }: { state?: Changes; metadata?: Changes }, session: SessionState): SessionEntry {
  const holding = (changes: Changes | undefined, now: ReadonlyMap<string, Encoded>): Changes | undefined =>
    changes?.filter(([name, value]) => now.get(name) === value);
  return { type: "turn.erased", state: holding(state, session.state), metadata: holding(metadata, session.metadata) };
}
