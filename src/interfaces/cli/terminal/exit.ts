import { constants } from "node:os";
import type { Run } from "../../../../actors/index.ts";
import type { Runtime } from "../../../runtime/runtime.ts";
import { note } from "./output.ts";

/** Scripts depend on these. docs/reference/cli.md lists the same. */
export const EXIT = { succeeded: 0, failed: 1, usage: 2, paused: 3 } as const;

const CALLERS_MISTAKE = /^(INVALID_|UNKNOWN_|MISSING_API_KEY|ID_CONFLICT|ALREADY_ANSWERED|RUN_ENDED|RUN_PRUNED)/;

export function exitCodeOfRun({ status }: Run): number {
  if (status === "SUCCEEDED") return EXIT.succeeded;
  return status === "PAUSED" ? EXIT.paused : EXIT.failed;
}

export function exitCodeOfError(code: string): number {
  return CALLERS_MISTAKE.test(code) ? EXIT.usage : EXIT.failed;
}

/** The code that a shell gives a process ended by this signal. */
export function exitCodeOfSignal(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** Gives a way to stop listening. */
export function onSignal(listener: (signal: NodeJS.Signals) => void): () => void {
  for (const signal of SIGNALS) process.on(signal, listener);
  return () => {
    for (const signal of SIGNALS) process.off(signal, listener);
  };
}

/** Resolves at the first signal, and ends the process at the second. Runs start while a runtime opens, so call it first. */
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
 * A second signal does not wait. It listens until `over` aborts.
 */
export function interruption(runtime: Runtime, beforeNotice: () => void, over: AbortSignal): Promise<NodeJS.Signals> {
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
    over.addEventListener("abort", stopWatching);
    over.addEventListener("abort", stopListening);
  });
}
