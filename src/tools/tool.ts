import { z } from "zod";
import type { Effect } from "../../machines/call.ts";
import { TroupeError } from "../../machines/error.ts";
import type { ToolSpec } from "../models/model.ts";
import * as shapes from "../shapes.ts";
import { type Issue, validate } from "../validate.ts";
import { toJsonSchema } from "./schema.ts";

type MaybePromise<Value> = Value | Promise<Value>;

export interface ToolContext {
  /** Aborts when the call times out or the run stops. */
  readonly signal: AbortSignal;
  /** The same for every attempt at this call, in any process, and for no other call. */
  readonly idempotencyKey: string;
  readonly runId: string;
  readonly userId: string | undefined;
}

export interface ToolOptions<Args, Result> {
  readonly name: string;
  readonly description?: string;
  /** Without one, the tool takes no arguments. */
  readonly inputSchema?: z.ZodType<Args>;
  /** What it throws goes to the model as the call's result, unless the error leaves a write's outcome open. */
  execute(args: Args, context: ToolContext): MaybePromise<Result>;
  /**
   * What may be repeated when an attempt gives no result. A `write`, the default, never is. A `read` is, and so is
   * an `idempotent` call, with the same `idempotencyKey`.
   */
  readonly effect?: Effect;
  /** Asked when a call's outcome is unknown: `{ result }` if it happened, `{ retry: true }` if not, nothing to ask a person. */
  // biome-ignore lint/suspicious/noConfusingVoidType: a function that returns nothing is a valid answer.
  reconcile?(args: Args, context: ToolContext): MaybePromise<{ result: unknown } | { retry: true } | undefined | void>;
  /** If the function throws, the call is not run. It may be asked more than once for one call. */
  readonly needsApproval?: boolean | ((args: Args, context: ToolContext) => MaybePromise<boolean>);
  /** All must be among the run's `scopes`. */
  readonly scopes?: readonly string[];
  /** The result becomes the run's answer, and the model is not asked again. */
  readonly stopsRun?: boolean | ((result: Result) => boolean);
  readonly timeoutMs?: number;
  /** Runs alone: after the calls before it in the model's turn, and before those after it. */
  readonly sequential?: boolean;
  /** A longer result is cut, and says so. */
  readonly maxResultChars?: number;
}

export type Checked = { readonly value: unknown; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

export interface Tool extends Omit<ToolOptions<unknown, unknown>, "inputSchema"> {
  readonly kind: "tool";
  readonly effect: Effect;
  /** What the model is shown. */
  readonly spec: ToolSpec;
  check(args: unknown): MaybePromise<Checked>;
}

const optionsSchema = z.strictObject({
  name: shapes.name,
  description: z.string().optional(),
  inputSchema: shapes.zodSchema.optional(),
  execute: shapes.fn,
  effect: z.enum(["read", "idempotent", "write"]).optional(),
  reconcile: shapes.fn.optional(),
  needsApproval: z.boolean().or(shapes.fn).optional(),
  scopes: z.array(z.string()).optional(),
  stopsRun: z.boolean().or(shapes.fn).optional(),
  timeoutMs: shapes.durationMs.optional(),
  sequential: z.boolean().optional(),
  maxResultChars: shapes.count.optional(),
});

/** Defines a tool. A mistake in the definition, such as a misspelt `needsApproval`, throws INVALID_DEFINITION. */
export function tool<Args = Record<string, never>, Result = unknown>(options: ToolOptions<Args, Result>): Tool {
  const what = `Tool "${options?.name}"`;
  validate(optionsSchema, options, "INVALID_DEFINITION", what);
  const { inputSchema = z.object({}), ...rest } = options as ToolOptions<unknown, unknown>;
  const jsonSchema = toJsonSchema(inputSchema, what);
  if (jsonSchema.type !== "object" && !jsonSchema.anyOf && !jsonSchema.allOf) {
    throw new TroupeError(
      "INVALID_DEFINITION",
      `${what}: inputSchema must describe an object, such as z.object({ … }).`,
    );
  }
  return Object.freeze({
    ...rest,
    kind: "tool",
    effect: rest.effect ?? "write",
    spec: { name: rest.name, description: rest.description ?? "", inputSchema: { type: "object", ...jsonSchema } },
    check: inputSchema["~standard"].validate,
  });
}
