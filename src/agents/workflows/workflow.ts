import type { z } from "zod";
import type { Budget, RetryOptions } from "../../../actors/index.ts";
import type { Effect } from "../../../machines/call.ts";
import type { Runnable } from "../../base/runnable.ts";
import * as shapes from "../../base/shapes.ts";
import { validate } from "../../base/validate.ts";
import type { Dependencies } from "../../pipeline/state.ts";
import type { Approval } from "../../tools/answers.ts";
import type { OnceKey, Reconciled, ToolContext } from "../../tools/tool.ts";
import type { Untyped } from "../graphs/slot.ts";

export interface WorkflowStepOptions extends RetryOptions {
  /** As for a tool: `write` by default. */
  readonly effect?: Effect;
  /** Asked when a write was cut off or threw: `{ result }` if it happened, `{ retry: true }` if not, nothing to ask a person. */
  reconcile?(context: ToolContext): Reconciled;
  /** A key, or a function that gives one. With the step's name, it names one effect for the whole store. */
  readonly once?: OnceKey | (() => OnceKey);
  readonly timeoutMs?: number;
}

export interface WorkflowContext extends ToolContext {
  /**
   * Runs `work` and stores its result or error, which later walks are handed in its place. A write that may have
   * happened goes to `reconcile` or a person. Only a sure failure, such as a TroupeError TOOL_FAILED, is thrown.
   */
  step<Result>(
    name: string,
    work: (context: ToolContext) => Result,
    options?: WorkflowStepOptions,
  ): Promise<Awaited<Result>>;
  /** Asks a person to approve `args`, and gives their answer. With none by `expiresAfterMs`, the run is cancelled. */
  approve(name: string, args?: unknown, options?: { readonly expiresAfterMs?: number }): Promise<Approval>;
}

export interface WorkflowOptions<Input, Output> {
  readonly name: string;
  /** A run keeps its version, and only code of that version continues it. */
  readonly version?: string;
  readonly description?: string;
  /** A run whose input does not match is REJECTED. */
  readonly inputSchema?: z.ZodType<Input>;
  /** It runs again from the top after each pause or crash, so whatever touches the world or the clock belongs in a step. */
  run(input: Input, context: WorkflowContext): Output | Promise<Output>;
  readonly dependencies?: Dependencies;
  /** For runs that do not set their own. Only time spent RUNNING counts. */
  readonly timeoutMs?: number;
  readonly budget?: Budget;
}

export interface Workflow<Input = unknown, Output = unknown>
  extends Runnable<Input, Output>,
    Pick<WorkflowOptions<unknown, unknown>, "run" | "dependencies" | "timeoutMs" | "budget"> {
  readonly kind: "workflow";
}

const optionsSchema = shapes.definition.extend({ run: shapes.fn });

/** Defines durable code, which runs wherever an agent or a graph does. List the agents that it runs in `agents` too. */
export function workflow<Input = Untyped, Output = unknown>(
  options: WorkflowOptions<Input, Output>,
): Workflow<Input, Output> {
  validate(optionsSchema, options, "INVALID_DEFINITION", `Workflow "${options?.name}"`);
  return Object.freeze({ ...(options as WorkflowOptions<unknown, unknown>), kind: "workflow", callees: () => [] });
}
