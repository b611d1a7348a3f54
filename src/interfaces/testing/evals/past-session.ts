import {
  type RunState,
  type SessionEntry,
  SessionState,
  SharedLog,
  type StoreConnection,
} from "../../../../actors/index.ts";

/** What later turns read. The queue and the accounts are left behind. */
const KEPT: ReadonlySet<string> = new Set(["turn.left", "turn.dropped", "session.summarised"]);

/** Gives `target` a run's session, if it has one, as it was when the run's turn came. */
export async function copySession(
  { id, created }: RunState,
  source: StoreConnection,
  target: StoreConnection,
): Promise<void> {
  const { tenantId, userId, sessionId } = created;
  if (sessionId === undefined) return;
  const address = { kind: "session", tenantId, userId, key: [sessionId] } as const;
  const log = new SharedLog<SessionEntry, SessionState>(target, address, () => new SessionState());
  const { entries } = await source.read<SessionEntry>(log.id, 0);

  const isEnd = (entry: SessionEntry): boolean => entry.type === "turn.left" && entry.run === id;
  const isOthers = (entry: SessionEntry): boolean =>
    entry.type === "turn.left" && entry.run !== id && entry.gave !== undefined;
  const end = entries.findIndex(isEnd);
  if (end < 0) throw new Error("It cannot be replayed: its session does not hold its turn.");
  if (entries.slice(end, entries.findLastIndex(isEnd)).some(isOthers))
    throw new Error("It cannot be replayed: its session went on while it was paused.");

  // A summary that came during the turn was not there when the turn read its history.
  const before = entries.slice(0, end);
  if (before.some(({ type }) => type === "turn.erased"))
    throw new Error("It cannot be replayed: an earlier turn of its session has been deleted.");
  const start = before.findLastIndex((entry) => isOthers(entry) || (entry.type === "turn.queued" && entry.run === id));
  await log.decide(() => before.slice(0, start + 1).filter(({ type }) => KEPT.has(type)));
}
