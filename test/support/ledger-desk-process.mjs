import { cpSync } from "node:fs";
import { join } from "node:path";
import { createRuntime } from "troupe";
import { ledgerDesk } from "./ledger-desk.mjs";
import { serveCalls } from "./serve-calls.mjs";

const { folder, faults, ...settings } = JSON.parse(process.argv[2]);
const { desk, release } = ledgerDesk(folder, faults);
let runtime;

serveCalls({
  release,
  async open() {
    const storePath = join(folder, "runs.db");
    runtime = await createRuntime({ agents: [desk], storePath, logLevel: "silent", ...settings });
  },
  run: (input, options) => runtime.run(desk, input, options),
  spawn: async (input, options) => (await runtime.spawn(desk, input, options)).id,
  resume: (id, answers) => runtime.resume(id, answers),
  prune: () => runtime.prune({ olderThanMs: 0 }).catch(({ code, message, deleted }) => ({ code, message, deleted })),
  /** As a backup would. It drops every lock that the process has on those files. */
  copyFolder: (to) => cpSync(folder, to, { recursive: true }),
  wait: (id) => runtime.wait(id),
  async lastEvent(id) {
    let last;
    for await (const event of runtime.events(id)) last = event;
    return last;
  },
  /** From here on, only the runtime can keep the process alive. */
  letGo: () => process.channel.unref(),
});
