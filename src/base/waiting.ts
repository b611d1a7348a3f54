const callbacksBySignal = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls back when the signal aborts, and returns a function that cancels the callback.
 * All of a signal's callbacks share one listener, because Node warns of a leak when there are more than ten.
 */
export function onAbort(signal: AbortSignal, callback: () => void): () => void {
  const callbacks = callbacksBySignal.get(signal) ?? new Set();
  if (!callbacksBySignal.has(signal)) {
    callbacksBySignal.set(signal, callbacks);
    signal.addEventListener("abort", () => {
      for (const each of callbacks) each();
    });
  }
  callbacks.add(callback);
  return () => void callbacks.delete(callback);
}

/** The work's result, or undefined once the time is up. The work goes on either way. */
export function within<Result>(ms: number | undefined, work: Promise<Result>): Promise<Result | undefined> {
  if (ms === undefined) return work;
  return new Promise((resolve, reject) => {
    const timer = setTimeout(resolve, ms, undefined);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
