import { LRUCache } from "lru-cache";
import { isTroupeError } from "../../../../machines/error.ts";
import type { Runtime } from "../../../runtime/runtime.ts";
import { hexDigestOf } from "../http/ids.ts";

/** Requests are numbered within a period, and one that is sent again looks back over two. Clients time out after ten minutes. */
const PERIOD_MS = 3_600_000;
const MAX_SERIES_KEPT = 10_000;

/** By series, the latest number that this process has given out. That run may not be stored yet. */
const givenOut = new WeakMap<Runtime, LRUCache<string, number>>();

/**
 * The run id for a request that has no key of its own. Equal requests get the ids of one numbered series, so that any
 * process on the store can find the latest: a new request takes the next id, and one that is sent again joins that run.
 */
export async function idForRequest(runtime: Runtime, request: unknown, isResent: boolean): Promise<string> {
  const given = givenOut.get(runtime) ?? new LRUCache({ max: MAX_SERIES_KEPT });
  givenOut.set(runtime, given);
  const period = Math.floor(Date.now() / PERIOD_MS);
  const digest = hexDigestOf(request);
  const [series, earlier] = [period, period - 1].map((one) => `run_${one.toString(36)}${digest}_`) as [string, string];
  const lastStored = (of: string): Promise<number> => lastOf((n) => isTaken(runtime, of + n), given.get(of) ?? 0);

  const before = isResent ? await lastStored(earlier) : 0;
  const stored = await lastStored(series);
  // Nothing is awaited from here on, so equal requests that come together get different numbers.
  const last = Math.max(stored, given.get(series) ?? 0);
  if (isResent && last > 0) return series + last;
  if (before > 0) return earlier + before;
  given.set(series, last + 1);
  return series + (last + 1);
}

/** The end of the unbroken row of taken numbers that goes on from `known`, by exponential search. */
async function lastOf(isTaken: (n: number) => Promise<boolean>, known: number): Promise<number> {
  let last = known;
  let step = 1;
  for (; await isTaken(last + step); step *= 2) last += step;
  for (step /= 2; step >= 1; step /= 2) if (await isTaken(last + step)) last += step;
  return last;
}

async function isTaken(runtime: Runtime, id: string): Promise<boolean> {
  try {
    await runtime.get(id);
    return true;
  } catch (error) {
    if (!isTroupeError(error) || !["UNKNOWN_RUN", "RUN_PRUNED"].includes(error.code)) throw error;
    return error.code === "RUN_PRUNED";
  }
}
