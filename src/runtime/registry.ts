import type { Program, Supervisor } from "../../actors/index.ts";
import { TroupeError } from "../../machines/error.ts";
import type { ResolvedAgent } from "../agents/agent.ts";
import { graphProgram } from "../agents/graph-program.ts";
import type { Graph } from "../agents/graphs/graph.ts";
import { agentProgram, keyOf } from "../agents/program.ts";
import type { AgentServices } from "../agents/steps.ts";
import { workflowProgram } from "../agents/workflow-program.ts";
import type { Workflow } from "../agents/workflows/workflow.ts";
import type { Runnable } from "../base/runnable.ts";
import type { Settings } from "../base/settings.ts";
import { followUpProgram } from "../features/memory/follow-up.ts";
import { type JsonSchema, toJsonSchema } from "../tools/schema.ts";

/** The given agents and graphs and all that they can call, by versioned name, those that are given first. */
export function register(roots: readonly Runnable[]): Map<string, Runnable> {
  const named = new Map<string, Runnable>();
  const areRemote = new Map<string, boolean>();
  const found = new Set(roots);
  for (const runnable of found) {
    const { name, version } = runnable;
    if (areRemote.get(name) === !isRemote(runnable))
      throw new TroupeError("INVALID_DEFINITION", `Two agents are named "${name}", and one of them is remote.`);
    if (named.has(keyOf(runnable)) && !isRemote(runnable)) {
      const same = version === undefined ? "" : ` with the version "${version}"`;
      const message = `Two agents are named "${name}"${same}. Give each its own name or \`version\`.`;
      throw new TroupeError("INVALID_DEFINITION", message);
    }
    areRemote.set(name, isRemote(runnable));
    named.set(keyOf(runnable), runnable);
    for (const callee of runnable.callees()) found.add(callee);
  }
  return named;
}

/** Of each name, the version that takes new runs. */
export function firstVersions(named: ReadonlyMap<string, Runnable>): Runnable[] {
  const first = new Map<string, Runnable>();
  for (const runnable of named.values()) if (!first.has(runnable.name)) first.set(runnable.name, runnable);
  return [...first.values()];
}

export function isAgent(runnable: Runnable): runnable is ResolvedAgent {
  return runnable.kind === "agent";
}

export function isRemote(runnable: Runnable): boolean {
  return runnable.kind === "remote";
}

function programOf(runnable: Runnable, settings: Settings, services: AgentServices): unknown {
  if (isAgent(runnable)) return agentProgram(runnable, settings, services);
  return runnable.kind === "graph"
    ? graphProgram(runnable as Graph, settings, services)
    : workflowProgram(runnable as Workflow, settings, services);
}

/** By the versioned name of the runs that each continues. Those with no version go to code with none, or else to the last. */
export function programsOf(
  named: ReadonlyMap<string, Runnable>,
  settings: Settings,
  services: AgentServices,
): Map<string, Program> {
  const programs = new Map<string, Program>();
  for (const runnable of named.values()) {
    if (isRemote(runnable)) continue;
    const { name, version } = runnable;
    const program = programOf(runnable, settings, services);
    const followUp = isAgent(runnable) && runnable.memory && followUpProgram(runnable, services.memory);
    const own = (followUp ? [program, followUp] : [program]) as Program[];
    const callees = [...runnable.callees(), ...own.map(({ name }) => ({ name, version }))];
    const calleeVersions = new Map(callees.map((callee) => [callee.name, callee.version ?? null]));
    for (const each of own) programs.set(keyOf({ name: each.name, version }), { ...each, version, calleeVersions });
    // A child knows the agents above it by name alone, so it is under the policies of all their versions.
    if (isAgent(runnable))
      services.inputPolicies.set(name, [
        ...new Set([...(services.inputPolicies.get(name) ?? []), ...(runnable.policies?.input ?? [])]),
      ]);
  }
  for (const program of [...programs.values()].toReversed())
    if (!programs.has(program.name)) programs.set(program.name, program);
  return programs;
}

/** What a caller needs to know to run an agent. */
export interface AgentInfo {
  readonly name: string;
  /** The version that takes new runs. */
  readonly version?: string;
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
  const { name, version, kind, description, inputSchema } = runnable;
  return {
    name,
    ...(version !== undefined && { version }),
    kind,
    description,
    inputSchema: inputSchema && toJsonSchema(inputSchema),
    ...(isAgent(runnable) && runnable.outputFormat && { structured: true }),
    listed: listed.some((given) => given.name === name),
    timeoutMs: isRemote(runnable) ? undefined : supervisor.programs.forNewRun(name).timeoutMs,
  };
}
