import { inspect } from "node:util";
import { z } from "zod";
import { fingerprintOf, type RetryOptions, type Run, type ToolProgress } from "../../actors/index.ts";
import type { Effect } from "../../machines/call.ts";
import { TroupeError } from "../../machines/error.ts";
import type { Runnable } from "../base/runnable.ts";
import * as shapes from "../base/shapes.ts";
import { validate } from "../base/validate.ts";
import type { ToolSpec } from "../models/model.ts";
import { type CheckedArgs, checkerOf, type JsonSchema, toJsonSchema, toParameters } from "./schema.ts";

export type MaybePromise<Value> = Value | Promise<Value>;

export type Reconciled = MaybePromise<{ result: unknown } | { retry: true } | undefined> | MaybePromise<void>;

export interface ToolContext<UserInput = unknown> {
  /** Aborts when the call times out or the run stops. */
  readonly signal: AbortSignal;
  /** The same for every attempt at this call, in any process, and for an idempotent repeat of one whose outcome is unknown. */
  readonly idempotencyKey: string;
  readonly runId: string;
  readonly tenantId: string | undefined;
  readonly userId: string | undefined;
  readonly sessionId: string | undefined;
  /** What the run may do. */
  readonly scopes: readonly string[];
  /**
   * The call's own copy of the session's state, or without a session the run's. What `execute` or `reconcile` changes
   * in it is stored with the result, and dropped if the call throws. Hooks and graph tasks can only read it.
   */
  readonly state: Record<string, unknown>;
  /** The run's `metadata` over the session's. It is changed as `state` is. */
  readonly metadata: Record<string, unknown>;
  /** The agent's `dependencies`, resolved for this run. */
  readonly dependencies: Readonly<Record<string, unknown>>;
  /** What a person filled in, for a tool with `needsInput`. */
  readonly userInput: UserInput;
  /** Sends the run's readers a `tool.progress` event. */
  progress(progress: ToolProgress): void;
  /**
   * Makes a child run of one of the runtime's agents, and gives it once it has ended. The worker is free meanwhile.
   * If the child pauses, this call is left behind: a `read` or `idempotent` one later runs again and joins the child.
   * With a `key` it is joined by that name. Without one it is joined by position, and must be the same request.
   */
  run<Input, Output>(
    agent: Runnable<Input, Output> | string,
    input: NoInfer<Input>,
    options?: { readonly key?: string },
  ): Promise<Run<Output>>;
  /**
   * Starts a run of its own, once, for the same user and with the same scopes. It outlives this one. With an `id`, by
   * which a webhook can find it, the same request from any run joins it, and another throws ID_CONFLICT.
   */
  spawn<Input>(
    agent: Runnable<Input, unknown> | string,
    input: NoInfer<Input>,
    options?: { readonly key?: string; readonly id?: string },
  ): Promise<{ id: string }>;
  /** Waits for so many milliseconds, or until a time. The call is left behind meanwhile and made again, so not in a `write`. */
  sleep(name: string, until: number | Date): Promise<void>;
  /** Gives the next signal of that name, or nothing after `timeoutMs`. It waits as `sleep` does. */
  receive<Data = unknown>(
    name: string,
    options?: { readonly timeoutMs?: undefined; readonly schema?: z.ZodType<Data> },
  ): Promise<{ data: Data }>;
  receive<Data = unknown>(
    name: string,
    options: { readonly timeoutMs?: number; readonly schema?: z.ZodType<Data> },
  ): Promise<{ data: Data } | undefined>;
}

/** Fails by returning `false`, throwing, or outlasting `healthTimeoutMs`, at which `signal` aborts. */
export type HealthCheck = (context: { readonly signal: AbortSignal }) => unknown;

export interface ToolHooks {
  /** Sees each call that has valid arguments, before approval and again after it. Throwing refuses the call. */
  readonly beforeTool?: readonly ((call: { tool: string; args: unknown }, context: ToolContext) => unknown)[];
  /** Sees each call's result or error, and may return another. If it throws, the model is shown neither. */
  readonly afterTool?: readonly ((
    call: { tool: string; args: unknown; result?: unknown; error?: string },
    context: ToolContext,
  ) => unknown)[];
}

export interface ToolOptions<Args, Result, UserInput = undefined> extends RetryOptions {
  readonly name: string;
  readonly description?: string;
  /** Without one, the tool takes no arguments. */
  readonly inputSchema?: z.ZodType<Args>;
  /**
   * What it throws goes to the model, unless the error tells of a time-out or a lost connection. A write that throws may
   * have happened, and holds its repeats back, unless the error is a TroupeError with the code TOOL_FAILED.
   */
  execute?(args: Args, context: ToolContext<UserInput>): MaybePromise<Result>;
  /**
   * In place of `execute`: the run pauses, and the caller supplies the result. Over HTTP that takes an approver, unless
   * it is `"client"`: then the run's own user may give any result, as their browser does for a client-side tool.
   */
  readonly external?: boolean | "client";
  /** A person fills this in before the call runs. */
  readonly needsInput?: z.ZodType<UserInput>;
  /** How long a question about a call may stay open before the run is cancelled. For ever, by default. */
  readonly expiresAfterMs?: number;
  /**
   * What may be repeated when an attempt gives no result. A `write`, the default, never is. A `read` is, and so is
   * an `idempotent` call, with the same `idempotencyKey`.
   */
  readonly effect?: Effect;
  /** Asked when a call's outcome is unknown: `{ result }` if it happened, `{ retry: true }` if not, nothing to ask a person. */
  reconcile?(args: Args, context: ToolContext<UserInput>): Reconciled;
  /**
   * Gives a key that, with the tool's name, names one effect for the whole store. Whichever run, fork or process asks,
   * it happens once, and later calls get the stored result. It may be asked more than once for one call.
   */
  once?(args: Args): OnceKey;
  /** If the function throws, the call is not run. It may be asked more than once for one call. */
  readonly needsApproval?: boolean | ((args: Args, context: ToolContext<UserInput>) => MaybePromise<boolean>);
  /** All must be among the run's `scopes`. */
  readonly scopes?: readonly string[];
  /**
   * The result becomes the run's answer, and the model is not asked again.
   * Write a function after `execute`: TypeScript infers the result's type from top to bottom.
   */
  readonly stopsRun?: boolean | ((result: Result) => boolean);
  readonly timeoutMs?: number;
  /** Runs alone: after the calls before it in the model's turn, and before those after it. */
  readonly sequential?: boolean;
  /** A longer result is cut, and says so. */
  readonly maxResultChars?: number;
  /** Checked when a runtime starts and from then on. While it fails, the tool is neither offered nor run. */
  readonly health?: HealthCheck;
  /** Offered however many tools the agent has, and whatever the input. Scopes and health still apply. */
  readonly alwaysOffered?: boolean;
  /** For a `read` tool: reuses a result for the same agent, tenant, user, scopes and arguments. */
  readonly cache?: {
    readonly ttlMs: number;
    /** Whatever else the result depends on, such as a language in `metadata`. */
    key?(args: Args, context: ToolContext<UserInput>): unknown;
  };
}

/** A call that is a child run. Its input is the call's arguments, their `input` field, or the conversation so far. */
export interface Delegation {
  readonly agent: string;
  readonly input: "args" | "input" | "conversation";
}

export interface Tool extends Omit<ToolOptions<unknown, unknown, unknown>, "inputSchema" | "needsInput" | "external"> {
  readonly kind: "tool";
  readonly effect: Effect;
  /** What the model is shown. */
  readonly spec: ToolSpec;
  /** @internal */
  check(args: unknown): MaybePromise<CheckedArgs>;
  /** @internal */
  readonly delegate?: Delegation;
  /** @internal The run's own user gives its result. */
  readonly isClientSide?: true | undefined;
  /** @internal It works on the agent's memory or knowledge, which must not get real values for the placeholders in its arguments. */
  readonly isInternal?: boolean;
  /** @internal The form that a person fills in. */
  readonly input?: { readonly schema: JsonSchema; check(values: unknown): MaybePromise<CheckedArgs> } | undefined;
}

export const retryFields = {
  retries: z.int().nonnegative().optional(),
  retryDelayMs: shapes.waitMs.optional(),
  maxRetryDelayMs: shapes.waitMs.optional(),
  retryIf: shapes.fn.optional(),
};

/** What is wrong with the options that tools, tasks and workflows' steps share, if anything is. */
export function effectMistakeIn(
  options: RetryOptions & { readonly effect?: Effect; readonly once?: unknown },
): string | undefined {
  const { effect = "write", once, retries } = options;
  const unused = (["retryDelayMs", "maxRetryDelayMs", "retryIf"] as const).find((name) => options[name] !== undefined);
  if (effect === "write" && (retries || unused))
    return `a write is never retried. Mark it "read" or "idempotent" if it is, or drop \`${retries ? "retries" : unused}\``;
  return once !== undefined && effect === "read" ? "a read has no effect to make `once`" : undefined;
}

export const toolOptionsSchema = z.strictObject({
  name: shapes.name,
  description: z.string().optional(),
  inputSchema: shapes.zodSchema.optional(),
  execute: shapes.fn.optional(),
  external: z.boolean().or(z.literal("client")).optional(),
  needsInput: shapes.zodSchema.optional(),
  expiresAfterMs: shapes.waitMs.int().positive().optional(),
  ...retryFields,
  effect: shapes.effect.optional(),
  reconcile: shapes.fn.optional(),
  once: shapes.fn.optional(),
  needsApproval: z.boolean().or(shapes.fn).optional(),
  scopes: z.array(z.string()).optional(),
  stopsRun: z.boolean().or(shapes.fn).optional(),
  timeoutMs: shapes.durationMs.optional(),
  sequential: z.boolean().optional(),
  maxResultChars: shapes.count.optional(),
  health: shapes.fn.optional(),
  alwaysOffered: z.boolean().optional(),
  cache: z.strictObject({ ttlMs: shapes.count, key: shapes.fn.optional() }).optional(),
});

/** Defines a tool. A mistake in the definition, such as a misspelt `needsApproval`, throws INVALID_DEFINITION. */
export function tool<Args = Record<string, never>, Result = unknown, UserInput = undefined>(
  options: ToolOptions<Args, Result, UserInput>,
): Tool {
  const what = `Tool "${options?.name}"`;
  validate(toolOptionsSchema, options, "INVALID_DEFINITION", what);
  const {
    inputSchema = z.object({}),
    needsInput,
    external,
    ...rest
  } = options as ToolOptions<unknown, unknown, unknown>;
  const effect = rest.effect ?? "write";
  const refuse = (reason: string): TroupeError => new TroupeError("INVALID_DEFINITION", `${what}: ${reason}.`);
  if (Boolean(external) === Boolean(rest.execute)) throw refuse("give it either `execute` or `external: true`");
  if (external && needsInput) throw refuse("an external tool has no `execute` to give `needsInput` to");
  const mistake = effectMistakeIn(rest);
  if (mistake) throw refuse(mistake);
  if (rest.cache && (effect !== "read" || external))
    throw refuse('only a tool with `execute` and `effect: "read"` can have a `cache`');

  const objectSchema = (schema: z.ZodType, option: string): JsonSchema => {
    const json = toJsonSchema(schema, what);
    if (json.type === "object" || json.anyOf || json.allOf || json.$ref) return { type: "object", ...json };
    throw refuse(`${option} must describe an object, such as z.object({ … })`);
  };
  return Object.freeze({
    ...rest,
    kind: "tool",
    effect,
    isClientSide: external === "client" || undefined,
    spec: {
      name: rest.name,
      description: rest.description ?? "",
      inputSchema: toParameters(objectSchema(inputSchema, "inputSchema")),
    },
    check: checkerOf(inputSchema),
    input: needsInput && { schema: objectSchema(needsInput, "needsInput"), check: checkerOf(needsInput) },
  });
}

/** What a `once` function gives. The number 7 and the text "7" are one key. */
export type OnceKey = string | number | bigint;

/** The name of an effect for the whole store. It is hashed, because it outlives the people who are forgotten. */
export function onceKeyOf(name: string, key: unknown): string {
  const isKey = typeof key === "string" ? key !== "" : typeof key === "bigint" || Number.isFinite(key);
  if (isKey) return fingerprintOf([name, String(key)]);
  const given = typeof key === "object" && key !== null ? "an object" : inspect(key);
  throw new TroupeError(
    "INVALID_OPTION",
    `The \`once\` of "${name}" must give some text or a number, and gave ${given}.`,
  );
}
