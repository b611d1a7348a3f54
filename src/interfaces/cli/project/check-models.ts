import type { Runnable } from "../../../base/runnable.ts";
import { chosenModel } from "../../../models/providers/resolve.ts";
import { isAgent, isRemote, register } from "../../../runtime/registry.ts";
import { loadCompanions } from "./agent-file.ts";
import { type RuntimeFlags, workersOf } from "./open.ts";

/**
 * Throws if a model of these agents or their callees has no key. A run that reached it would fail for good, so
 * commands check before they touch any run. `override` stands in for the agents' own model, but not their callees'.
 */
export function checkModels(roots: readonly Runnable[], flags: RuntimeFlags, override?: string): void {
  if (workersOf(flags) === 0) return;
  for (const root of roots) {
    for (const agent of [...register([root]).values()].filter(isAgent)) {
      const model = (agent === root ? override : undefined) ?? agent.model;
      if (typeof model !== "function") chosenModel(model).check?.();
      agent.parserModel?.check?.();
    }
  }
}

/**
 * The chosen agents and the file's others, which their code may run, with all their models checked.
 * A workflow is assumed to need every other agent. Tools and tasks seldom start runs, so without a workflow,
 * another agent that cannot run here is left out instead of failing the command.
 */
export async function checkedAgents(
  file: string,
  chosen: readonly Runnable[],
  flags: RuntimeFlags,
  override: string | undefined,
): Promise<Runnable[]> {
  checkModels(chosen, flags, override);
  const needsAll = [...register(chosen).values()].some(({ kind }) => kind === "workflow");
  const agents = [...chosen];
  for (const companion of await loadCompanions(file, chosen)) {
    try {
      checkModels([companion], flags);
      const isReachable = flags.nats !== undefined || ![...register([...agents, companion]).values()].some(isRemote);
      if (needsAll || isReachable) agents.push(companion);
    } catch (error) {
      if (needsAll) throw error;
    }
  }
  return agents;
}
