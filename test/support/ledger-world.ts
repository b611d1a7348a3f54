import { join } from "node:path";
import { sqliteStore } from "troupe";
import { vi } from "vitest";
import { ledgerDesk, readLedger } from "./ledger-desk.mjs";
import { startProcess } from "./processes.ts";
import { scratchFolder, start } from "./world.ts";

export const eventually = (check) => vi.waitFor(check, { timeout: 20_000, interval: 10 });

/** One SQLite file and one ledger, with desks on them in this process and in others. */
export function ledgerWorld() {
  const folder = scratchFolder();
  const path = join(folder, "runs.db");
  const ledger = (name: string) => readLedger(folder, name);
  const unopened = (settings = {}, limits = {}) =>
    startProcess(new URL("ledger-desk-process.mjs", import.meta.url), { folder, ...settings }, limits);
  return {
    path,
    ledger,
    unopened,
    held: () => eventually(() => ledger("held")[0].name),
    async here({ faults = {}, ...options } = {}) {
      const { desk, release } = ledgerDesk(folder, faults);
      return Object.assign(await start({ agents: [desk], store: sqliteStore(path), ...options }), { release });
    },
    async elsewhere(settings = {}, limits = {}) {
      const other = unopened(settings, limits);
      await other.call("open");
      return other;
    },
  };
}
