import { TroupeError } from "../../machines/error.ts";
import type { AnswerState } from "../features/answers/options.ts";
import { reason, reflect, verify } from "../features/answers/steps.ts";
import type { CacheState } from "../features/cache/options.ts";
import { checkCache, storeCache } from "../features/cache/steps.ts";
import { buildPrompt, type FittedState, fitContext, saveWithSummary } from "../features/context/steps.ts";
import type { KnowledgeState } from "../features/knowledge/options.ts";
import { retrieveKnowledge } from "../features/knowledge/retrieval.ts";
import type { MemoryState } from "../features/memory/service.ts";
import { joinBackground, loadMemory, startBackground } from "../features/memory/steps.ts";
import { INTENT_KEY } from "../features/planning/intent.ts";
import type { PlanState } from "../features/planning/options.ts";
import { parseIntent } from "../features/planning/parse-intent.ts";
import { runPlan } from "../features/planning/run-plan.ts";
import { inputPolicy, outputPolicy } from "../features/safety/steps.ts";
import { loadHistory, openSession } from "../features/sessions/steps.ts";
import { applyEdits, type InternalFields, type StepEdit } from "../pipeline/custom.ts";
import { execute } from "../pipeline/execute.ts";
import { postHooks, preHooks, resolveDependencies } from "../pipeline/hooks.ts";
import { parseOutput } from "../pipeline/parse-output.ts";
import { selectModel, selectTools } from "../pipeline/select.ts";
import type { AgentStep } from "../pipeline/state.ts";
import { resolveDependenciesAndTools } from "./run-tools.ts";

/** The state of an agent's run, with what every feature adds to it. */
export type AgentState = FittedState & AnswerState & CacheState & KnowledgeState & MemoryState & PlanState;
export type AgentServices = AgentState["services"];

/** It goes by the journal, not the options: a run that has a plan keeps to it even if planning has since been turned off. */
const executeWithPlan: AgentStep<AgentState> = {
  ...execute,
  run(state, context) {
    const intent = context.run.records.get(INTENT_KEY);
    return intent?.tasks.length ? runPlan(intent, state, context) : execute.run(state, context);
  },
};

/** The steps of every agent's run, plain or streamed, in order. */
const STEPS: readonly AgentStep<AgentState>[] = [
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
  saveWithSummary,
];

/** What users' own steps neither see nor change. */
const INTERNAL: InternalFields<AgentState> = {
  agent: true,
  settings: true,
  services: true,
  options: true,
  withholdsText: true,
  middleware: true,
  earlierTurns: true,
  permits: true,
  offer: true,
  answerKey: true,
  revised: true,
  steersRead: true,
  takesTurns: true,
  session: true,
  fit: true,
  isUnderPolicies: true,
  guard: true,
  cacheKey: true,
  unguarded: true,
};

export function pipelineFor(
  edits: readonly StepEdit[],
  what: string,
  choosesTools: boolean,
): readonly AgentStep<AgentState>[] {
  const steps = applyEdits(STEPS, edits, INTERNAL, what);
  if (!choosesTools) return steps;
  if (steps.includes(resolveDependencies))
    return steps.with(steps.indexOf(resolveDependencies), resolveDependenciesAndTools);
  const message = `${what}: \`tools\` is a function, which only the resolve_dependencies step calls. Keep that step.`;
  throw new TroupeError("INVALID_DEFINITION", message);
}

/** The steps of features that the agent does not use leave their SKIPPED receipts, and run none of their own code. */
export function skipUnused(
  steps: readonly AgentStep<AgentState>[],
  agent: Record<"dependencies" | "hooks" | "outputFormat" | "memory" | "cache" | "planner" | "answers", unknown> &
    Pick<AgentState["agent"], "knowledge">,
): AgentStep<AgentState>[] {
  const unused: AgentStep<AgentState>[] = [
    agent.dependencies ? [] : [resolveDependencies],
    agent.hooks ? [] : [preHooks, postHooks],
    agent.outputFormat ? [] : [parseOutput],
    agent.memory ? [] : [loadMemory, startBackground, joinBackground],
    agent.cache ? [] : [checkCache, storeCache],
    agent.planner ? [] : [parseIntent],
    agent.knowledge.length ? [] : [retrieveKnowledge],
    agent.answers ? [] : [reason, reflect, verify],
  ].flat();
  return steps.map((step) => (unused.includes(step) ? { ...step, applies: () => false } : step));
}
