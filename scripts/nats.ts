// `npm run nats`: a server on nats.conf. Further arguments go to nats-server.
import { spawn } from "node:child_process";
import { join } from "node:path";
import { natsServerBinary } from "./nats-binary.ts";

const config = join(import.meta.dirname, "../nats.conf");
const server = spawn(natsServerBinary(), ["--config", config, ...process.argv.slice(2)], { stdio: "inherit" });
// Otherwise a signal to this process alone would leave the server running.
for (const signal of ["SIGINT", "SIGTERM"] as const) process.on(signal, () => server.kill(signal));
server.on("exit", (code) => {
  process.exitCode = code ?? 1;
});
