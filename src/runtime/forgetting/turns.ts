import {
  type Changes,
  type LogAddress,
  type SessionEntry,
  SessionState,
  SharedLog,
  type StoreConnection,
} from "../../../actors/index.ts";
import { entriesUsedIn } from "../../features/safety/vault.ts";
import { titleLog } from "../../features/sessions/title.ts";

/**
 * Which values of a session's state and metadata go with its turns.
 *
 * - `outdated`: those that later turns have changed. Retention must not send a live session's state back in time.
 * - `theirs`: all that those turns set, as though they had not been.
 * - `all`: also those left by turns that were deleted before.
 */
export type ValuesToErase = "outdated" | "theirs" | "all";

type Gap = Extract<SessionEntry, { type: "turn.erased" }>;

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
  { values, keepsUsage }: { readonly values: ValuesToErase; readonly keepsUsage?: boolean },
): Promise<void> {
  const left = await new SharedLog(store, address, () => new Transcript()).replace(({ entries, session }) => {
    const isErased = (run: string): boolean => goes(run) && !needs(session, run);
    // Whatever the session holds goes with its last turn.
    if (session.queue.length === 0 && session.turns.every((turn) => !turn || isErased(turn.run)))
      return keepsUsage ? usageIn(entries) : [];
    const rest = new Transcript();
    const gapFor = (gave: Omit<Gap, "type">, keepsValues: boolean): Gap => {
      // A deletion stays for as long as it keeps an earlier value from coming back.
      const left = (namespace: "state" | "metadata"): Changes | undefined =>
        gave[namespace]?.filter(([name, value]) =>
          value === undefined
            ? rest.session[namespace].has(name)
            : keepsValues && session[namespace].get(name) === value,
        );
      return { type: "turn.erased", state: left("state"), metadata: left("metadata"), vault: gave.vault };
    };
    let number = 0;
    let firstErased = Number.POSITIVE_INFINITY;
    for (const entry of entries) {
      if (entry.type === "turn.erased") rest.apply(gapFor(entry, values !== "all"));
      else if (entry.type === "session.summarised") {
        if (entry.before <= firstErased) rest.apply(entry);
      } else if (!("run" in entry) || !isErased(entry.run)) rest.apply(entry);
      else if (entry.type === "turn.left" && entry.gave) {
        firstErased = Math.min(firstErased, number);
        rest.apply(gapFor(entry.gave, values === "outdated"));
      }
      if (entry.type === "turn.erased" || (entry.type === "turn.left" && entry.gave)) number++;
    }
    return unfinishedTurn(session) ? rest.entries : withoutUnusedPlaceholders(rest.entries);
  });
  if (left.session.turns.length + left.session.queue.length === 0) await titleLog(store, address).replace(() => []);
}

/** The calls that summarised a session, marked so that no later turn is charged for them. */
function usageIn(entries: readonly SessionEntry[]): SessionEntry[] {
  const spent = entries.filter(({ type }) => type === "session.spent");
  return spent.length > 0 ? [...spent, { type: "session.charged", upTo: spent.length }] : [];
}

/** Whether the session has yet to read the run's journal, to write its turn. */
export function needs({ queue, paused }: SessionState, run: string): boolean {
  return paused.has(run) || queue.some((place) => place.run === run);
}

/** A run that has yet to end its turn, and so may be using any of the session's placeholders. */
export function unfinishedTurn({ queue, paused }: SessionState): string | undefined {
  return queue[0]?.run ?? paused.keys().next().value;
}

/** A placeholder's value is stored with the first turn that had it, and is needed for as long as any turn has it. */
function withoutUnusedPlaceholders(entries: SessionEntry[]): SessionEntry[] {
  const hasVault = (entry: SessionEntry): entry is Gap => entry.type === "turn.erased" && entry.vault !== undefined;
  const held = entries.filter(hasVault).flatMap(({ vault = [] }) => vault);
  if (held.length === 0) return entries;
  const texts = entries.map((entry) => JSON.stringify(hasVault(entry) ? { ...entry, vault: undefined } : entry));
  const used = new Set(entriesUsedIn(texts, held));
  return entries.map((entry) =>
    hasVault(entry) ? { ...entry, vault: entry.vault?.filter((one) => used.has(one)) } : entry,
  );
}
