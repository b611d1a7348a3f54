import type { Program, Supervisor } from "../../actors/index.ts";
import { TroupeError } from "../../machines/error.ts";
import type { Agent } from "../agents/agent.ts";
import { graphProgram } from "../agents/graph-program.ts";
import type { Graph } from "../agents/graphs/graph.ts";
import { agentProgram } from "../agents/program.ts";
import type { AgentServices } from "../agents/steps.ts";
import type { Runnable } from "../base/runnable.ts";
import type { Settings } from "../base/settings.ts";
import { followUpProgram } from "../features/memory/follow-up.ts";
import { type JsonSchema, toJsonSchema } from "../tools/schema.ts";

/** The given agents and graphs and all that they can call, by name. */
export function register(roots: readonly Runnable[]): Map<string, Runnable> {
  const named = new Map<string, Runnable>();
  const found = new Set(roots);
  for (const runnable of found) {
    const namesake = named.get(runnable.name);
    if (namesake && !(isRemote(namesake) && isRemote(runnable)))
      throw new TroupeError("INVALID_DEFINITION", `Two agents are named "${runnable.name}".`);
    named.set(runnable.name, runnable);
    for (const callee of runnable.callees()) found.add(callee);
  }
  return named;
}

export function isAgent(runnable: Runnable): runnable is Agent {
  return runnable.kind === "agent";
}

export function isRemote(runnable: Runnable): boolean {
  return runnable.kind === "remote";
}

export function programsOf(
  named: ReadonlyMap<string, Runnable>,
  settings: Settings,
  services: AgentServices,
): Map<string, Program> {
  const programs = new Map<string, Program>();
  for (const [name, runnable] of named) {
    if (isRemote(runnable)) continue;
    const program = isAgent(runnable)
      ? agentProgram(runnable, settings, services)
      : graphProgram(runnable as Graph, settings, services);
    programs.set(name, program as unknown as Program);
    if (isAgent(runnable)) services.inputPolicies.set(name, runnable.policies?.input ?? []);
    const followUp = isAgent(runnable) && runnable.memory && followUpProgram(runnable, services.memory);
    if (followUp) programs.set(followUp.name, followUp as unknown as Program);
  }
  return programs;
}

/** What a caller needs to know to run an agent. */
export interface AgentInfo {
  readonly name: string;
  readonly kind: Runnable["kind"];
  readonly description?: string;
  readonly inputSchema?: JsonSchema;
  /** It has an `outputSchema`, so its model's text is only a draft of its output. */
  readonly structured?: boolean;
  /** False for one that the runtime has only because another calls it. */
  readonly listed: boolean;
  readonly timeoutMs?: number;
}

export function describeAgent(runnable: Runnable, listed: readonly Runnable[], supervisor: Supervisor): AgentInfo {
  const { name, kind, description, inputSchema } = runnable;
  return {
    name,
    kind,
    description,
    inputSchema: inputSchema && toJsonSchema(inputSchema),
    ...(isAgent(runnable) && runnable.outputFormat && { structured: true }),
    listed: listed.some((given) => given.name === name),
    timeoutMs: isRemote(runnable) ? undefined : supervisor.programFor(name).timeoutMs,
  };
}
