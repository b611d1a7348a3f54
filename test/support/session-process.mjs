import { createRuntime, sqliteStore } from "troupe";
import { natsStore } from "troupe/nats";
import { serveCalls } from "./serve-calls.mjs";
import { sessionDesk } from "./session-desk.mjs";

const { path, nats } = JSON.parse(process.argv[2]);
const store = nats ? natsStore(nats) : sqliteStore(path);
const runtime = await createRuntime({ agents: [sessionDesk().desk], store, leaseMs: 600, logLevel: "silent" });

serveCalls({
  run: (input, options) => runtime.run("desk", input, options),
  spawn: async (input, options) => (await runtime.spawn("desk", input, options)).id,
});
