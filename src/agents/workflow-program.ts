import { type Program, type RunState, type Step, type Trial, WAITING, WorkflowWalk } from "../../actors/index.ts";
import { toTroupeError } from "../../machines/error.ts";
import { NO_RETRIES } from "../../machines/handlers.ts";
import { codec } from "../base/codec.ts";
import type { Settings } from "../base/settings.ts";
import { resolveDependencies } from "../pipeline/hooks.ts";
import type { InitialState } from "../pipeline/state.ts";
import { checkAnswer } from "../tools/answers.ts";
import { checkInput, checkKind, checkValues, codeChanged } from "./can-continue.ts";
import { acceptanceOf, beginning } from "./program.ts";
import type { AgentServices } from "./steps.ts";
import { workflowContext } from "./workflows/context.ts";
import type { Workflow } from "./workflows/workflow.ts";

interface WorkflowState extends InitialState<Workflow> {
  readonly output?: unknown;
}

function bodyOf(state: WorkflowState): (walk: WorkflowWalk, trial: Trial) => unknown {
  return (walk, trial) => state.agent.run(state.input, workflowContext(state, walk, trial));
}

const execute: Step<WorkflowState> = {
  name: "execute",
  derived: true,
  async run(state, context) {
    // What a factory makes may not outlast a pause, and a function that was kept would hold on to it.
    const mayKeep = !Object.values(state.agent.dependencies ?? {}).some((given) => typeof given === "function");
    const outcome = await WorkflowWalk.run(context, bodyOf(state), mayKeep);
    if (outcome === WAITING) return WAITING;
    if (outcome.type === "result") return { output: outcome.value };
    throw toTroupeError(outcome.error, "WORKFLOW_FAILED", `Workflow "${state.agent.name}" threw`);
  },
};

function hasAsked(run: RunState, kind: "approval" | "signal"): boolean {
  // A fork that has yet to begin asks again.
  if (run.lastOwner === undefined || !run.hasWaits) return false;
  return [...run.waits.byName.values()].some(({ asked }) => asked?.question.kind === kind);
}

/** A workflow, in the terms in which the actors run it. */
export function workflowProgram(
  workflow: Workflow,
  settings: Settings,
  services: AgentServices,
): Program<WorkflowState> {
  const { name, timeoutMs, budget } = workflow;
  const rehearsalOf = async (run: RunState) => {
    const state = beginning(workflow, settings, services, run);
    // A dependency that cannot be made says nothing of the waits, and is for the real walk to report.
    const made = await resolveDependencies.run(state).catch(() => undefined);
    return made ? WorkflowWalk.rehearse(run, codec, bodyOf({ ...state, ...made })) : undefined;
  };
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
    // An approval is of what was shown, so code that would now show something else cannot continue the run.
    async rehearse(run) {
      const approval = hasAsked(run, "approval") ? (await rehearsalOf(run))?.changed[0] : undefined;
      if (approval === undefined) return;
      const advice = "any that vary, such as the time, must come from a step";
      throw codeChanged(run, `the approval "${approval}" was asked with other args (${advice})`);
    },
    async checkWakes(run) {
      const signal = hasAsked(run, "signal") ? (await rehearsalOf(run))?.lostSignals[0] : undefined;
      if (signal !== undefined)
        throw codeChanged(run, `it waits for the signal "${signal}", which the workflow no longer receives there`);
    },
    checkAnswer: ({ question }, answer) => checkAnswer(question, codec.decode(answer), undefined),
  };
}
