import { type ChildProcess, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

/** Nothing announces that a group is empty, so it is asked this often. */
const POLL_MS = 10;

const leaders = new Set<number>();

process.on("exit", () => {
  for (const leader of leaders) signalGroup(leader, "SIGKILL");
});

/**
 * Makes sure that the group which `leader` heads does not outlive this process. The returned function ends it sooner:
 * the group gets `graceMs` to exit by itself, then SIGTERM and as long again, and then SIGKILL.
 */
export function guardGroup(leader: number, graceMs: number): () => Promise<void> {
  leaders.add(leader);
  // A signal ends this process without an `exit` event, and Ctrl-C does not reach another group. Our end of this
  // pipe closes however we die. An image without a shell goes without this second guard.
  const watchdog = spawn("/bin/sh", ["-c", 'read _; kill -s KILL -- "-$1"', "troupe-mcp-watchdog", String(leader)], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  const watchdogExited = new Promise((resolve) => watchdog.on("exit", resolve).on("error", resolve));
  unrefChild(watchdog);

  return async () => {
    for (const signal of [0, "SIGTERM", "SIGKILL"] as const) {
      if (!signalGroup(leader, signal)) break;
      const deadline = performance.now() + graceMs;
      while (signalGroup(leader, 0) && performance.now() < deadline) await sleep(POLL_MS);
    }
    leaders.delete(leader);
    watchdog.ref();
    if (watchdog.pid !== undefined) watchdog.kill("SIGKILL");
    await watchdogExited;
  };
}

/** An idle child does not keep this process running. A request under way does, through its timer. */
export function unrefChild(child: ChildProcess): void {
  child.unref();
  for (const pipe of child.stdio) (pipe as Socket | null)?.unref();
}

/** Returns false if no process of the group is left. */
function signalGroup(leader: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-leader, signal);
  } catch {
    return false;
  }
}
