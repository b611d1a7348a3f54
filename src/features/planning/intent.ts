import { z } from "zod";
import type { FeatureEvents, RecordKey, RunView } from "../../../actors/index.ts";
import { messageOf } from "../../../machines/error.ts";
import { type Edges, Topology } from "../../../machines/topology.ts";
import * as shapes from "../../base/shapes.ts";
import { describeIssues } from "../../base/validate.ts";
import { OutputFormat } from "../../pipeline/output-format.ts";
import { INTENT_RECORD } from "../../pipeline/state.ts";
import type { Roster } from "./roster.ts";

/** What a run has set out to do. With no tasks, the request is simple and needs no graph. */
export interface Intent {
  readonly goal: string;
  readonly tasks: readonly SubTask[];
}

export interface SubTask {
  readonly name: string;
  readonly instructions: string;
  /** The sub-agent that does it. Without one, the run's own agent does, with `tools` alone. */
  readonly agent?: string | undefined;
  readonly tools: readonly string[];
  /** From 1 to 10. Of the tasks that are ready, the heaviest starts first. */
  readonly weight: number;
  readonly dependencies: readonly {
    readonly task: string;
    readonly kind: "MUST_BEFORE" | "WAIT_ANY" | "CAN_PARALLEL";
  }[];
}

declare module "../../../actors/index.ts" {
  interface RunParts {
    /** For an agent that plans, once it has. */
    readonly intent?: Intent;
  }
  interface FeatureEvents {
    "run.planned": { readonly type: "run.planned"; readonly intent: Intent };
  }
}

/** The record that holds a run's plan, once one has been accepted. */
export const INTENT_KEY: RecordKey<Intent> = INTENT_RECORD;

export const planView: RunView = {
  part: { records: [INTENT_KEY], of: ({ records }) => ({ intent: structuredClone(records.get(INTENT_KEY)) }) },
  announces: {
    record: INTENT_KEY,
    eventOf: (intent: Intent): FeatureEvents["run.planned"] => ({
      type: "run.planned",
      intent: structuredClone(intent),
    }),
  },
};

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
