import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { createRuntime, sqliteStore, workflow } from "troupe";
import { serveCalls } from "./serve-calls.mjs";
import { storeAt } from "./store-at.mjs";

const { ledger, place, name } = JSON.parse(process.argv[2]);

async function work(id) {
  appendFileSync(ledger, `${name} ${id}\n`);
  while (!existsSync(`${ledger}.${id}`)) await sleep(10);
}

/** A run notes where it has begun, and lasts until there is a file with its name. */
const job = workflow({
  name: "job",
  run: (id, context) => context.step("work", () => work(id), { effect: "idempotent" }),
});
const runtime = await createRuntime({
  agents: [job],
  store: place.path ? sqliteStore(place.path) : storeAt(place),
  limits: ({ tenantId }) => [{ key: tenantId, running: 2 }],
  logLevel: "silent",
  leaseMs: 1500,
});

serveCalls({
  spawn: async (id) => (await runtime.spawn(job, id, { id, tenantId: "acme" })).id,
  wait: async (id) => (await runtime.wait(id)).status,
  /** Dies once the run's ending is stored, and before its place is given up. */
  dieAfter(id) {
    const isItsEnd = (event) => event.runId === id && event.type === "run.status" && event.status === "SUCCEEDED";
    runtime.on((event) => isItsEnd(event) && process.kill(process.pid, "SIGKILL"));
  },
});
