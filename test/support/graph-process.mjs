import { appendFileSync, existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createRuntime, graph } from "troupe";
import { serveCalls } from "./serve-calls.mjs";

const { folder, dieIn } = JSON.parse(process.argv[2]);

function work(name) {
  appendFileSync(join(folder, "ledger"), `${name}\n`);
  if (name === dieIn && !existsSync(join(folder, "died"))) {
    writeFileSync(join(folder, "died"), "");
    process.kill(process.pid, "SIGKILL");
  }
  return name;
}

const ship = graph({ name: "ship", tasks: { label: { execute: () => work("label") } } });
const order = graph({
  name: "order",
  concurrency: 1,
  tasks: {
    reserve: { execute: () => work("reserve") },
    pay: { after: ["reserve"], each: () => ["ann", "bo"], execute: ({ item }) => work(item) },
    ship: { after: ["pay"], graph: ship },
    sync: { after: ["ship"], effect: "idempotent", execute: () => work("sync") },
  },
});
const runtime = await createRuntime({
  agents: [order],
  storePath: join(folder, "runs.db"),
  logLevel: "silent",
  leaseMs: 500,
});

serveCalls({ run: () => runtime.run(order, "", { id: "it" }), resume: (answers) => runtime.resume("it", answers) });
