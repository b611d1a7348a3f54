const waiting = new WeakMap<AbortSignal, Set<() => void>>();

/** One listener a signal, however many runs share it: Node warns of a leak past ten. Gives the way to stop waiting. */
export function onAbort(signal: AbortSignal, callback: () => void): () => void {
  const callbacks = waiting.get(signal) ?? new Set();
  if (!waiting.has(signal)) {
    waiting.set(signal, callbacks);
    signal.addEventListener("abort", () => {
      for (const each of callbacks) each();
    });
  }
  callbacks.add(callback);
  return () => void callbacks.delete(callback);
}

/** What the work comes to, or nothing once the time is up. The work goes on either way. */
export function within<Result>(ms: number | undefined, work: Promise<Result>): Promise<Result | undefined> {
  if (ms === undefined) return work;
  return new Promise((resolve, reject) => {
    const timer = setTimeout(resolve, ms, undefined);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
