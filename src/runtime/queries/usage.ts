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
import { modelUsesIn } from "../../stores/indexing.ts";
import { idsOf } from "../forgetting/outline.ts";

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
  const sums = (await store.usage?.(query)) ?? (await sumJournals(query, store, log));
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
async function sumJournals(query: UsageQuery, store: StoreConnection, log: Log): Promise<UsageSum[]> {
  const { by, since = 0, until = Number.POSITIVE_INFINITY, tenantId, userId } = query;
  const sums = new Map<string, UsageSum>();
  for (const kind of ["run", "session"] as const) {
    for await (const id of idsOf(store, { kind, tenantId, userId, until: kind === "run" ? query.until : undefined })) {
      await setImmediate();
      const { entries = [] } = await readJournal(store, id).catch((error) => {
        if (!isTroupeError(error) || error.code === "STORE_FAILED") throw error;
        log.warn({ runId: id, error: messageOf(error) }, "a run's usage cannot be read");
        return { entries: undefined };
      });
      const owner = (kind === "run" ? (entries[0] ?? {}) : addressOf(id)) as Partial<Created>;
      if (tenantId !== undefined && tenantId !== (owner.tenantId ?? null)) continue;
      for (const { at, agent = owner.agent, model, ...used } of modelUsesIn(entries)) {
        if (at < since || at >= until) continue;
        const fields = { tenantId: owner.tenantId, userId: owner.userId, agent, model, day: Math.floor(at / DAY_MS) };
        const group = by.map((field) => fields[field]);
        const key = JSON.stringify(group);
        const { inputTokens = 0, outputTokens = 0, costUsd } = sums.get(key) ?? {};
        sums.set(key, {
          group,
          inputTokens: inputTokens + used.inputTokens,
          outputTokens: outputTokens + used.outputTokens,
          costUsd: used.costUsd === undefined ? costUsd : (costUsd ?? 0) + used.costUsd,
        });
      }
    }
  }
  return [...sums.values()];
}
