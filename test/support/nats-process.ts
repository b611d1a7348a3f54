import { type ChildProcess, spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { natsServerBinary } from "../../scripts/nats-binary.ts";
import { freeze } from "./freeze.ts";

/** Below the ports that the system gives to outgoing connections, one of which could take it during a restart. */
export async function freePort(): Promise<number> {
  const port = randomInt(20_000, 32_000);
  const server = createServer().listen(port, "127.0.0.1");
  const isFree = await once(server, "listening").then(
    () => true,
    () => false,
  );
  await once(server.close(), "close");
  return isFree ? port : freePort();
}

/** A real nats-server with JetStream, on a free port, that keeps its data across restarts. */
export async function natsServer(moreConfig = "") {
  const folder = mkdtempSync(join(tmpdir(), "troupe-nats-"));
  const port = await freePort();
  const config = join(folder, "nats.conf");
  writeFileSync(config, `listen: 127.0.0.1:${port}\njetstream { store_dir: "${folder}" }\n${moreConfig}`);
  let child: ChildProcess | undefined;

  async function start() {
    const started = spawn(natsServerBinary(), ["--config", config], { stdio: ["ignore", "ignore", "pipe"] });
    child = started;
    let log = "";
    await new Promise<void>((resolve, reject) => {
      started.stderr.on("data", (text) => {
        log = (log + text).slice(-10_000);
        if (log.includes("Server is ready")) resolve();
      });
      started.once("exit", () => reject(new Error(`nats-server did not start:\n${log}`)));
    });
  }
  async function kill(signal: NodeJS.Signals = "SIGKILL") {
    if (child?.kill(signal)) await once(child, "exit");
    child = undefined;
  }
  await start();
  return {
    url: `nats://127.0.0.1:${port}`,
    port,
    folder,
    start,
    kill,
    freeze: () => freeze(child),
    thaw: () => child?.kill("SIGCONT"),
    remove: () => kill().then(() => rmSync(folder, { recursive: true, force: true })),
  };
}
