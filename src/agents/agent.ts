import { z } from "zod";
import type { Budget } from "../../actors/index.ts";
import { messageOf, TroupeError } from "../../machines/error.ts";
import { NO_RETRIES } from "../../machines/handlers.ts";
import { type Callees, listOf, type Runnable } from "../base/runnable.ts";
import * as shapes from "../base/shapes.ts";
import { validate } from "../base/validate.ts";
import { type AnswerOptions, answerSchemas, answersFor } from "../features/answers/options.ts";
import { type CacheOptions, cachePolicyFor, cacheSchema } from "../features/cache/options.ts";
import { withGuardedHits } from "../features/cache/steps.ts";
import { type KnowledgeOption, knowledgeFor, knowledgeSchema } from "../features/knowledge/options.ts";
import { versionsOf } from "../features/knowledge/passages.ts";
import { knowledgeTool, retrieveKnowledge } from "../features/knowledge/retrieval.ts";
import { type MemoryOptions, memoryFor, memorySchema } from "../features/memory/options.ts";
import { memoryTools } from "../features/memory/tools.ts";
import { type PlanOptions, plannerFor, planSchema } from "../features/planning/options.ts";
import { type PolicyLists, policiesFor, policiesSchema } from "../features/safety/policy.ts";
import { Screen } from "../features/safety/screen.ts";
import { checkPolicySteps } from "../features/safety/steps.ts";
import {
  type Fallback,
  fallbackSchema,
  type ModelChoice,
  modelSchema,
  resolveFallback,
  resolveModel,
  resolveOptionalModel,
} from "../models/providers/resolve.ts";
import { type StepEdit, stepEditSchema } from "../pipeline/custom.ts";
import { OutputFormat } from "../pipeline/output-format.ts";
import type {
  Dependencies,
  Hooks,
  Instructions,
  ModelChooser,
  Resolved,
  RunInfo,
  RunTools,
} from "../pipeline/state.ts";
import { type AiSdkTools, isAiSdkTools } from "../tools/ai-sdk.ts";
import { handoffTool, subAgentTool } from "../tools/delegate.ts";
import type { Tool } from "../tools/tool.ts";
import { freeName, Toolbox, type ToolSource } from "../tools/toolbox.ts";
import { cacheable } from "./cacheable.ts";
import { reusing } from "./run-tools.ts";
import { type AgentState, pipelineFor, skipUnused } from "./steps.ts";

export type ToolList = readonly (Tool | ToolSource | AiSdkTools)[];

export interface AgentOptions<Input = unknown, Output = string, Deps = Resolved> extends AnswerOptions {
  /** Stored runs refer to the agent by this name. */
  readonly name: string;
  /** A run keeps its version, and only code of that version continues it. */
  readonly version?: string;
  readonly description?: string;
  /** A `Model`, an AI SDK model, or a `"provider/name"` string. A function is called each time a run starts or resumes. */
  readonly model: ModelChoice | ModelChooser<NoInfer<Deps>>;
  /** Models to try in turn when a request fails for good. */
  readonly fallback?: Fallback;
  /** For each run. A run's own `budget` replaces the limits that it names. */
  readonly budget?: Budget;
  /** A function is called again each time the run resumes. */
  readonly instructions?: Instructions<NoInfer<Deps>>;
  /** Tools, MCP servers, and objects of AI SDK tools by name. A function is called when a run starts, is answered or resumes. */
  readonly tools?: ToolList | ((run: RunInfo<NoInfer<Deps>>) => ToolList | Promise<ToolList>);
  /** Agents and graphs that the model may call as tools. Each call is a child run. */
  readonly agents?: Callees;
  /** Agents to which the model may hand the conversation over. Their answer is then the run's. */
  readonly handoffs?: Callees;
  /** Has a model split each request into sub-tasks first, which run as a graph of child runs. */
  readonly plan?: boolean | PlanOptions;
  /** Knowledge bases and retrievers. Each run is given the passages that bear on its input. */
  readonly knowledge?: KnowledgeOption;
  /** Remembers what users say, from one conversation to the next. */
  readonly memory?: boolean | MemoryOptions;
  /** Reuses whole answers for the same user and request. */
  readonly cache?: boolean | CacheOptions<RunInfo<NoInfer<Deps>>>;
  /** A run whose input does not match is REJECTED. */
  readonly inputSchema?: z.ZodType<unknown, Input>;
  /** Makes `output` a value of this schema. An answer that cannot be repaired fails the run with INVALID_OUTPUT. */
  readonly outputSchema?: z.ZodType<Output>;
  /** Turns the answer into a value of `outputSchema`, so that the agent's own model can write prose. */
  readonly parserModel?: ModelChoice;
  /** How often an answer that does not match `outputSchema` is sent back. 2 by default. */
  readonly maxRepairs?: number;
  /** For tools, hooks and instructions. A function is a factory, called each time a run starts or resumes. */
  readonly dependencies?: Dependencies<Deps>;
  readonly hooks?: Hooks<NoInfer<Input>, NoInfer<Output>, NoInfer<Deps>>;
  /** Rules for what may go into the model, out to the caller, and to and from tools. */
  readonly policies?: PolicyLists;
  /** How often a run that fails is walked again from the top, keeping its finished calls. 0 by default. */
  readonly retries?: number;
  /** The wait before each such retry. 1,000 by default. */
  readonly retryDelayMs?: number;
  /** Doubles that wait each time. */
  readonly exponentialBackoff?: boolean;
  /** For runs that do not set `timeoutMs`. */
  readonly timeoutMs?: number;
  /** After this many calls the model must answer without tools. */
  readonly maxToolCalls?: number;
  /** The most tokens that one request to the model may hold. By default, two thirds of the model's window. */
  readonly contextBudget?: number;
  /** Summarises a session's older turns. By default, the agent's own model does. */
  readonly summaryModel?: ModelChoice;
  /** Shows the model only so many of a session's latest turns, and writes no summaries. */
  readonly maxHistoryTurns?: number;
  /** Changes to the pipeline, applied in order. */
  readonly steps?: readonly StepEdit[];
}

export interface Agent<Input = unknown, Output = unknown, Deps = Resolved> extends Runnable<Input, Output> {
  readonly kind: "agent";
  /** A copy with these options changed. Each replaces the whole of the old one, and `undefined` removes it. */
  with<NewInput = Input, NewOutput = Output, NewDeps = Deps>(
    changes: Partial<AgentOptions<NewInput, NewOutput, NewDeps>>,
  ): Agent<NoInfer<NewInput>, NoInfer<NewOutput>, NoInfer<NewDeps>>;
}

/** An agent as the runtime sees it. */
export type ResolvedAgent = Agent & AgentState["agent"];

const callees = z.union([z.array(shapes.runnable), shapes.fn], "must list agents or graphs").optional();

const toolOrSource = z.custom<Tool | ToolSource>(
  (value) => ["tool", "tool-source"].includes((value as Tool | undefined)?.kind ?? "") || isAiSdkTools(value),
  "must be made by tool(), or by mcp() and awaited, or be an object of AI SDK tools by name. List an agent or a graph under `agents`",
);

const toolListSchema = z.array(toolOrSource);

const optionsSchema = shapes.definition.extend({
  model: z.union([modelSchema, shapes.fn], 'must be a Model or a "provider/name" string, or a function that gives one'),
  fallback: fallbackSchema.optional(),
  instructions: z.string().or(shapes.fn).optional(),
  tools: toolListSchema.optional(),
  agents: callees,
  handoffs: callees,
  plan: planSchema,
  ...answerSchemas,
  knowledge: knowledgeSchema.optional(),
  memory: memorySchema,
  cache: cacheSchema,
  outputSchema: shapes.zodSchema.optional(),
  parserModel: modelSchema.optional(),
  maxRepairs: z.int().nonnegative().optional(),
  hooks: z.partialRecord(z.enum(["pre", "post", "beforeTool", "afterTool"]), z.array(shapes.fn).optional()).optional(),
  policies: policiesSchema.optional(),
  retries: z.int().nonnegative().optional(),
  retryDelayMs: shapes.durationMs.or(z.literal(0)).optional(),
  exponentialBackoff: z.boolean().optional(),
  maxToolCalls: z.int().nonnegative().optional(),
  contextBudget: shapes.count.optional(),
  summaryModel: modelSchema.optional(),
  maxHistoryTurns: z.int().nonnegative().optional(),
  steps: z.array(stepEditSchema).optional(),
});

function runToolsOf(choose: RunTools["choose"], make: (tools: ToolList) => Toolbox, what: string): RunTools {
  const toolboxOf = reusing(make);
  async function toolboxFor(run: RunInfo): Promise<Toolbox> {
    let tools: unknown;
    try {
      tools = await choose(run);
    } catch (cause) {
      throw new TroupeError("DEPENDENCY_FAILED", `${what}: its \`tools\` function threw: ${messageOf(cause)}`, {
        cause,
      });
    }
    return toolboxOf(
      validate(toolListSchema, tools, "INVALID_DEFINITION", `${what}: what its \`tools\` function gave`),
    );
  }
  return { choose, toolboxFor };
}

/** Defines an agent. A mistake in the definition throws INVALID_DEFINITION. */
export function agent<Input = unknown, Output = string, Deps = Resolved>(
  options: AgentOptions<Input, Output, Deps>,
): Agent<Input, Output, NoInfer<Deps>>;
export function agent(options: AgentOptions<unknown, unknown>): ResolvedAgent {
  const what = `Agent "${options?.name}"`;
  const choose = typeof options?.tools === "function" ? options.tools : undefined;
  validate(optionsSchema, choose ? { ...options, tools: [] } : options, "INVALID_DEFINITION", what);
  if (!options.outputSchema && (options.parserModel ?? options.maxRepairs) !== undefined) {
    throw new TroupeError("INVALID_DEFINITION", `${what}: parserModel and maxRepairs need an outputSchema.`);
  }
  if (options.summaryModel !== undefined && options.maxHistoryTurns !== undefined) {
    throw new TroupeError(
      "INVALID_DEFINITION",
      `${what}: maxHistoryTurns writes no summaries. Remove it or summaryModel.`,
    );
  }
  const {
    tools = [],
    agents,
    handoffs,
    plan,
    steps = [],
    retries = 0,
    retryDelayMs = NO_RETRIES.delayMs,
    exponentialBackoff = false,
    ...rest
  } = options;
  const memory = memoryFor(options, what);
  const policies = policiesFor(options.policies, what);
  const pipeline = pipelineFor(steps, what, choose !== undefined);
  checkPolicySteps(pipeline, policies, what);
  const knowledge = knowledgeFor(options.knowledge);
  // A step that has taken retrieval's place may be there to limit what is shown.
  const searches = knowledge.length > 0 && pipeline.includes(retrieveKnowledge);
  const screen = policies && new Screen(policies, what);
  const makeToolbox = (own: ToolList = typeof tools === "function" ? [] : tools): Toolbox => {
    const listed = [
      ...own,
      ...(memory ? memoryTools(memory) : []),
      ...listOf(agents).map(subAgentTool),
      ...listOf(handoffs).map(handoffTool),
    ];
    if (searches) listed.push(knowledgeTool(knowledge, freeName("search_knowledge", listed)));
    return new Toolbox(listed, what, screen);
  };
  // Callees that are given by a function may not be defined yet.
  let toolbox = typeof agents === "function" || typeof handoffs === "function" ? undefined : makeToolbox();
  const features = {
    dependencies: options.dependencies,
    hooks: options.hooks,
    outputFormat: options.outputSchema && new OutputFormat(options.outputSchema, what),
    planner: plannerFor(plan),
    answers: answersFor(options),
    knowledge,
    passageVersions: knowledge.length > 0 ? versionsOf.bind(undefined, [{ knowledge }]) : undefined,
    memory,
    policies,
    cache: cachePolicyFor(options.cache, cacheable),
  };
  const used = skipUnused(pipeline, features);
  return Object.freeze({
    ...rest,
    kind: "agent",
    with: (changes: object) => agent({ ...options, ...changes }) as never,
    model: typeof options.model === "function" ? options.model : resolveModel(options.model),
    fallback: options.fallback && resolveFallback(options.fallback),
    parserModel: resolveOptionalModel(options.parserModel),
    summaryModel: resolveOptionalModel(options.summaryModel),
    ...features,
    get toolbox() {
      toolbox ??= makeToolbox();
      return toolbox;
    },
    runTools: choose && runToolsOf(choose, makeToolbox, what),
    callees: () => [...listOf(agents), ...listOf(handoffs)],
    retry: { retries, delayMs: retryDelayMs, exponential: exponentialBackoff },
    steps: options.cache ? withGuardedHits(used) : used,
  });
}
