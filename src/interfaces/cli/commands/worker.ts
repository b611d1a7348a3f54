import { TroupeError } from "../../../../machines/error.ts";
import { loadAgents } from "../project/agent-file.ts";
import { checkModels } from "../project/check-models.ts";
import { type RuntimeFlags, withRuntime, workersOf } from "../project/open.ts";
import { EXIT } from "../terminal/exit.ts";
import { jsonLine, note, oneLine, print } from "../terminal/output.ts";
import { noteStopping, stopSignal } from "../terminal/signals.ts";

/** An idle runtime lets its process end, so a timer keeps it alive. */
const KEEP_ALIVE_MS = 3_600_000;

interface WorkerFlags extends RuntimeFlags {
  readonly scope?: readonly string[];
}

export async function workerCommand(file: string, flags: WorkerFlags): Promise<number> {
  if (flags.scope && flags.nats === undefined)
    throw new TroupeError("INVALID_OPTION", "--scope is for remote callers, and goes with --nats URL.");
  const agents = await loadAgents(file);
  if (workersOf(flags) === 0)
    throw new TroupeError("INVALID_OPTION", "With 0 workers this would take no run. Pass --workers 1 or more.");
  checkModels(agents, flags);

  const stopped = stopSignal();
  setInterval(() => {}, KEEP_ALIVE_MS);

  const setup = { agents, file, firesSchedules: true, serving: { scopes: flags.scope } };
  await withRuntime(flags, setup, async (runtime) => {
    const names = agents.filter(({ kind }) => kind !== "remote").map(({ name }) => name);
    if (flags.json) print(jsonLine({ agents: names }));
    else note(`Ready for runs of ${oneLine(names.join(", "))}.`);
    await stopped;
    noteStopping(runtime);
  });
  return EXIT.succeeded;
}
