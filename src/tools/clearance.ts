import { isDeepStrictEqual } from "node:util";
import {
  type Encoded,
  isDone,
  type PendingKind,
  type Question,
  type RunContext,
  type RunState,
  WAITING,
  type Waiting,
} from "../../actors/index.ts";
import { messageOf } from "../../machines/error.ts";
import { codec, fromJson } from "../base/codec.ts";
import { describeIssues } from "../base/validate.ts";
import { type Approval, changeSince } from "./answers.ts";
import { type CallSetting, toolContext } from "./context.ts";
import { tryToEncode } from "./result.ts";
import { onceKeyOf, type Tool } from "./tool.ts";

/** A call that the model asked for. */
export interface CallRequest {
  /** Its turn and its place in the turn. Never the provider's id, which a model may repeat. */
  readonly id: string;
  readonly name: string;
  readonly tool: Tool | undefined;
  readonly json: string;
  readonly args: unknown;
  /** Why it must not run, where that is plain before any check. */
  readonly refusal: string | undefined;
}

/** Why a call is not run. The model reads it. */
export class Refusal {
  /** Nothing has happened. */
  readonly code = "TOOL_FAILED";
  readonly message: string;

  constructor(message: string) {
    this.message = message;
  }
}

export interface Cleared {
  readonly tool: Tool;
  readonly args: unknown;
  readonly stored: Encoded;
  /** The arguments with placeholders, where `stored` has real values. */
  readonly shown?: Encoded | undefined;
  readonly userInput: unknown;
  /** Parsing has changed the arguments: it has filled in defaults, dropped fields or converted values. */
  readonly isReshaped?: boolean;
  readonly once?: string | undefined;
}

/** What a person has said about a call or a task, if anything. */
export function approvalOf({ questions }: RunState, call: string): Approval | undefined {
  return questions.size > 0 ? (codec.decode(questions.get(`${call}:approval`)?.answer) as Approval) : undefined;
}

export function rejection({ reason }: { readonly reason?: string }): string {
  return `was rejected, and has not been run.${reason ? ` Reason: ${reason}` : ""}`;
}

export function missingScopes({ scopes }: Tool, granted: readonly string[] | undefined): readonly string[] {
  return scopes?.filter((scope) => !granted?.includes(scope)) ?? [];
}

/** Decides whether a call may run, and with what. A check that throws lets nothing through. */
export function clear(
  request: CallRequest,
  setting: CallSetting,
  context: RunContext,
): Refusal | Promise<Cleared | Refusal | Waiting> {
  const { name, tool, refusal } = request;
  const { runId, userId, scopes } = setting;
  const approval = approvalOf(context.run, request.id);
  if (approval?.approve === false) return new Refusal(`The call ${rejection(approval)}`);
  if (refusal !== undefined) return new Refusal(refusal);
  if (!tool) return new Refusal(`There is no tool "${name}". Use one of the tools offered.`);

  const missing = missingScopes(tool, scopes);
  if (missing.length > 0) {
    context.log.warn({ runId, tool: name, userId, missing }, "tool call refused: missing scopes");
    return new Refusal(`This run is not permitted to use "${name}": it lacks the scope ${missing.join(", ")}.`);
  }
  return passGates(request, tool, setting, context).catch((error) => {
    context.throwIfStopped();
    const shown = context.shownMessage(error);
    context.log.warn({ runId, tool: name, error: shown }, "tool call refused: a check threw");
    context.emit({
      type: "run.warned",
      code: "HOOK_FAILED",
      message: `A check on "${name}" threw: ${shown}`,
    });
    return new Refusal(`The call was refused, and has not been run: ${messageOf(error)}`);
  });
}

/** Health, arguments, a person's input, hooks, approval. Input comes before approval, so that the approver sees it. */
async function passGates(
  request: CallRequest,
  tool: Tool,
  setting: CallSetting,
  context: RunContext,
): Promise<Cleared | Refusal | Waiting> {
  const { id, name } = request;
  const { run } = context;
  const asked = run.questions.size > 0 ? run.questions.get(`${id}:approval`) : undefined;
  const approval = approvalOf(run, id) as Extract<Approval, { approve: true }> | undefined;

  const isHandedOut = run.questions.size > 0 && run.questions.has(`${id}:external`);
  if (tool.health && !isHandedOut && !(await isHealthy(tool, setting, context))) {
    return new Refusal(`"${name}" is unavailable for now, so the call has not been run. It may be made again later.`);
  }

  const { answer: checkAnswer, reveal } = setting.middleware;
  const edits = approval?.args;
  const hasStarted = isHandedOut || run.calls.get(id)?.open !== undefined;
  // Other code may have taken the answer.
  const change = asked && approval && !hasStarted && (await changeSince(asked.question, edits, tool));
  if (change)
    return new Refusal(`The call has not been run, because "${name}" has changed since it was approved: ${change}.`);
  const written =
    edits === undefined ? request.args : checkAnswer ? await checkAnswer(`${id}:approval`, edits, name) : edits;
  const real = reveal && !tool.isInternal ? reveal(written) : written;
  const checking = tool.check(real);
  const checked = "then" in checking ? await checking : checking;
  if (checked.issues) return new Refusal(`Invalid arguments for "${name}": ${describeIssues(checked.issues)}.`);
  const store = (args: unknown): Encoded =>
    args === request.args ? fromJson(request.json) : codec.encode(args, "The arguments");
  const shown = real === written ? undefined : store(written);
  const once = tool.once && onceKeyOf(name, tool.once(checked.value));
  const isReshaped =
    (tool.effect !== "read" || tool.needsApproval !== undefined) && !isDeepStrictEqual(checked.value, real);
  let cleared: Cleared = {
    tool,
    args: checked.value,
    stored: store(real),
    shown,
    userInput: undefined,
    isReshaped,
    once,
  };
  // Nobody is troubled for a call that will only be given a stored result.
  const needsPerson =
    (tool.input || tool.needsApproval) &&
    !(once !== undefined && (await isDone(context, once, { name, args: cleared.stored })));

  let filledIn: unknown;
  if (tool.input && needsPerson) {
    const answer = ask(context, id, "input", cleared, { schema: tool.input.schema });
    if (answer === WAITING) return WAITING;
    const given = (answer as { values: unknown }).values;
    const passed = checkAnswer ? await checkAnswer(`${id}:input`, given) : given;
    filledIn = reveal ? reveal(passed) : passed;
    const values = await tool.input.check(filledIn);
    if (values.issues)
      return new Refusal(`The person's input no longer suits "${name}": ${describeIssues(values.issues)}.`);
    cleared = { ...cleared, userInput: values.value };
  }
  // A call that has started got through what follows once, and cannot be taken back.
  if (hasStarted) return cleared;

  const { needsApproval } = tool;
  for (const hook of setting.agent.hooks?.beforeTool ?? []) {
    await hook({ tool: name, args: cleared.args }, toolContext(setting, context, id, context, cleared.userInput));
  }
  const needed =
    needsPerson &&
    !approval &&
    (typeof needsApproval === "function"
      ? await needsApproval(cleared.args, toolContext(setting, context, id, context, cleared.userInput))
      : needsApproval);
  if (!needed) return cleared;
  const userInput = tool.input && codec.encode({ values: filledIn }, "The input");
  const parsed = isReshaped ? tryToEncode(cleared.args) : null;
  ask(context, id, "approval", cleared, { schema: tool.spec.inputSchema, given: userInput, parsed });
  return WAITING;
}

/** Waits only for a tool that a source has just added, whose first check is not over. */
async function isHealthy(tool: Tool, { services }: CallSetting, context: RunContext): Promise<boolean> {
  const { health } = services.tools;
  if (health.statusOf(tool) === "unchecked") await health.checked([tool]);
  if (health.statusOf(tool) === "healthy") return true;
  const message = `A call to "${tool.name}" was not run, because the tool's health check is failing.`;
  context.log.warn({ runId: context.run.id, tool: tool.name }, "tool call refused: the tool is unhealthy");
  context.emit({ type: "run.warned", code: "TOOL_UNHEALTHY", message });
  return false;
}

/** Puts a question about a call, or gives the answer that it has had. */
export function ask(
  context: RunContext,
  call: string,
  kind: PendingKind,
  { tool, stored }: Cleared,
  more: Partial<Question> = {},
): unknown | Waiting {
  const expiresAt = tool.expiresAfterMs === undefined ? undefined : Date.now() + tool.expiresAfterMs;
  return context.ask(call, { id: `${call}:${kind}`, kind, tool: tool.name, args: stored, expiresAt, ...more });
}
