import { z } from "zod";
import type { TaskInputs, TaskPlan } from "../../actors/graphs/graph-task.ts";
import type { RunContext } from "../../actors/run/run-context.ts";
import type { Effect } from "../../machines/call.ts";
import { TroupeError } from "../../machines/error.ts";
import { codec, fromJson } from "../codec.ts";
import type { Runnable } from "../runnable.ts";
import * as shapes from "../shapes.ts";
import { type CallSetting, childOptions, toolContext } from "../tools/context.ts";
import type { Reconciled, ToolContext } from "../tools/tool.ts";
import { validate } from "../validate.ts";
import { Slot, type TaskSlot } from "./slot.ts";

interface AnyTask<Input, Name extends string> {
  /** It starts once all of these have ended. */
  readonly after?: readonly Name[];
  /** It starts once the first of these has succeeded. */
  readonly afterAny?: readonly Name[];
  /** If this gives false, the task is skipped. */
  when?(slot: TaskSlot<Input, Name>): unknown;
  /** The task runs once for each item of this list, and gives the list of their results. */
  each?(slot: TaskSlot<Input, Name>): readonly unknown[] | Promise<readonly unknown[]>;
  /** Its failure does not fail the graph. */
  readonly optional?: boolean;
  /** Higher starts first. It is added to the run's. */
  readonly priority?: number;
  readonly timeoutMs?: number;
  /** Not for a `write`. An agent task's run is walked again, and keeps its finished calls. */
  readonly retries?: number;
}

interface FunctionTask<Input, Name extends string> extends AnyTask<Input, Name> {
  execute(slot: TaskSlot<Input, Name>, context: ToolContext): unknown;
  /** As for a tool: `write` by default. */
  readonly effect?: Effect;
  reconcile?(slot: TaskSlot<Input, Name>, context: ToolContext): Reconciled;
  readonly agent?: never;
  readonly graph?: never;
}

type ChildTask<Input, Name extends string> = AnyTask<Input, Name> & {
  /** Gives the child's input. By default it is the item, if the task fans out, and otherwise the graph's input. */
  input?(slot: TaskSlot<Input, Name>): unknown;
} & ({ readonly agent: Runnable; readonly graph?: never } | { readonly graph: Runnable; readonly agent?: never });

export type Task<Input = unknown, Name extends string = string> = FunctionTask<Input, Name> | ChildTask<Input, Name>;

const common = {
  after: z.array(z.string()).optional(),
  afterAny: z.array(z.string()).optional(),
  when: shapes.fn.optional(),
  each: shapes.fn.optional(),
  optional: z.boolean().optional(),
  priority: z.number().optional(),
  timeoutMs: shapes.durationMs.optional(),
  retries: z.int().nonnegative().optional(),
};
const functionTaskSchema = z.strictObject({
  ...common,
  execute: shapes.fn,
  effect: shapes.effect.optional(),
  reconcile: shapes.fn.optional(),
});
const childTaskSchema = z.strictObject({
  ...common,
  agent: shapes.runnable.optional(),
  graph: shapes.runnable.optional(),
  input: shapes.fn.optional(),
});

/** Brackets mark items, and the others have places in ids. */
const NAME = /^[^[\]#/:]{1,256}$/;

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

  const { after = [], afterAny = [], optional = false, priority = 0, when, each, timeoutMs, retries } = task;
  const slot = (inputs: TaskInputs, context: RunContext): TaskSlot => new Slot(inputs, context.run, inputSchema);
  const plan = {
    name,
    kind: `${callee ? `run ${callee.name}` : "function"}${each ? " for each" : ""}`,
    after,
    afterAny,
    optional,
    priority,
    when: when && ((inputs: TaskInputs, context: RunContext) => when(slot(inputs, context))),
    each: each && ((inputs: TaskInputs, context: RunContext) => each(slot(inputs, context))),
  };

  if (callee) {
    const { input = (given) => (each ? given.item : given.input) } = task as ChildTask<unknown, string>;
    return {
      ...plan,
      work: {
        async request(inputs, context, setting) {
          return {
            agent: callee.name,
            input: await input(slot(inputs, context)),
            priority,
            timeoutMs,
            retries,
            options: childOptions(setting),
          };
        },
      },
    };
  }

  const { execute, reconcile, effect = "write" } = task as FunctionTask<unknown, string>;
  if (retries && effect === "write") {
    throw new TroupeError(
      "INVALID_DEFINITION",
      `${what}: a write is never retried. Mark it "read" or "idempotent" if it is, or drop \`retries\`.`,
    );
  }
  return {
    ...plan,
    work: {
      effect,
      action: (inputs, context, setting, seat) => ({
        call: inputs.id,
        name: inputs.id,
        effect,
        args: inputs.item?.value ?? NO_ARGS,
        describe() {
          const { input, results, item } = new Slot(inputs, context.run);
          return codec.encode(each ? { input, results, item } : { input, results }, "The task's inputs");
        },
        timeoutMs: timeoutMs ?? setting.settings.toolTimeoutMs,
        retries: retries ?? 0,
        execute: (attempt) =>
          execute(slot(inputs, context), toolContext(setting, context, inputs.id, attempt, undefined, seat)),
        reconcile:
          reconcile &&
          ((attempt) =>
            reconcile(slot(inputs, context), toolContext(setting, context, inputs.id, attempt, undefined, seat))),
      }),
    },
  };
}

/** A task's inputs are in the journal already, and `runtime.inspectTask` shows them. */
const NO_ARGS = fromJson("{}");
