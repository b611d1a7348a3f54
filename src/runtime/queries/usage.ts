import { setImmediate } from "node:timers/promises";
import {
  addressOf,
  type Created,
  type Log,
  readJournal,
  type StoreConnection,
  type UsageField,
  type UsageQuery,
  type UsageSum,
} from "../../../actors/index.ts";
import { isTroupeError, messageOf } from "../../../machines/error.ts";
import { addSpent, modelUsesIn } from "../../stores/indexing.ts";
import { idsOf } from "./pages.ts";

const DAY_MS = 86_400_000;

/** A field is absent for calls that have none, such as those of no tenant. `day` is in UTC, as in 2030-01-31. */
export type UsageRow<Field extends UsageField = UsageField> = { readonly [Name in Field]?: string } & {
  readonly inputTokens: number;
  readonly outputTokens: number;
  /** Of the calls whose price is known. Absent if none's is. */
  readonly costUsd?: number;
};

/** Rows are sorted by their fields, in the order of `by`. */
export async function reportUsage(query: UsageQuery, store: StoreConnection, log: Log): Promise<UsageRow[]> {
  const groups = new Map<string, UsageSum>();
  for await (const part of (await store.usage?.(query)) ?? callsInJournals(query, store, log)) {
    const key = JSON.stringify(part.group);
    const sum = groups.get(key);
    groups.set(key, sum ? addSpent(sum, part) : part);
  }
  const sums = [...groups.values()];
  if (sums.length === 0 && query.by.length === 0) return [{ inputTokens: 0, outputTokens: 0 }];
  return sums.sort(byGroup).map(({ group, inputTokens, outputTokens, costUsd }) => {
    const fields = query.by.flatMap((field, n) => {
      const value = group[n];
      if (value === undefined) return [];
      return [[field, typeof value === "number" ? new Date(value * DAY_MS).toISOString().slice(0, 10) : value]];
    });
    return { ...Object.fromEntries(fields), inputTokens, outputTokens, ...(costUsd !== undefined && { costUsd }) };
  });
}

function byGroup({ group: a }: UsageSum, { group: b }: UsageSum): number {
  const n = a.findIndex((value, index) => value !== b[index]);
  return n < 0 ? 0 : (a[n] ?? "") < (b[n] ?? "") ? -1 : 1;
}

/** For a store with no index of model calls. A session's own calls are those that summarised it. */
async function* callsInJournals(query: UsageQuery, store: StoreConnection, log: Log): AsyncGenerator<UsageSum> {
  const { by, since = 0, until = Number.POSITIVE_INFINITY, tenantId, userId } = query;
  // A run may be pruned meanwhile. On NATS, a journal that has been replaced may be on two pages.
  const seen = new Set<string>();
  for (const kind of ["run", "pruned", "session"] as const) {
    for await (const id of idsOf(store, { kind, tenantId, userId, until: kind === "run" ? query.until : undefined })) {
      if (seen.has(id)) continue;
      seen.add(id);
      await setImmediate();
      const { entries = [] } = await readJournal(store, id).catch((error) => {
        if (!isTroupeError(error) || error.code === "STORE_FAILED") throw error;
        log.warn({ runId: id, error: messageOf(error) }, "a run's usage cannot be read");
        return { entries: undefined };
      });
      const owner = (kind === "session" ? addressOf(id) : (entries[0] ?? {})) as Partial<Created>;
      if (tenantId !== undefined && tenantId !== (owner.tenantId ?? null)) continue;
      for (const { at, agent = owner.agent, model, ...used } of modelUsesIn(entries)) {
        if (at < since || at >= until) continue;
        const fields = { tenantId: owner.tenantId, userId: owner.userId, agent, model, day: Math.floor(at / DAY_MS) };
        yield { ...used, group: by.map((field) => fields[field]) };
      }
    }
  }
}
