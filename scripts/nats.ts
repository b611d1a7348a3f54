// `npm run nats`: a server on nats.conf. Further arguments go to nats-server.
import { spawnSync } from "node:child_process";
import { natsServerBinary } from "./nats-binary.ts";

const { status } = spawnSync(natsServerBinary(), ["--config", "nats.conf", ...process.argv.slice(2)], {
  stdio: "inherit",
});
process.exitCode = status ?? 1;
