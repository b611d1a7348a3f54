import { TroupeError } from "../../../../machines/error.ts";
import type { Runtime } from "../../../runtime/runtime.ts";
import { loadAgents } from "../project/agent-file.ts";
import { checkModel, type StoreFlags, withRuntime, workersOf } from "../project/open.ts";
import { EXIT, noteStopping, stopSignal } from "../terminal/exit.ts";
import { note, oneLine, print, toJson } from "../terminal/output.ts";

/** An idle runtime lets its process end, so a timer holds it. */
const HOLD_MS = 3_600_000;

interface WorkerFlags extends StoreFlags {
  readonly scope?: readonly string[];
}

export async function workerCommand(file: string, flags: WorkerFlags): Promise<number> {
  if (flags.scope && flags.nats === undefined)
    throw new TroupeError("INVALID_OPTION", "--scope is for remote callers, and goes with --nats URL.");
  const agents = await loadAgents(file);
  if (workersOf(flags) === 0)
    throw new TroupeError("INVALID_OPTION", "With 0 workers this would take no run. Pass --workers 1 or more.");
  for (const agent of agents) checkModel(agent, undefined, flags);

  const stopped = stopSignal();
  setInterval(() => {}, HOLD_MS);

  const work = async (runtime: Runtime): Promise<void> => {
    const names = agents.filter(({ kind }) => kind !== "remote").map(({ name }) => name);
    if (flags.json) print(toJson({ agents: names }));
    else note(`Ready for runs of ${oneLine(names.join(", "))}.`);
    await stopped;
    noteStopping(runtime);
  };
  await withRuntime({ ...flags, file, firesSchedules: true }, agents, work, { scopes: flags.scope });
  return EXIT.succeeded;
}
