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
