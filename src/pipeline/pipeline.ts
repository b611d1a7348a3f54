import { reason, reflect, verify } from "../answers/steps.ts";
import { checkCache, storeCache } from "../cache/steps.ts";
import { retrieveKnowledge } from "../knowledge/retrieve-knowledge.ts";
import { joinBackground, loadMemory, startBackground } from "../memory/long-term/steps.ts";
import { parseIntent } from "../planning/parse-intent.ts";
import { executeWithPlan } from "../planning/run-plan.ts";
import { inputPolicy, outputPolicy } from "../safety/steps.ts";
import { loadHistory, openSession, save } from "../sessions/steps.ts";
import { buildPrompt } from "./build-prompt.ts";
import { applyEdits, type StepEdit } from "./custom.ts";
import { fitContext } from "./fit-context.ts";
import { postHooks, preHooks } from "./hooks.ts";
import { parseOutput } from "./parse-output.ts";
import { resolveDependencies } from "./resolve-dependencies.ts";
import { selectModel } from "./select-model.ts";
import { selectTools } from "./select-tools.ts";
import type { AgentStep } from "./state.ts";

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
