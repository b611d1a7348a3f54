import type { Program } from "../actors/step.ts";
import { TroupeError } from "../machines/error.ts";
import type { Agent } from "./agent.ts";
import type { Graph } from "./graphs/graph.ts";
import { graphProgram } from "./graphs/program.ts";
import { agentProgram } from "./pipeline/program.ts";
import type { Runnable } from "./runnable.ts";
import type { Settings } from "./settings.ts";
import type { ToolServices } from "./tools/services.ts";

/** The given agents and graphs and all that they can call, by name. */
export function register(roots: readonly Runnable[]): Map<string, Runnable> {
  const named = new Map<string, Runnable>();
  const found = new Set(roots);
  for (const runnable of found) {
    if (named.has(runnable.name))
      throw new TroupeError("INVALID_DEFINITION", `Two agents are named "${runnable.name}".`);
    named.set(runnable.name, runnable);
    for (const callee of runnable.callees()) found.add(callee);
  }
  return named;
}

export function isAgent(runnable: Runnable): runnable is Agent {
  return runnable.kind === "agent";
}

export function programsOf(
  named: ReadonlyMap<string, Runnable>,
  settings: Settings,
  services: ToolServices,
): Map<string, Program> {
  const programs = new Map<string, Program>();
  for (const [name, runnable] of named) {
    const program = isAgent(runnable)
      ? agentProgram(runnable, settings, services)
      : graphProgram(runnable as Graph, settings, services);
    programs.set(name, program as unknown as Program);
  }
  return programs;
}
