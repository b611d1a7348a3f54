import { z } from "zod";
import { type Action, type RunContext, type Trial, WORKFLOW_CALL, type WorkflowWalk } from "../../../actors/index.ts";
import { TroupeError } from "../../../machines/error.ts";
import { codec, NO_ARGS } from "../../base/codec.ts";
import * as shapes from "../../base/shapes.ts";
import { validate } from "../../base/validate.ts";
import { type CallSetting, childOptions, nestedRequest, toolContext } from "../../tools/context.ts";
import { effectMistakeIn, onceKeyOf, retryFields, type ToolContext } from "../../tools/tool.ts";
import { approvalFor, checkName } from "../../tools/waiting.ts";
import { StepWatch } from "./step-watch.ts";
import type { WorkflowContext, WorkflowStepOptions } from "./workflow.ts";

const stepOptionsSchema = z.strictObject({
  effect: shapes.effect.optional(),
  reconcile: shapes.fn.optional(),
  once: z.union([shapes.fn, z.string(), z.number(), z.bigint()]).optional(),
  timeoutMs: shapes.durationMs.optional(),
  ...retryFields,
});

/** A step that has ended is not run again, so a later walk would miscount what had been asked for inside it. */
const OUTSIDE_STEPS = ["run", "spawn", "sleep", "receive", "approve"] as const;

/** A tool's context, with `step` and `approve`. The runs that it starts are stored as steps are. */
export function workflowContext(setting: CallSetting, walk: WorkflowWalk, trial: Trial): WorkflowContext {
  const { coroutine } = walk;
  const watch = new StepWatch();
  const own: Pick<WorkflowContext, "step" | "approve" | "run" | "spawn"> = {
    step: (name, work, options) =>
      coroutine.ask(() =>
        walk.step(checkName(name, "step"), (call) =>
          stepAction(setting, coroutine.context, call, name, watch.over(name, work), options),
        ),
      ),
    approve: (name, args = {}, options = {}) =>
      coroutine.ask(() => coroutine.wait(approvalFor(coroutine.reserve(checkName(name, "approve")), args, options))),
    run: (agent, input, options) =>
      coroutine.ask(() =>
        walk.child({ ...nestedRequest("run", agent, input, options), options: childOptions(setting) }),
      ),
    spawn: (agent, input, options) => coroutine.ask(() => walk.spawn(nestedRequest("spawn", agent, input, options))),
  };
  const whole = Object.assign(toolContext(setting, coroutine.context, WORKFLOW_CALL, trial, undefined), own);
  for (const method of OUTSIDE_STEPS) {
    const begin = whole[method] as (...args: unknown[]) => Promise<unknown>;
    const checked = (...args: unknown[]): Promise<unknown> =>
      watch.isInside ? coroutine.ask(() => refuseInStep(method)) : begin(...args);
    Object.assign(whole, { [method]: checked });
  }
  return whole;
}

function refuseInStep(method: string): never {
  throw new TroupeError(
    "INVALID_OPTION",
    `A step has used its workflow's context.${method}. Call that between steps, or use the context that the step is given.`,
  );
}

function stepAction(
  setting: CallSetting,
  context: RunContext,
  call: string,
  name: string,
  work: (context: ToolContext) => unknown,
  options: WorkflowStepOptions | undefined,
): Action {
  const what = `Step "${name}"`;
  if (options !== undefined) validate(stepOptionsSchema, options, "INVALID_OPTION", what);
  const mistake = options && effectMistakeIn(options);
  if (mistake) throw new TroupeError("INVALID_OPTION", `${what}: ${mistake}.`);
  const { effect = "write", reconcile, once, timeoutMs = setting.settings.toolTimeoutMs } = options ?? {};
  const contextFor = (trial: Trial): ToolContext => toolContext(setting, context, call, trial, undefined);
  return {
    call,
    name,
    effect,
    args: NO_ARGS,
    once: once === undefined ? undefined : onceKeyOf(name, typeof once === "function" ? once() : once),
    isTask: true,
    mustKnow: true,
    describe: () => codec.encode({ input: codec.decode(context.run.created.input) }, "The input"),
    timeoutMs,
    retry: options,
    execute: (trial) => work(contextFor(trial)),
    reconcile: reconcile && ((trial) => reconcile(contextFor(trial))),
  };
}
