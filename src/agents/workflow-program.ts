import { type Program, type Step, WAITING, WorkflowWalk } from "../../actors/index.ts";
import { toTroupeError } from "../../machines/error.ts";
import { NO_RETRIES } from "../../machines/handlers.ts";
import { codec } from "../base/codec.ts";
import type { Settings } from "../base/settings.ts";
import { resolveDependencies } from "../pipeline/hooks.ts";
import type { InitialState } from "../pipeline/state.ts";
import { checkAnswer } from "../tools/answers.ts";
import { checkInput, checkKind, checkValues } from "./can-continue.ts";
import { acceptanceOf, beginning } from "./program.ts";
import type { AgentServices } from "./steps.ts";
import { workflowContext } from "./workflows/context.ts";
import type { Workflow } from "./workflows/workflow.ts";

interface WorkflowState extends InitialState<Workflow> {
  readonly output?: unknown;
}

const execute: Step<WorkflowState> = {
  name: "execute",
  derived: true,
  async run(state, context) {
    const { agent, input } = state;
    const outcome = await WorkflowWalk.run(context, (walk, trial) =>
      agent.run(input, workflowContext(state, walk, trial)),
    );
    if (outcome === WAITING) return WAITING;
    if (outcome.type === "result") return { output: outcome.value };
    throw toTroupeError(outcome.error, "WORKFLOW_FAILED", `Workflow "${agent.name}" threw`);
  },
};

/** A workflow, in the terms in which the actors run it. */
export function workflowProgram(
  workflow: Workflow,
  settings: Settings,
  services: AgentServices,
): Program<WorkflowState> {
  const { name, timeoutMs, budget } = workflow;
  return {
    name,
    isWorkflow: true,
    steps: [resolveDependencies, execute],
    retry: NO_RETRIES,
    timeoutMs,
    budget,
    accept: (input) => acceptanceOf(workflow, input),
    begin: (run) => beginning(workflow, settings, services, run),
    check(run) {
      checkKind(run, "workflow");
      checkValues(run);
      checkInput(run, workflow);
    },
    checkAnswer: ({ question }, answer) => checkAnswer(question, codec.decode(answer), undefined),
  };
}
