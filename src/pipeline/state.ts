import type { z } from "zod";
import {
  type Budget,
  type Created,
  type OnlyTask,
  type RunContext,
  type RunState,
  type Step,
  type StepResult,
  shapeOf,
} from "../../actors/index.ts";
import type { RetryPolicy } from "../../machines/handlers.ts";
import { codec } from "../base/codec.ts";
import type { Settings } from "../base/settings.ts";
import { type AskModel, askModel, type TextSink } from "../models/ask.ts";
import type { Attachment } from "../models/attachment.ts";
import type { FallbackChains, Message, Model, Reply, ToolSpec } from "../models/model.ts";
import type { ModelChoice } from "../models/providers/resolve.ts";
import type { Services, ToolOffer } from "../tools/catalog.ts";
import type { ToolMiddleware } from "../tools/context.ts";
import type { Tool, ToolContext, ToolHooks } from "../tools/tool.ts";
import type { Toolbox } from "../tools/toolbox.ts";
import type { OutputFormat } from "./output-format.ts";

/** An agent's dependencies with their factories called, where their types are not known. */
export type Resolved = Readonly<Record<string, unknown>>;

/** What a run was started with. */
export interface RunInfo<Deps = Resolved> {
  readonly runId: string;
  readonly input: unknown;
  readonly tenantId: string | undefined;
  readonly userId: string | undefined;
  readonly sessionId: string | undefined;
  readonly scopes: readonly string[];
  readonly metadata: Readonly<Record<string, unknown>>;
  readonly dependencies: Deps;
}

/** Returns another value, or nothing to keep this one. Throwing fails the run with HOOK_FAILED. */
export type Hook<Value, Deps = Resolved> = { check(value: Value, run: RunInfo<Deps>): unknown }["check"];

/** A tool hook whose context has the agent's own dependencies. */
export type ToolHook<Name extends keyof ToolHooks, Deps> = (
  call: Parameters<NonNullable<ToolHooks[Name]>[number]>[0],
  context: ToolContext & { readonly dependencies: Deps },
) => unknown;

export type TypedToolHooks<Deps> = { readonly [Name in keyof ToolHooks]: readonly ToolHook<Name, Deps>[] };

export interface Hooks<Input = unknown, Output = unknown, Deps = Resolved> extends TypedToolHooks<Deps> {
  /** See the input before any model does. */
  readonly pre?: readonly Hook<Input, Deps>[];
  /** See the answer before any caller does. */
  readonly post?: readonly Hook<Output, Deps>[];
}

/** A function is a factory, called each time a run starts or resumes. */
export type Dependencies<Deps = Resolved> = {
  readonly [Name in keyof Deps]: ((run: RunInfo) => Deps[Name] | Promise<Deps[Name]>) | GivenDependency<Deps[Name]>;
};

/** `unknown` would swallow the factory beside it, whose parameter would then have no type. */
export type GivenDependency<Value> = unknown extends Value ? NonNullable<unknown> | null : Value;

export type Instructions<Deps = Resolved> = string | ((run: RunInfo<Deps>) => string | Promise<string>);

export type ModelChooser<Deps = Resolved> = (run: RunInfo<Deps>) => ModelChoice | Promise<ModelChoice>;

export interface RunTools {
  /** The function that the agent has as its `tools`. */
  readonly choose: (run: RunInfo) => unknown;
  toolboxFor(run: RunInfo): Promise<Toolbox>;
}

/** An agent as the pipeline sees it: checked, with its parts resolved. Each feature declares its own options. */
export interface AgentDefinition {
  readonly name: string;
  readonly version?: string | undefined;
  readonly description?: string;
  readonly model: Model | ModelChooser;
  readonly fallback?: FallbackChains | undefined;
  readonly budget?: Budget;
  readonly instructions?: Instructions;
  readonly toolbox: Toolbox;
  /** Where the tools depend on the run. A step then puts the run's own in place of `toolbox`. */
  readonly runTools?: RunTools | undefined;
  readonly inputSchema?: z.ZodType;
  readonly outputFormat?: OutputFormat | undefined;
  readonly parserModel?: Model | undefined;
  readonly maxRepairs?: number;
  readonly dependencies?: Dependencies;
  readonly hooks?: Hooks;
  readonly retry: RetryPolicy;
  readonly timeoutMs?: number;
  readonly maxToolCalls?: number;
  readonly steps: readonly AgentStep[];
}

/** What a run keeps of its options for the steps alone: the actors never read it. */
export interface StepOptions {
  readonly attachments?: readonly Attachment[] | undefined;
  readonly answerOnly?: boolean | undefined;
  /** An ancestor's answer is guarded, so this run shows no text. Elsewhere this is `withholdsText`; stores and remote callers have this name. */
  readonly quiet?: boolean;
  /** A conversation that has been handed over, to stand in place of the input. */
  readonly conversation?: readonly Message[];
  /** What an ancestor's middleware hands down. */
  readonly heritage?: unknown;
  /** The conversation is the caller's `history`, so the input follows it. */
  readonly inputFollows?: boolean;
  readonly only?: OnlyTask;
  /** The run is a part of its own agent's plan, and may call only these tools. */
  readonly subTask?: { readonly tools: readonly string[] };
}

const NO_OPTIONS: StepOptions = Object.freeze({});

export function stepOptionsOf({ options }: Created): StepOptions {
  return (codec.decode(options) ?? NO_OPTIONS) as StepOptions;
}

/** The key under which a step records the `intent` of an agent's run, with any tasks that it is split into. */
export const INTENT_RECORD = "intent";

/** Goes by the journal alone, in which an agent's run may have tasks too. */
export function isGraphRun(run: RunState): boolean {
  return shapeOf(run) !== undefined && !run.records.has(INTENT_RECORD);
}

/** What the steps of an agent's or a graph's run start from. */
export interface InitialState<Definition> extends RunInfo {
  readonly agent: Definition;
  readonly settings: Settings;
  readonly services: Services;
  readonly options: StepOptions;
  /** A guard has yet to pass the run's answer, or an ancestor's, so no text may be shown as it is written. */
  readonly withholdsText: boolean;
  readonly middleware: Middleware;
}

/**
 * What the steps of one run build up. A step never changes it, but returns what it adds. A feature extends this with
 * its own fields, and names the `Options` that it needs of the agent and the `Needs` that it has of the runtime.
 */
export interface PipelineState<Options = unknown, Needs = unknown> extends InitialState<AgentDefinition & Options> {
  readonly services: Services & Needs;
  /** The turns of the conversation before this run, oldest first. A summary counts as one. */
  readonly earlierTurns: readonly (readonly Message[])[];
  readonly model: Model | undefined;
  /** What the run is meant to do, in words, if a step has worked that out. Tools are picked for it too. */
  readonly intent: string | undefined;
  /** The tools that the model is offered at first. */
  readonly tools: readonly ToolSpec[];
  /** Which tools may be called, where a plan narrows them. Unlike `tools`, it is enforced. */
  readonly permits: ((tool: Tool) => boolean) | undefined;
  /** Keeps `tools` up to date from turn to turn. */
  readonly offer: ToolOffer | undefined;
  /** The prompt, and after `execute` the whole conversation. */
  readonly messages: readonly Message[];
  readonly output: unknown;
  /** The record of the reply that gave `output`, if a model did. */
  readonly answerKey: string | undefined;
  /** That reply's text as a later step has had it written again, if one has. */
  readonly revised?: string;
  readonly steersRead: number | undefined;
}

/** A step that reads a `State`, and so fits into any pipeline whose state has at least that. */
export interface AgentStep<State = PipelineState> extends Omit<Step<State>, "run"> {
  run(state: State, context: RunContext): AgentStepResult<State> | Promise<AgentStepResult<State>>;
}

export type AgentStepResult<State> = StepResult<Omit<State, "agent" | "services">>;

/**
 * How features wrap a run's model requests and tool calls: a step adds its hooks to `state.middleware`. Where a hook
 * is absent, the value passes as it is.
 */
export interface Middleware extends ToolMiddleware {
  /** The prompt, for a run that has skipped the steps that build it and needs a model after all. */
  prompt?(state: PipelineState): Promise<readonly Message[]>;
  /** Wraps the requests of the run's own conversation or, given its `model`, those of another. */
  asker?(state: PipelineState, model?: Model): AskModel;
  /** Wraps the way to the run's readers. Without a result, they are shown nothing as it is written. */
  stream?(sink: TextSink, isJson: boolean): TextSink | undefined;
  /** Sees each reply of the loop before it is acted on, and gives what joins the conversation. */
  reply?(turn: number, reply: Reply, isAnswer: boolean): Promise<Reply>;
}

export function askerOf(state: PipelineState, model?: Model): AskModel {
  return state.middleware.asker?.(state, model) ?? askModel;
}

/** What users' functions are shown of a run. */
export function infoOf(run: RunInfo): RunInfo {
  const { runId, input, tenantId, userId, sessionId, scopes, metadata, dependencies } = run;
  return { runId, input, tenantId, userId, sessionId, scopes, metadata, dependencies };
}
