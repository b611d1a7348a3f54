import { z } from "zod";
import { TroupeError } from "../machines/error.ts";
import type { Model } from "./models/model.ts";
import { resolveModel } from "./models/resolve.ts";
import { type StepEdit, stepEditSchema } from "./pipeline/custom.ts";
import { pipelineFor } from "./pipeline/pipeline.ts";
import type { AgentDefinition, Instructions } from "./pipeline/state.ts";
import * as shapes from "./shapes.ts";
import type { Tool } from "./tools/tool.ts";
import { validate } from "./validate.ts";

export interface AgentOptions {
  /** Stored runs refer to the agent by this name. */
  readonly name: string;
  readonly description?: string;
  /** A `Model`, or a string such as `"openai/gpt-5"`. */
  readonly model: string | Model;
  /** A function is called again each time the run resumes. */
  readonly instructions?: Instructions;
  readonly tools?: readonly Tool[];
  /** After this many calls the model must answer without tools. */
  readonly maxToolCalls?: number;
  /** The most tokens that one request to the model may hold. */
  readonly contextBudget?: number;
  /** Changes to the pipeline, applied in order. */
  readonly steps?: readonly StepEdit[];
}

declare const types: unique symbol;

/** An agent holds no state of its own: one serves any number of runs and users at once. */
export interface Agent<Input = unknown, Output = unknown> extends AgentDefinition {
  readonly kind: "agent";
  readonly [types]?: { input: Input; output: Output };
}

const optionsSchema = z.strictObject({
  name: shapes.name,
  description: z.string().optional(),
  model: z.union(
    [z.string(), shapes.having("generate", "must be a Model")],
    'must be a Model or a "provider/name" string',
  ),
  instructions: z.string().or(shapes.fn).optional(),
  tools: z.array(shapes.having("spec", "must be made by tool()")).optional(),
  maxToolCalls: z.int().nonnegative().optional(),
  contextBudget: shapes.count.optional(),
  steps: z.array(stepEditSchema).optional(),
});

/** Defines an agent. A mistake in the definition throws INVALID_DEFINITION. */
export function agent(options: AgentOptions): Agent<unknown, string> {
  const what = `Agent "${options?.name}"`;
  validate(optionsSchema, options, "INVALID_DEFINITION", what);
  return Object.freeze({
    ...options,
    kind: "agent",
    model: resolveModel(options.model),
    tools: byName(options.tools ?? [], what),
    steps: pipelineFor(options.steps ?? [], what),
  });
}

function byName(tools: readonly Tool[], what: string): Map<string, Tool> {
  const named = new Map<string, Tool>();
  for (const tool of tools) {
    if (named.has(tool.name))
      throw new TroupeError("INVALID_DEFINITION", `${what} has two tools named "${tool.name}".`);
    named.set(tool.name, tool);
  }
  return named;
}
