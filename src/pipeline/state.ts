import type { z } from "zod";
import type { Budget, Encoded, SessionLog, Step } from "../../actors/index.ts";
import type { RetryPolicy } from "../../machines/handlers.ts";
import type { Settings } from "../base/settings.ts";
import type { AnswerConfig } from "../features/answers/options.ts";
import type { CacheKey, CachePolicy } from "../features/cache/options.ts";
import type { Fit } from "../features/context/fit.ts";
import type { Past } from "../features/context/history.ts";
import type { Layers } from "../features/context/layers.ts";
import type { BaseOptions, Retriever } from "../features/knowledge/options.ts";
import type { MemoryConfig } from "../features/memory/options.ts";
import type { Planner } from "../features/planning/options.ts";
import type { Guard } from "../features/safety/guard.ts";
import type { Policies } from "../features/safety/policy.ts";
import type { FallbackChains } from "../models/fallback.ts";
import type { Message, Model, ToolSpec } from "../models/model.ts";
import type { ModelChoice } from "../models/resolve.ts";
import type { StepOptions } from "../runtime/creation.ts";
import type { Offer } from "../tools/offer.ts";
import type { ToolServices } from "../tools/services.ts";
import type { Tool, ToolContext, ToolHooks } from "../tools/tool.ts";
import type { Toolbox } from "../tools/toolbox.ts";
import type { OutputFormat } from "./output-format.ts";

/** An agent's dependencies with their factories called, where their types are not known. */
export type Resolved = Readonly<Record<string, unknown>>;

/** What a run was started with. */
export interface RunInfo<Deps = Resolved> {
  readonly runId: string;
  readonly input: unknown;
  readonly userId: string | undefined;
  readonly sessionId: string | undefined;
  readonly scopes: readonly string[];
  readonly metadata: Readonly<Record<string, unknown>>;
  readonly dependencies: Deps;
}

/** Returns another value, or nothing to keep this one. Throwing fails the run with HOOK_FAILED. */
export type Hook<Value, Deps = Resolved> = { check(value: Value, run: RunInfo<Deps>): unknown }["check"];

/** A tool hook whose context has the agent's own dependencies. */
type ToolHook<Name extends keyof ToolHooks, Deps> = (
  call: Parameters<NonNullable<ToolHooks[Name]>[number]>[0],
  context: ToolContext & { readonly dependencies: Deps },
) => unknown;

type TypedToolHooks<Deps> = { readonly [Name in keyof ToolHooks]: readonly ToolHook<Name, Deps>[] };

export interface Hooks<Input = unknown, Output = unknown, Deps = Resolved> extends TypedToolHooks<Deps> {
  /** See the input before any model does. */
  readonly pre?: readonly Hook<Input, Deps>[];
  /** See the answer before any caller does. */
  readonly post?: readonly Hook<Output, Deps>[];
}

/** A function is a factory, called each time a run starts or resumes. */
export type Dependencies<Deps = Resolved> = {
  readonly [Name in keyof Deps]: ((run: RunInfo) => Deps[Name] | Promise<Deps[Name]>) | Given<Deps[Name]>;
};

/** `unknown` would swallow the factory beside it, whose parameter would then have no type. */
type Given<Value> = unknown extends Value ? NonNullable<unknown> | null : Value;

export type Instructions<Deps = Resolved> = string | ((run: RunInfo<Deps>) => string | Promise<string>);

export type ModelChooser<Deps = Resolved> = (run: RunInfo<Deps>) => ModelChoice | Promise<ModelChoice>;

/** An agent as the pipeline sees it: checked, with its parts resolved. */
export interface AgentDefinition {
  readonly name: string;
  readonly description?: string;
  readonly model: Model | ModelChooser;
  readonly fallback?: FallbackChains | undefined;
  readonly budget?: Budget;
  readonly instructions?: Instructions;
  readonly toolbox: Toolbox;
  readonly inputSchema?: z.ZodType;
  readonly outputFormat?: OutputFormat | undefined;
  readonly parserModel?: Model | undefined;
  readonly maxRepairs?: number;
  readonly planner?: Planner | undefined;
  readonly answers?: AnswerConfig | undefined;
  readonly knowledge: readonly (BaseOptions | Retriever)[];
  readonly memory?: MemoryConfig | undefined;
  readonly cache?: CachePolicy | undefined;
  readonly dependencies?: Dependencies;
  readonly hooks?: Hooks;
  readonly policies?: Policies | undefined;
  readonly retry: RetryPolicy;
  readonly timeoutMs?: number;
  readonly maxToolCalls?: number;
  readonly contextBudget?: number;
  readonly summaryModel?: Model | undefined;
  readonly maxHistoryTurns?: number;
  readonly steps: readonly AgentStep[];
}

/** What the steps of an agent's or a graph's run start from. */
export interface Beginning<Definition> extends RunInfo {
  readonly agent: Definition;
  readonly settings: Settings;
  readonly toolServices: ToolServices;
  readonly options: StepOptions;
  /** A guard has yet to pass the run's answer, or an ancestor's, so no text may be shown as it is written. */
  readonly quiet: boolean;
}

/** What the steps of one run build up. A step never changes it, but returns what it adds. */
export interface PipelineState extends Beginning<AgentDefinition>, Layers, Past {
  /** The run is a turn of a session. A child of one is not. */
  readonly takesTurns: boolean;
  readonly isUnderPolicies: boolean;
  /** The run's policies and vault, from `input_policy` on, if it is under any. */
  readonly guard: Guard | undefined;
  /** The session's log, once it is open. */
  readonly session: SessionLog | undefined;
  readonly model: Model | undefined;
  /** What the run is meant to do, in words, if a step has worked that out. Tools are picked for it too. */
  readonly intent: string | undefined;
  /** The tools that the model is offered at first. */
  readonly tools: readonly ToolSpec[];
  /** Which tools may be called, where a plan narrows them. Unlike `tools`, it is enforced. */
  readonly permits: ((tool: Tool) => boolean) | undefined;
  /** Keeps `tools` up to date from turn to turn. */
  readonly offer: Offer | undefined;
  /** The prompt, and after `execute` the whole conversation. */
  readonly messages: readonly Message[];
  /** Makes a conversation fit the model, before each call. */
  readonly fit: Fit | undefined;
  readonly output: unknown;
  /** The record of the reply that gave `output`, if a model did. */
  readonly answerKey: string | undefined;
  /** That reply's text as `reflect` and `verify` left it, if they changed it. */
  readonly revised?: string;
  readonly steersRead: number | undefined;
  /** Under which the answer may be cached. */
  readonly cacheKey?: CacheKey | undefined;
  readonly isCacheHit?: boolean;
  /** For the cache: the answer as it was before its guards. */
  readonly unguarded?: Encoded;
}

export type AgentStep = Step<PipelineState>;

/** What users' functions are shown of a run. */
export function infoOf({ runId, input, userId, sessionId, scopes, metadata, dependencies }: RunInfo): RunInfo {
  return { runId, input, userId, sessionId, scopes, metadata, dependencies };
}
