import { ledgerDesk, readLedger } from "./ledger-desk.mjs";
import { eventually } from "./ledger-world.ts";
import { startProcess } from "./processes.ts";
import { storeAt } from "./store-at.mjs";
import { caller } from "./tree.mjs";
import { scratchFolder, start } from "./world.ts";

/** One NATS namespace or Postgres schema and one ledger, with desks on them in this process and in others. */
export function clusterWorld(place, leaseMs = 600) {
  const folder = scratchFolder();
  const ledger = (name: string) => readLedger(folder, name);
  return {
    ledger,
    held: () => eventually(() => ledger("held")[0].name),
    async here({ faults = {}, ...options } = {}) {
      const { desk, tools, release } = ledgerDesk(folder, faults);
      const boss = caller("boss", [caller("clerk", [tools.find(({ name }) => name === "reconciled")])]);
      const runtime = await start({ agents: [desk, boss], store: storeAt(place), leaseMs, ...options });
      return Object.assign(runtime, { release });
    },
    async elsewhere(settings = {}) {
      const worker = startProcess(new URL("cluster-worker.mjs", import.meta.url), {
        folder,
        place,
        leaseMs,
        ...settings,
      });
      await worker.ready;
      return worker;
    },
  };
}
