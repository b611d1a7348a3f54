import type { Step } from "../../actors/step.ts";
import type { Message, Model, ToolSpec } from "../models/model.ts";
import type { Settings } from "../settings.ts";
import type { Tool } from "../tools/tool.ts";

/** What a run was started with. */
export interface RunInfo {
  readonly runId: string;
  readonly input: unknown;
  readonly userId: string | undefined;
  readonly scopes: readonly string[];
  readonly metadata: Readonly<Record<string, unknown>>;
}

export type Instructions = string | ((run: RunInfo) => string | Promise<string>);

/** An agent as the pipeline sees it: checked, with its parts resolved. */
export interface AgentDefinition {
  readonly name: string;
  readonly description?: string;
  readonly model: Model;
  readonly instructions?: Instructions;
  readonly tools: ReadonlyMap<string, Tool>;
  readonly maxToolCalls?: number;
  readonly contextBudget?: number;
  readonly steps: readonly AgentStep[];
}

/** What the steps of one run build up. A step never changes it, but returns what it adds. */
export interface PipelineState extends RunInfo {
  readonly agent: AgentDefinition;
  readonly settings: Settings;
  readonly model: Model | undefined;
  /** The tools that the model is offered. */
  readonly tools: readonly ToolSpec[];
  /** The prompt, and after `execute` the whole conversation. */
  readonly messages: readonly Message[];
  /** Makes a conversation fit the model, before each call. */
  readonly fit: ((messages: readonly Message[]) => readonly Message[]) | undefined;
  readonly output: unknown;
}

export type AgentStep = Step<PipelineState>;
