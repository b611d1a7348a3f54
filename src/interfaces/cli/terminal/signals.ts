import type { Runtime } from "../../../runtime/runtime.ts";
import { exitCodeOfSignal } from "./exit.ts";
import { note } from "./output.ts";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** Returns a function that stops listening. */
export function onSignal(listener: (signal: NodeJS.Signals) => void): () => void {
  for (const signal of SIGNALS) process.on(signal, listener);
  return () => {
    for (const signal of SIGNALS) process.off(signal, listener);
  };
}

/**
 * Resolves at the first signal, and ends the process at the second.
 * Call it before opening a runtime, which starts runs as it opens.
 */
export function stopSignal(): Promise<void> {
  return new Promise((stop) => {
    let isStopping = false;
    onSignal((signal) => {
      if (isStopping) process.exit(exitCodeOfSignal(signal));
      isStopping = true;
      stop();
    });
  });
}

export function noteStopping({ settings: { drainMs, closeTimeoutMs } }: Runtime): void {
  const writes = drainMs > 0 ? ` Writes under way get ${Math.max(drainMs, closeTimeoutMs)} ms.` : "";
  note(`Stopping: runs get ${drainMs} ms to finish, and are then handed over.${writes}`, "yellow");
}

/**
 * Resolves once a signal has come and no tool is under way, since a write that is cut off has an unknown outcome.
 * A second signal does not wait. Aborting `until` stops the listening.
 */
export function whenInterrupted(
  runtime: Runtime,
  beforeNotice: () => void,
  until: AbortSignal,
): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    const underWay = new Map<string, Set<string>>();
    let received: NodeJS.Signals | undefined;
    const isIdle = (): boolean => [...underWay.values()].every((calls) => calls.size === 0);

    const stopWatching = runtime.on((event) => {
      const { type, runId } = event;
      if (type === "tool.started") underWay.set(runId, (underWay.get(runId) ?? new Set<string>()).add(event.callId));
      else if (type === "tool.finished" || type === "tool.waiting") underWay.get(runId)?.delete(event.callId);
      else if (type === "run.settled") underWay.delete(runId);
      // One commit may tell of a call's end and of the next one's start.
      if (received) setImmediate(() => received && isIdle() && resolve(received));
    });
    const stopListening = onSignal((signal) => {
      if (received || isIdle()) return resolve(signal);
      received = signal;
      beforeNotice();
      note("Stopping once the tools under way have finished. Press Ctrl-C again to stop now.", "yellow");
    });
    until.addEventListener("abort", stopWatching);
    until.addEventListener("abort", stopListening);
  });
}
