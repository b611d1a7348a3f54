import {
  type GraphPlan,
  type Program,
  type RunState,
  runGraph,
  type Step,
  shapeOf,
  type TaskShape,
} from "../../actors/index.ts";
import { TroupeError } from "../../machines/error.ts";
import { NO_RETRIES } from "../../machines/handlers.ts";
import { codec } from "../base/codec.ts";
import type { Settings } from "../base/settings.ts";
import { resolveDependencies } from "../pipeline/hooks.ts";
import { type InitialState, stepOptionsOf } from "../pipeline/state.ts";
import { checkAnswer } from "../tools/answers.ts";
import type { CallSetting } from "../tools/context.ts";
import { checkInput, checkKind, checkValues } from "./can-continue.ts";
import type { Graph } from "./graphs/graph.ts";
import { narrowed } from "./graphs/rerun.ts";
import { acceptanceOf, beginning } from "./program.ts";
import type { AgentServices } from "./steps.ts";

interface GraphState extends InitialState<Graph> {
  readonly plan: GraphPlan<CallSetting>;
  readonly output?: unknown;
}

const execute: Step<GraphState> = {
  name: "execute",
  derived: true,
  run: (state, context) => runGraph(context, state.plan, state),
};

const merge: Step<GraphState> = {
  name: "merge",
  derived: true,
  async run({ agent, options: { only }, plan }, { run }) {
    if (only) return { output: run.tasks.resultOf(only.id, codec) };
    const results = run.tasks.resultsOf(plan.topology.tasks.keys(), codec);
    return { output: agent.merge ? await agent.merge(results) : results };
  },
};

/** A graph, in the terms in which the actors run it. */
export function graphProgram(graph: Graph, settings: Settings, services: AgentServices): Program<GraphState> {
  const { name, plan, timeoutMs, budget } = graph;
  if (plan.topology.tasks.size > settings.maxTasks) {
    throw new TroupeError(
      "INVALID_DEFINITION",
      `Graph "${name}" has ${plan.topology.tasks.size} tasks, over the maxTasks of ${settings.maxTasks}.`,
    );
  }
  const planFor = (run: RunState): GraphPlan<CallSetting> => {
    const { only } = stepOptionsOf(run.created);
    return only ? narrowed(plan, only) : plan;
  };
  return {
    name,
    steps: [resolveDependencies, execute, merge],
    retry: NO_RETRIES,
    timeoutMs,
    budget,
    accept: (input) => acceptanceOf(graph, input),
    begin: (run) => ({ ...beginning(graph, settings, services, run), plan: planFor(run) }),
    check(run) {
      checkKind(run, "graph");
      checkShape(run, planFor(run));
      checkValues(run);
      checkInput(run, graph);
    },
    checkAnswer: ({ question }, answer) => checkAnswer(question, codec.decode(answer), undefined),
  };
}

/** Stored results mean what they did only in the graph that made them. */
function checkShape(run: RunState, { topology }: GraphPlan<CallSetting>): void {
  const stored = shapeOf(run);
  if (!stored) return;
  const describe = ([, kind, after, afterAny]: TaskShape): string =>
    JSON.stringify([kind, after.toSorted(), afterAny.toSorted()]);
  const before = new Map(stored.map((task) => [task[0], describe(task)]));
  const changes: string[] = [];
  for (const { name, kind, after, afterAny } of topology.tasks.values()) {
    if (!before.has(name)) changes.push(`"${name}" is new`);
    else if (before.get(name) !== describe([name, kind, after, afterAny]))
      changes.push(`"${name}" runs or waits for something else`);
  }
  for (const name of before.keys()) if (!topology.tasks.has(name)) changes.push(`"${name}" is gone`);
  if (changes.length === 0) return;
  throw new TroupeError(
    "GRAPH_CHANGED",
    `Graph "${run.created.agent}" has changed since run "${run.id}" began: ${changes.slice(0, 10).join(", ")}. Resume it with the old graph, or cancel it.`,
  );
}
