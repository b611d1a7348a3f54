import { buildPrompt } from "./build-prompt.ts";
import { applyEdits, type StepEdit } from "./custom.ts";
import { execute } from "./execute.ts";
import { fitContext } from "./fit-context.ts";
import { selectModel } from "./select-model.ts";
import { selectTools } from "./select-tools.ts";
import type { AgentStep } from "./state.ts";

/** The steps of every agent's run, plain or streamed, in order. */
const STEPS: readonly AgentStep[] = [selectModel, selectTools, buildPrompt, fitContext, execute];

export function pipelineFor(edits: readonly StepEdit[], what: string): readonly AgentStep[] {
  return applyEdits(STEPS, edits, what);
}
