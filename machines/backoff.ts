/** The wait after so many earlier retries: it starts at `firstMs` and doubles each time, up to `maxMs`. */
export function backoffMs(retriesMade: number, firstMs: number, maxMs = Number.POSITIVE_INFINITY): number {
  return Math.min(firstMs * 2 ** retriesMade, Math.max(firstMs, maxMs));
}
