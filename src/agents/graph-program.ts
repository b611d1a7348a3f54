import { type GraphPlan, type Program, type RunState, runGraph, type Step } from "../../actors/index.ts";
import { TroupeError } from "../../machines/error.ts";
import { NO_RETRIES } from "../../machines/handlers.ts";
import { codec } from "../base/codec.ts";
import type { Settings } from "../base/settings.ts";
import { resolveDependencies } from "../pipeline/hooks.ts";
import { type InitialState, stepOptionsOf } from "../pipeline/state.ts";
import type { CallSetting } from "../tools/context.ts";
import { checkInput, checkKind, checkShape, checkValues } from "./can-continue.ts";
import { checkTaskAnswer } from "./graphs/approval.ts";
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
    isGraph: true,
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
    checkAnswer: checkTaskAnswer,
  };
}
