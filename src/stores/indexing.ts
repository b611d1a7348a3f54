// What the stores index beyond a summary's own fields: a run's words, and the model calls in an append.

import {
  digestOfName,
  type Encoded,
  type Entry,
  type ModelUse,
  PRUNED,
  type RunQuery,
  type SessionEntry,
  type Summary,
  type UsageSum,
  type Whose,
  type Written,
} from "../../actors/index.ts";
import { codec, encodedBytes } from "../base/codec.ts";
import { wordsIn } from "../base/words.ts";

/** Splitting more than this into words would hold up other runs. */
const MAX_INDEXED_BYTES = 250_000;

/** Stands for the words of a run that has too many. Every search gives such a run, and the runtime reads it. */
export const ANY_WORD = "¶";

/** A word that no text has, so that a search within a tenant goes through that tenant's runs alone. */
function tenantWord(tenantId: string): string {
  return `§${digestOfName(tenantId)}`;
}

/** Another such word, by which a run's forks are found. */
function originWord(id: string): string {
  return `†${digestOfName(id)}`;
}

/** The words under which a run is found, if they have changed with this summary. */
export function indexedWords(id: string, { shown, userId, tenantId, forkOf }: Summary): string[] | undefined {
  if (!shown) return undefined;
  if (shown.reduce((sum, value) => sum + encodedBytes(value), 0) > MAX_INDEXED_BYTES) return [ANY_WORD];
  const words = [...wordsOfRun(id, userId, shown)];
  if (forkOf !== undefined) words.push(originWord(forkOf));
  return tenantId === undefined ? words : [...words, tenantWord(tenantId)];
}

export function wordsOfRun(id: string, userId: string | undefined, shown: readonly Encoded[]): Set<string> {
  return wordsIn([id, userId, shown.map((value) => codec.decode(value))]);
}

/** The indexed words that every match has, if the query goes by words at all. */
export function soughtWords({ words, userId, tenantId, forkOf }: RunQuery): string[] | undefined {
  if (forkOf !== undefined) return [originWord(forkOf)];
  return words && [...words, ...wordsIn(userId), ...(tenantId ? [tenantWord(tenantId)] : [])];
}

/** The one entry of a deleted run. One that was pruned, and not forgotten, keeps its model calls and whose they were. */
export interface Tombstone extends Written, Whose {
  readonly spent?: readonly ModelUse[];
}

export function addSpent<Sum extends Omit<UsageSum, "group">>(sum: Sum, more: Omit<UsageSum, "group">): Sum {
  return {
    ...sum,
    inputTokens: sum.inputTokens + more.inputTokens,
    outputTokens: sum.outputTokens + more.outputTokens,
    costUsd: sum.costUsd === undefined ? more.costUsd : sum.costUsd + (more.costUsd ?? 0),
  };
}

/** The model calls that these entries were the first to store. One from 0.1.0 has the time of the status before it. */
export function modelUsesIn(entries: readonly Written[]): readonly ModelUse[] {
  if (entries[0]?.type === PRUNED.type) return (entries[0] as Tombstone).spent ?? [];
  const uses: ModelUse[] = [];
  let latest = 0;
  for (const entry of entries as readonly (Entry | SessionEntry)[]) {
    if ("at" in entry) latest = entry.at ?? latest;
    // In 0.1.0 a session's calls had no time, and count with the run that they were charged to.
    const call =
      entry.type === "recorded" ? entry.model : entry.type === "session.spent" && entry.call.at && entry.call;
    if (!call || call.isCopy) continue;
    const { inputTokens, outputTokens, costUsd } = call.usage;
    const agent = entry.type === "session.spent" ? entry.agent : undefined;
    uses.push({ at: call.at ?? latest, agent, model: call.id, inputTokens, outputTokens, costUsd });
  }
  return uses;
}

/**
 * A test of summaries, for one walk through the journals in a query's order. It knows nothing of `words`. A summary
 * from 0.1.0 has no `createdAt`, and passes the filters that it cannot answer.
 */
export function filterFor(query: RunQuery): (summary: Summary) => boolean {
  const { kind = "run", status, agent, tenantId, userId, sessionId, since, until } = query;
  const sessions = new Set<string>();
  return (summary) => {
    const isKept =
      summary.kind === kind &&
      summary.status === (status ?? summary.status) &&
      summary.agent === (agent ?? summary.agent) &&
      (tenantId === undefined || tenantId === (summary.tenantId ?? null)) &&
      (userId === undefined || userId === (summary.userId ?? null));
    const { createdAt } = summary;
    if (!isKept || createdAt === undefined) return isKept;
    if (createdAt < (since ?? createdAt) || (until !== undefined && createdAt >= until)) return false;
    if ((query.roots && summary.isChild) || (query.waiting && !summary.isWaiting)) return false;
    if (summary.sessionId !== (sessionId ?? summary.sessionId)) return false;
    if (summary.forkOf !== (query.forkOf ?? summary.forkOf)) return false;
    if (!query.lastTurns) return true;
    return summary.sessionId !== undefined && !sessions.has(summary.sessionId) && !!sessions.add(summary.sessionId);
  };
}
