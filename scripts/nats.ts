// `npm run nats`: a server on nats.conf. Further arguments go to nats-server.
import { execFileSync, spawn } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { canFlush } from "../src/stores/nats/flushing.ts";
import { natsServerBinary } from "./nats-binary.ts";

const binary = natsServerBinary();
let config = join(import.meta.dirname, "../nats.conf");
if (!canFlush(execFileSync(binary, ["--version"], { encoding: "utf8" }))) {
  console.warn("This nats-server is older than 2.10, and cannot flush a write before it acknowledges it.");
  const folder = mkdtempSync(join(tmpdir(), "troupe-nats-"));
  process.on("exit", () => rmSync(folder, { recursive: true }));
  const text = readFileSync(config, "utf8").replace(/^\s*(sync_interval|server_name):.*$/gm, "");
  config = join(folder, "nats.conf");
  writeFileSync(config, text);
}

const server = spawn(binary, ["--config", config, ...process.argv.slice(2)], { stdio: "inherit" });
// Otherwise a signal to this process alone would leave the server running.
for (const signal of ["SIGINT", "SIGTERM"] as const) process.on(signal, () => server.kill(signal));
server.on("exit", (code) => {
  process.exitCode = code ?? 1;
});
