import { readFileSync, readlinkSync } from "node:fs";

/** What another process needs to tell whether this one is still there. Only Linux gives more than the id. */
export interface ProcessMark {
  readonly pid: number;
  /** Processes that have the same one can see each other. */
  readonly pidSpace?: string | undefined;
  /** Tells it from a later process with the same id. */
  readonly startedAt?: string | undefined;
}

let own: ProcessMark | undefined;

export function thisProcess(): ProcessMark {
  own ??= { pid: process.pid, pidSpace: pidSpace(), startedAt: statOf(process.pid)?.startedAt };
  return own;
}

/** `unknown` for one in another container, or from before the host was restarted. */
export function fateOf({ pid, pidSpace, startedAt }: ProcessMark): "alive" | "dead" | "unknown" {
  if (pidSpace !== thisProcess().pidSpace) return "unknown";
  try {
    process.kill(pid, 0);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ESRCH") return "dead";
  }
  const stat = startedAt && statOf(pid);
  return stat && (stat.isZombie || stat.startedAt !== startedAt) ? "dead" : "alive";
}

function pidSpace(): string | undefined {
  try {
    return readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim() + readlinkSync("/proc/self/ns/pid");
  } catch {
    return undefined;
  }
}

function statOf(pid: number): { isZombie: boolean; startedAt: string | undefined } | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    // The fields from the third on, as proc(5) counts them. The second is a name, which may hold anything.
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return { isZombie: fields[0] === "Z", startedAt: fields[19] };
  } catch {
    return undefined;
  }
}
