import type { z } from "zod";
import type { Action, RunContext, Seat, Subject, TaskInputs, Trial } from "../../../actors/index.ts";
import type { Effect } from "../../../machines/call.ts";
import { TroupeError } from "../../../machines/error.ts";
import { codec, fromJson } from "../../base/codec.ts";
import { type CallSetting, toolContext } from "../../tools/context.ts";
import { type OnceKey, onceKeyOf, type Reconciled, type ToolContext } from "../../tools/tool.ts";
import { LazyTaskSlot, locateTask, type TaskSlot, type Untyped } from "./slot.ts";

export interface TaskFunctions<Input = unknown, Name extends string = string, Results = Record<Name, Untyped>> {
  execute(slot: TaskSlot<Input, Name, Results>, context: ToolContext): unknown;
  /** As for a tool: `write` by default. */
  readonly effect?: Effect;
  reconcile?(slot: TaskSlot<Input, Name, Results>, context: ToolContext): Reconciled;
  /** As for a tool: with the task's name, this key names one effect for the whole store. */
  once?(slot: TaskSlot<Input, Name, Results>): OnceKey;
}

/** A task's inputs are in the journal already, and `runtime.inspectTask` shows them. */
const NO_ARGS = fromJson("{}");

/** The work of a task that is a function. It is one small object, not closures, since a graph may have 100,000. */
export class FunctionWork {
  readonly effect: Effect;
  readonly execute: TaskFunctions["execute"];
  readonly reconcile: TaskFunctions["reconcile"];
  readonly once: TaskFunctions["once"];
  readonly timeoutMs: number | undefined;
  readonly retries: number;
  readonly #inputSchema: z.ZodType | undefined;

  constructor(
    task: TaskFunctions & { readonly timeoutMs?: number; readonly retries?: number },
    inputSchema: z.ZodType | undefined,
    what: string,
  ) {
    this.effect = task.effect ?? "write";
    this.execute = task.execute;
    this.reconcile = task.reconcile;
    this.once = task.once;
    this.timeoutMs = task.timeoutMs;
    this.retries = task.retries ?? 0;
    this.#inputSchema = inputSchema;
    if (this.once && this.effect === "read")
      throw new TroupeError("INVALID_DEFINITION", `${what}: a read has no effect to make \`once\`.`);
    if (this.retries > 0 && this.effect === "write") {
      throw new TroupeError(
        "INVALID_DEFINITION",
        `${what}: a write is never retried. Mark it "read" or "idempotent" if it is, or drop \`retries\`.`,
      );
    }
  }

  action(inputs: TaskInputs, context: RunContext, setting: CallSetting, seat: Seat): Action {
    const { effect, execute, reconcile, once, retries, timeoutMs = setting.settings.toolTimeoutMs } = this;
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
      effect,
      args: inputs.item?.value ?? NO_ARGS,
      once: once && onceKeyOf(inputs.id.split("[", 1)[0] as string, once(slotFor())),
      isTask: true,
      describe() {
        const { input, results, item } = new LazyTaskSlot(inputs, context.run);
        return codec.encode(inputs.item ? { input, results, item } : { input, results }, "The task's inputs");
      },
      timeoutMs,
      retries,
      execute: (trial) => call(execute, trial),
      reconcile: reconcile && ((trial) => call(reconcile, trial)),
    };
  }
}
