import type { z } from "zod";
import {
  type Asked,
  type Encoded,
  isDone,
  type RunContext,
  type RunState,
  type TaskInputs,
  type TaskPlan,
  WAITING,
  type Waiting,
} from "../../../actors/index.ts";
import { TroupeError } from "../../../machines/error.ts";
import { codec } from "../../base/codec.ts";
import { checkAnswer } from "../../tools/answers.ts";
import { approvalOf, rejection } from "../../tools/clearance.ts";
import { type CallSetting, toolContext } from "../../tools/context.ts";
import { type OnceKey, onceKeyOf, type ToolContext } from "../../tools/tool.ts";
import { LazyTaskSlot, type TaskSlot } from "./slot.ts";

export type ApprovalRule<Slot> = { rule(slot: Slot, context: ToolContext): boolean | Promise<boolean> }["rule"];

/** The options of a task that bear on its approval. */
interface Approvable {
  readonly needsApproval?: boolean | ApprovalRule<TaskSlot>;
  readonly expiresAfterMs?: number;
  once?(slot: TaskSlot): OnceKey;
}

type ApprovalPlan = TaskPlan<CallSetting>;

export function clearanceFor(
  task: Approvable,
  work: ApprovalPlan["work"],
  inputSchema: z.ZodType | undefined,
): ApprovalPlan["clear"] {
  const { needsApproval, expiresAfterMs, once } = task;
  if (!needsApproval) return heedAnswer;

  async function askIfNeeded(
    inputs: TaskInputs,
    context: RunContext,
    setting: CallSetting,
  ): Promise<Waiting | undefined> {
    const { id } = inputs;
    const slot = (): TaskSlot => new LazyTaskSlot(inputs, context.run, inputSchema);
    // Nobody is troubled for a task that will only be given a stored result.
    if (once && (await isDone(context, taskOnceKey(id, once(slot()))))) return undefined;
    if (
      typeof needsApproval === "function" &&
      !(await needsApproval(slot(), toolContext(setting, context, id, context, undefined)))
    )
      return undefined;
    const shown =
      "request" in work
        ? { input: (await work.request(inputs, context, setting)).input }
        : shownOf(inputs, context.run);
    context.ask(id, {
      id: `${id}:approval`,
      kind: "approval",
      tool: id,
      args: codec.encode(shown, "What is to be approved"),
      expiresAt: expiresAfterMs === undefined ? undefined : Date.now() + expiresAfterMs,
    });
    // An answer may have been stored ahead of its question.
    return heedAnswer(inputs, context);
  }
  return (inputs, context, setting) =>
    heedAnswer(inputs, context) ??
    (hasBegun(context.run, inputs.id) ? undefined : askIfNeeded(inputs, context, setting));
}

export function taskOnceKey(id: string, key: OnceKey): string {
  return onceKeyOf(id.split("[", 1)[0] as string, key);
}

/** A question that has been put counts, even if a deploy has since dropped `needsApproval`. */
function heedAnswer({ id }: TaskInputs, { run }: RunContext): Promise<Waiting | undefined> | undefined {
  if (run.questions.size === 0 || !run.questions.has(`${id}:approval`)) return undefined;
  const approval = approvalOf(run, id);
  if (approval?.approve === false) throw new TroupeError("TASK_FAILED", `It ${rejection(approval)}`);
  return Promise.resolve(approval ? undefined : WAITING);
}

/** Work that has begun got through once, and cannot be taken back. */
function hasBegun({ calls, family }: RunState, id: string): boolean {
  const call = calls.get(id);
  return (
    call?.open !== undefined || call?.stage.name === "unknown" || family.children.has(id) || family.origins.has(id)
  );
}

/** An item is shown alone. The input and results may hold the whole list, which each item would store again. */
function shownOf(inputs: TaskInputs, run: RunState): object {
  const slot = new LazyTaskSlot(inputs, run);
  return inputs.item ? { item: slot.item, index: slot.index } : { input: slot.input, results: slot.results };
}

/** A child starts with the input that was approved, whatever its task's `input` would give now. */
export function approvedInput({ questions }: RunState, id: string): { input: unknown } | undefined {
  return codec.decode(questions.get(`${id}:approval`)?.question.args) as { input: unknown } | undefined;
}

export async function checkTaskAnswer({ question, fromChild }: Asked, given: Encoded): Promise<void> {
  const answer = codec.decode(given);
  await checkAnswer(question, answer, undefined);
  if (fromChild || question.kind !== "approval" || (answer as { args?: unknown }).args === undefined) return;
  throw new TroupeError(
    "INVALID_ANSWER",
    `The answer to "${question.id}" cannot have \`args\`: a task's inputs cannot be changed. Approve it as it is, or reject it.`,
  );
}
