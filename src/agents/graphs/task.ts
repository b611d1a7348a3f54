import { z } from "zod";
import type {
  Action,
  RetryOptions,
  RunContext,
  Seat,
  Subject,
  TaskInputs,
  TaskPlan,
  Trial,
} from "../../../actors/index.ts";
import type { Effect } from "../../../machines/call.ts";
import { TroupeError } from "../../../machines/error.ts";
import { codec, NO_ARGS } from "../../base/codec.ts";
import type { Runnable } from "../../base/runnable.ts";
import * as shapes from "../../base/shapes.ts";
import { validate } from "../../base/validate.ts";
import { type CallSetting, childOptions, toolContext } from "../../tools/context.ts";
import type { OnceKey, Reconciled, ToolContext } from "../../tools/tool.ts";
import { effectMistakeIn, retryFields } from "../../tools/tool.ts";
import { type ApprovalRule, approvedInput, clearanceFor, taskOnceKey } from "./approval.ts";
import { LazyTaskSlot, locateTask, type TaskSlot, type Untyped } from "./slot.ts";

export interface AnyTask<Input, Name extends string, Results = Record<Name, Untyped>> {
  /** It starts once all of these have ended. */
  readonly after?: readonly Name[];
  /** It starts once the first of these has succeeded. */
  readonly afterAny?: readonly Name[];
  /** If this gives false, the task is skipped. */
  when?(slot: TaskSlot<Input, Name, Results>): unknown;
  /** The task runs once for each item of this list, and gives the list of their results. */
  each?(slot: TaskSlot<Input, Name, Results>): readonly unknown[] | Promise<readonly unknown[]>;
  /** As for a tool. Each item of a fan-out is asked about by itself. A task that is rejected fails. */
  readonly needsApproval?: boolean | ApprovalRule<TaskSlot<Input, Name, Results>>;
  /** How long an approval may be waited for. The run is then cancelled. */
  readonly expiresAfterMs?: number;
  /** Its failure does not fail the graph. */
  readonly optional?: boolean;
  /** Higher starts first. It is added to the run's. */
  readonly priority?: number;
  readonly timeoutMs?: number;
  /** Not for a `write`. An agent task's run is walked again, and keeps its finished calls. */
  readonly retries?: number;
}

export interface FunctionTask<Input, Name extends string, Results = Record<Name, Untyped>>
  extends AnyTask<Input, Name, Results>,
    TaskFunctions<Input, Name, Results>,
    RetryOptions {
  readonly agent?: never;
  readonly graph?: never;
}

export type ChildTask<Input, Name extends string, Results = Record<Name, Untyped>> = AnyTask<Input, Name, Results> &
  Pick<RetryOptions, "retryDelayMs" | "maxRetryDelayMs"> & {
    /** Gives the child's input. By default it is the item, if the task fans out, and otherwise the graph's input. */
    input?(slot: TaskSlot<Input, Name, Results>): unknown;
  } & ({ readonly agent: Runnable; readonly graph?: never } | { readonly graph: Runnable; readonly agent?: never });

export type Task<Input = unknown, Name extends string = string, Results = Record<Name, Untyped>> =
  FunctionTask<Input, Name, Results> | ChildTask<Input, Name, Results>;

const common = {
  after: z.array(z.string()).optional(),
  afterAny: z.array(z.string()).optional(),
  when: shapes.fn.optional(),
  each: shapes.fn.optional(),
  needsApproval: z.boolean().or(shapes.fn).optional(),
  expiresAfterMs: shapes.waitMs.positive().optional(),
  optional: z.boolean().optional(),
  priority: z.number().optional(),
  timeoutMs: shapes.durationMs.optional(),
  ...retryFields,
};
const functionTaskSchema = z.strictObject({
  ...common,
  execute: shapes.fn,
  effect: shapes.effect.optional(),
  reconcile: shapes.fn.optional(),
  once: shapes.fn.optional(),
});
const childTaskSchema = z.strictObject({
  ...common,
  agent: shapes.runnable.optional(),
  graph: shapes.runnable.optional(),
  input: shapes.fn.optional(),
  retryIf: z.undefined("is for a function: a child retries by itself, perhaps in another process").optional(),
});

/** Brackets mark items, and the others have places in ids. */
const NAME = /^[^[\]#/:]{1,256}$/;

const NO_NAMES: readonly string[] = Object.freeze([]);

export function toTaskPlan(
  name: string,
  task: Task,
  inputSchema: z.ZodType | undefined,
  graph: string,
): TaskPlan<CallSetting> {
  const what = `${graph}, task "${name}"`;
  const callee = task?.agent ?? task?.graph;
  if (!NAME.test(name))
    throw new TroupeError("INVALID_DEFINITION", `${what}: a name has 1 to 256 characters, and none of [ ] # / :.`);
  if (name === "__proto__") throw new TroupeError("INVALID_DEFINITION", `${what}: no result can have that name.`);
  if (task?.agent && task.graph)
    throw new TroupeError("INVALID_DEFINITION", `${what}: give it an \`agent\` or a \`graph\`, not both.`);
  validate(callee ? childTaskSchema : functionTaskSchema, task, "INVALID_DEFINITION", what);

  const { after = NO_NAMES, afterAny = NO_NAMES, optional = false, priority = 0, when, each } = task;
  const work = callee
    ? childWork(task as ChildTask<unknown, string>, callee, inputSchema)
    : new FunctionWork(task as FunctionTask<unknown, string>, inputSchema, what);
  return {
    name,
    kind: `${callee ? `run ${callee.name}` : "function"}${each ? " for each" : ""}`,
    after,
    afterAny,
    optional,
    priority,
    when: when && withSlot(when, inputSchema),
    each: each && withSlot(each, inputSchema),
    clear: clearanceFor(task, work, inputSchema),
    work,
  };
}

function withSlot(
  use: (slot: TaskSlot) => unknown,
  inputSchema: z.ZodType | undefined,
): (inputs: TaskInputs, context: RunContext) => unknown {
  return (inputs, context) => use(new LazyTaskSlot(inputs, context.run, inputSchema));
}

function childWork(
  { each, input, priority = 0, timeoutMs, retries, retryDelayMs, maxRetryDelayMs }: ChildTask<unknown, string>,
  callee: Runnable,
  inputSchema: z.ZodType | undefined,
): TaskPlan<CallSetting>["work"] {
  const inputOf = withSlot(input ?? ((slot) => (each ? slot.item : slot.input)), inputSchema);
  return {
    request: async (inputs, context, setting) => ({
      agent: callee.name,
      version: callee.version ?? null,
      input: (approvedInput(context.run, inputs.id) ?? { input: await inputOf(inputs, context) }).input,
      priority,
      timeoutMs,
      retries,
      retryDelayMs,
      maxRetryDelayMs,
      options: childOptions(setting),
    }),
  };
}

export interface TaskFunctions<Input = unknown, Name extends string = string, Results = Record<Name, Untyped>> {
  execute(slot: TaskSlot<Input, Name, Results>, context: ToolContext): unknown;
  /** As for a tool: `write` by default. */
  readonly effect?: Effect;
  reconcile?(slot: TaskSlot<Input, Name, Results>, context: ToolContext): Reconciled;
  /** As for a tool: with the task's name, this key names one effect for the whole store. */
  once?(slot: TaskSlot<Input, Name, Results>): OnceKey;
}

/** The work of a task that is a function. It is one small object, not closures, since a graph may have 100,000. */
class FunctionWork {
  readonly effect: Effect;
  readonly #task: FunctionTask<unknown, string>;
  readonly #inputSchema: z.ZodType | undefined;

  constructor(task: FunctionTask<unknown, string>, inputSchema: z.ZodType | undefined, what: string) {
    this.effect = task.effect ?? "write";
    this.#task = task;
    this.#inputSchema = inputSchema;
    const mistake = effectMistakeIn(task);
    if (mistake) throw new TroupeError("INVALID_DEFINITION", `${what}: ${mistake}.`);
  }

  action(inputs: TaskInputs, context: RunContext, setting: CallSetting, seat: Seat): Action {
    const { execute, reconcile, once, timeoutMs = setting.settings.toolTimeoutMs } = this.#task;
    const slotFor = (subject?: Subject): TaskSlot =>
      new LazyTaskSlot(
        subject ? locateTask(subject.run, subject.call).inputs : inputs,
        (subject ?? context).run,
        this.#inputSchema,
      );
    const call = (use: TaskFunctions["execute"], trial: Trial): unknown =>
      use(slotFor(trial.subject), toolContext(setting, context, inputs.id, trial, undefined, seat));
    return {
      call: inputs.id,
      name: inputs.id,
      effect: this.effect,
      args: inputs.item?.value ?? NO_ARGS,
      once: once && taskOnceKey(inputs.id, once(slotFor())),
      isTask: true,
      describe() {
        const { input, results, item } = new LazyTaskSlot(inputs, context.run);
        return codec.encode(inputs.item ? { input, results, item } : { input, results }, "The task's inputs");
      },
      timeoutMs,
      retry: this.#task,
      execute: (trial) => call(execute, trial),
      reconcile: reconcile && ((trial) => call(reconcile, trial)),
    };
  }
}
