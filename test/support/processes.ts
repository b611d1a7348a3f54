import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { freeze } from "./freeze.ts";

/**
 * Runs a script in a real process, which is killed when the test ends. The script gets `settings` as JSON in its
 * first argument, and answers `call` if it uses `serveCalls`. With `maxFileBytes`, no file can grow past that size.
 */
export function startProcess(script: URL, settings = {}, { maxFileBytes = 0 } = {}) {
  const node = [process.execPath, fileURLToPath(script), JSON.stringify(settings)];
  const limited = ["sh", "-c", `ulimit -f ${maxFileBytes / 512} && exec "$@"`, "sh", ...node];
  const [command, ...args] = maxFileBytes ? limited : node;
  const child = spawn(command, args, { stdio: ["ignore", "inherit", "inherit", "ipc"] });
  const exited = once(child, "exit").then(([code, signal]) => signal ?? code);
  const ready = Promise.race([once(child, "message"), exited]);
  const replies = new Map();
  child.on("message", (reply) => replies.get(reply.call)?.(reply));

  async function call(method: string, ...args: unknown[]) {
    await ready;
    const call = replies.size;
    const replied = new Promise((resolve) => replies.set(call, resolve));
    child.send({ call, method, args }, () => {});
    const { value, error } = await Promise.race([replied, exited.then(() => ({ error: { code: "EXITED" } }))]);
    if (error) throw Object.assign(new Error(error.message ?? error.code), error);
    return value;
  }

  async function kill() {
    child.kill("SIGKILL");
    await exited;
  }
  onTestFinished(kill);

  return {
    ready,
    /** The exit code, or the name of the signal. */
    exited,
    call,
    /** A call that the process is not expected to live to answer. */
    begin: (method: string, ...args: unknown[]) => void call(method, ...args).catch(() => {}),
    kill,
    freeze: () => freeze(child),
    thaw: () => child.kill("SIGCONT"),
  };
}
