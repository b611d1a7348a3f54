import { reason, reflect, verify } from "../features/answers/steps.ts";
import { checkCache, storeCache } from "../features/cache/steps.ts";
import { buildPrompt } from "../features/context/build-prompt.ts";
import { fitContext } from "../features/context/fit-context.ts";
import { retrieveKnowledge } from "../features/knowledge/retrieval.ts";
import { joinBackground, loadMemory, startBackground } from "../features/memory/steps.ts";
import { parseIntent } from "../features/planning/parse-intent.ts";
import { executeWithPlan } from "../features/planning/run-plan.ts";
import { inputPolicy, outputPolicy } from "../features/safety/steps.ts";
import { loadHistory, openSession, save } from "../features/sessions/steps.ts";
import { applyEdits, type StepEdit } from "../pipeline/custom.ts";
import { postHooks, preHooks } from "../pipeline/hooks.ts";
import { parseOutput } from "../pipeline/parse-output.ts";
import { resolveDependencies } from "../pipeline/resolve-dependencies.ts";
import { selectModel } from "../pipeline/select-model.ts";
import { selectTools } from "../pipeline/select-tools.ts";
import type { AgentStep } from "../pipeline/state.ts";

/** The steps of every agent's run, plain or streamed, in order. */
const STEPS: readonly AgentStep[] = [
  openSession,
  resolveDependencies,
  preHooks,
  inputPolicy,
  selectModel,
  loadHistory,
  loadMemory,
  checkCache,
  parseIntent,
  selectTools,
  retrieveKnowledge,
  buildPrompt,
  fitContext,
  startBackground,
  reason,
  executeWithPlan,
  reflect,
  verify,
  parseOutput,
  postHooks,
  outputPolicy,
  storeCache,
  joinBackground,
  save,
];

export function pipelineFor(edits: readonly StepEdit[], what: string): readonly AgentStep[] {
  return applyEdits(STEPS, edits, what);
}
