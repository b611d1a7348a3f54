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

function hasAskedApproval(run: RunState): boolean {
  return run.hasWaits && [...run.waits.byName.values()].some(({ asked }) => asked?.question.kind === "approval");
}

/** An approval is of what was shown, so code that would now show something else cannot continue the run. */
async function rehearse(run: RunState, state: WorkflowState): Promise<void> {
  // A dependency that cannot be made says nothing of the approvals, and is for the real walk to report.
  const made = await resolveDependencies.run(state).catch(() => undefined);
  const [name] = made ? await WorkflowWalk.rehearse(run, codec, bodyOf({ ...state, ...made })) : [];
  if (name !== undefined)
    throw codeChanged(
      run,
      `the approval "${name}" was asked with other args (any that vary, such as the time, must come from a step)`,
    );
}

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
    async rehearse(run) {
      // A fork that has yet to begin asks again.
      if (run.lastOwner !== undefined && hasAskedApproval(run))
        await rehearse(run, beginning(workflow, settings, services, run));
    },
    checkAnswer: ({ question }, answer) => checkAnswer(question, codec.decode(answer), undefined),
  };
}
