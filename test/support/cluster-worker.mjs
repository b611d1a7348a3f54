import { createRuntime } from "troupe";
import { ledgerDesk } from "./ledger-desk.mjs";
import { serveCalls } from "./serve-calls.mjs";
import { storeAt } from "./store-at.mjs";
import { caller } from "./tree.mjs";

const { folder, faults, place, ...settings } = JSON.parse(process.argv[2]);
const { desk, tools, release } = ledgerDesk(folder, faults);
const boss = caller("boss", [caller("clerk", [tools.find(({ name }) => name === "reconciled")])]);
const runtime = await createRuntime({ agents: [desk, boss], store: storeAt(place), logLevel: "silent", ...settings });

serveCalls({
  release,
  run: (agent, input, options) => runtime.run(agent, input, options),
  resume: (id, answers) => runtime.resume(id, answers),
  close: () => runtime.close({ drainMs: 0 }),
});
