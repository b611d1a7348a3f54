import { z } from "zod";
import type { Intent, SubTask } from "../../../actors/index.ts";
import { messageOf } from "../../../machines/error.ts";
import { type Edges, Topology } from "../../../machines/topology.ts";
import * as shapes from "../../base/shapes.ts";
import { describeIssues } from "../../base/validate.ts";
import { OutputFormat } from "../../pipeline/output-format.ts";
import type { Roster } from "./roster.ts";

let format: OutputFormat<Intent> | undefined;

/** Made on first use, so that agents that do not plan start no slower. */
export function intentFormat(): OutputFormat<Intent> {
  if (format) return format;
  const dependency = z.object({ task: z.string(), kind: z.enum(["MUST_BEFORE", "WAIT_ANY", "CAN_PARALLEL"]) });
  const text = z.string().regex(/\S/, "must not be empty");
  // Strict, because a misspelt `dependencies` that was dropped would let a task start too soon.
  const task = z.strictObject({
    name: shapes.name,
    instructions: text,
    agent: z.string().optional(),
    tools: z.array(z.string()).default([]),
    weight: z.int().min(1).max(10).default(5),
    dependencies: z.array(dependency).default([]),
  });
  format = new OutputFormat<Intent>(z.object({ goal: text, tasks: z.array(task) }), "The planner");
  return format;
}

/**
 * To the graph every sub-task is optional, so one that fails does not cut the others off half-way: the agent is told,
 * as it is when a sub-agent fails. CAN_PARALLEL is the absence of an edge.
 */
export function edgesOf({ name, dependencies }: SubTask): Edges {
  const named = (wanted: string): string[] => dependencies.flatMap(({ task, kind }) => (kind === wanted ? task : []));
  return { name, after: named("MUST_BEFORE"), afterAny: named("WAIT_ANY"), optional: true };
}

/** Why a plan cannot be run, in words for the model that made it. */
export function faultInPlan({ tasks }: Intent, roster: Roster, maxTasks: number): string | undefined {
  if (tasks.length > maxTasks) return `it has ${tasks.length} tasks, and may have ${maxTasks} at most`;
  const names = new Set(tasks.map(({ name }) => name));
  const faults = tasks.flatMap((task) =>
    faultsInTask(task, names, roster).map((fault) => `task "${task.name}" ${fault}`),
  );
  if (faults.length > 0) return describeIssues(faults.map((message) => ({ message })));
  try {
    new Topology(tasks.map(edgesOf), "the order is impossible");
    return undefined;
  } catch (error) {
    return messageOf(error).replace(/\.$/, "");
  }
}

function faultsInTask({ agent, tools, dependencies }: SubTask, names: ReadonlySet<string>, roster: Roster): string[] {
  const faults = [
    agent !== undefined && tools.length > 0 ? "has both an agent and tools, and may have only one of the two" : [],
    agent === undefined ? [] : (roster.faultIn("agent", agent) ?? []),
    tools.flatMap((tool) => roster.faultIn("tool", tool) ?? []),
  ].flat();
  const seen = new Set<string>();
  for (const { task } of dependencies) {
    if (!names.has(task)) faults.push(`depends on "${task}", and there is no such task`);
    else if (seen.has(task)) faults.push(`depends twice on "${task}"`);
    seen.add(task);
  }
  return faults;
}
