import type { Settings } from "../base/settings.ts";
import { Limiter } from "./limiter.ts";
import type { Prices } from "./prices.ts";
import { Watchdog } from "./watchdog.ts";

/** What all of a runtime's requests to one model share. */
export interface Lane {
  readonly retries: number;
  readonly retryDelayMs: number;
  readonly maxRetryDelayMs: number;
  readonly prices: Prices | undefined;
  readonly limiter: Limiter | undefined;
  readonly watchdog: Watchdog;
}

/** Models with no settings of their own share one lane, so ids that callers make up take no memory. */
const lanes = new WeakMap<Settings, { readonly own: ReadonlyMap<string, Lane>; readonly common: Lane }>();

export function laneOf(settings: Settings, modelId: string): Lane {
  let all = lanes.get(settings);
  if (!all) {
    const own = new Map(Object.entries(settings.models).map(([id, given]) => [id, createLane(settings, given)]));
    all = { own, common: createLane(settings, {}) };
    lanes.set(settings, all);
  }
  return all.own.get(modelId) ?? all.common;
}

function createLane(settings: Settings, own: Settings["models"][string]): Lane {
  const { maxConcurrent, requestsPerMinute } = own;
  return {
    retries: own.retries ?? settings.modelRetries,
    retryDelayMs: settings.modelRetryDelayMs,
    maxRetryDelayMs: settings.maxModelRetryDelayMs,
    prices: own.prices,
    limiter: maxConcurrent || requestsPerMinute ? new Limiter(maxConcurrent, requestsPerMinute) : undefined,
    watchdog: new Watchdog(own.timeoutMs ?? settings.modelTimeoutMs),
  };
}
