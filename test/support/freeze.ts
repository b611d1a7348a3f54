import { readFileSync } from "node:fs";

/** Returns once the process has stopped. A signal alone lets its threads run on for a moment. */
export function freeze(child) {
  if (!child?.kill("SIGSTOP") || process.platform !== "linux") return;
  const isAwake = () => !/\) [TZ] /.test(readFileSync(`/proc/${child.pid}/stat`, "utf8"));
  for (const until = performance.now() + 5000; isAwake() && performance.now() < until; );
}
