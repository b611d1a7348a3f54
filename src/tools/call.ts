import type { CallResult, Encoded } from "../../actors/entries.ts";
import { type Action, perform } from "../../actors/perform.ts";
import { elapsedMs, type RunContext } from "../../actors/run-context.ts";
import { WAITING, type Waiting } from "../../actors/waiting.ts";
import { messageOf } from "../../machines/error.ts";
import { codec, fromJson } from "../codec.ts";
import type { Settings } from "../settings.ts";
import { describeIssues } from "../validate.ts";
import type { Approval } from "./answers.ts";
import { toolContext } from "./context.ts";
import { toErrorResult, toResult } from "./result.ts";
import type { Tool } from "./tool.ts";

/** A call that the model asked for. */
export interface Request {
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
class Refusal {
  readonly message: string;

  constructor(message: string) {
    this.message = message;
  }
}

interface Cleared {
  readonly tool: Tool;
  readonly args: unknown;
  readonly stored: Encoded;
}

/** The one way to a tool, for new, approved and recovered calls alike: check, run, normalise, journal. */
export async function callTool(
  request: Request,
  settings: Settings,
  context: RunContext,
): Promise<CallResult | Waiting> {
  const { id, name, tool } = request;
  const known = context.run.calls.get(id);
  if (known?.result) return known.result;
  if (known?.stage.name === "waiting" || known?.stage.name === "unknown") return WAITING;

  const cleared = await clear(request, context);
  if (cleared === WAITING) return WAITING;

  const startedAt = performance.now();
  const outcome =
    cleared instanceof Refusal && !known?.open
      ? ({ type: "error", error: cleared } as const)
      : await perform(context, toAction(request, cleared, settings, context));
  if (outcome === WAITING) return WAITING;

  const maxChars = tool?.maxResultChars ?? settings.maxResultChars;
  const result =
    outcome.type === "result"
      ? toResult(outcome.value, maxChars, stopsRun(tool, outcome.value, context))
      : toErrorResult(messageOf(outcome.error) + doubtAbout(id, context), maxChars);
  context.add({ type: "call.finished", call: id, tool: name, ms: elapsedMs(startedAt), result });
  return result;
}

/** Scopes, arguments and approval. A check that throws lets nothing through. */
async function clear(request: Request, context: RunContext): Promise<Cleared | Refusal | Waiting> {
  const { id, name, tool, refusal } = request;
  const { run } = context;
  if (refusal !== undefined) return new Refusal(refusal);
  if (!tool) return new Refusal(`There is no tool "${name}". Use one of the tools offered.`);

  const missing = missingScopes(tool, run.created.scopes);
  if (missing.length > 0) {
    context.log.warn(
      { runId: run.id, tool: name, userId: run.created.userId, missing },
      "tool call refused: missing scopes",
    );
    return new Refusal(`This run is not permitted to use "${name}": it lacks the scope ${missing.join(", ")}.`);
  }

  const approvalId = `${id}:approval`;
  const approval = codec.decode(run.questions.get(approvalId)?.answer) as Approval | undefined;
  if (approval?.approve === false) {
    return new Refusal(
      `The call was rejected, and has not been run.${approval.reason ? ` Reason: ${approval.reason}` : ""}`,
    );
  }
  const edited = approval?.args !== undefined;
  const stored = edited ? codec.encode(approval.args, "The arguments") : fromJson(request.json);

  let checked: Awaited<ReturnType<Tool["check"]>>;
  try {
    checked = await tool.check(edited ? approval.args : request.args);
    if (checked.issues) return new Refusal(`Invalid arguments for "${name}": ${describeIssues(checked.issues)}.`);
    const { needsApproval } = tool;
    const needed =
      !approval &&
      !run.calls.get(id)?.open &&
      (typeof needsApproval === "function"
        ? await needsApproval(checked.value, toolContext(context, id, context))
        : needsApproval);
    if (!needed) return { tool, args: checked.value, stored };
  } catch (error) {
    context.log.warn({ runId: run.id, tool: name, error: messageOf(error) }, "tool call refused: a check threw");
    return new Refusal(`The call has not been run, because checking it failed: ${messageOf(error)}`);
  }
  context.ask(id, { id: approvalId, kind: "approval", tool: name, args: stored, schema: tool.spec.inputSchema });
  return WAITING;
}

export function missingScopes({ scopes }: Tool, granted: readonly string[] | undefined): readonly string[] {
  return scopes?.filter((scope) => !granted?.includes(scope)) ?? [];
}

function toAction(
  { id, name, json }: Request,
  cleared: Cleared | Refusal,
  settings: Settings,
  context: RunContext,
): Action {
  if (cleared instanceof Refusal) {
    // It was started under code that allowed it. "Not run" could be untrue, so a person must say what became of it.
    const execute = (): Promise<never> => Promise.reject(cleared);
    return {
      call: id,
      name,
      effect: "write",
      args: fromJson(json),
      timeoutMs: settings.toolTimeoutMs,
      retries: 0,
      execute,
    };
  }
  const { tool, args, stored } = cleared;
  return {
    call: id,
    name,
    effect: tool.effect,
    args: stored,
    timeoutMs: tool.timeoutMs ?? settings.toolTimeoutMs,
    retries: 0,
    execute: (abortable) => tool.execute(args, toolContext(context, id, abortable)),
    reconcile: tool.reconcile && ((abortable) => tool.reconcile?.(args, toolContext(context, id, abortable))),
  };
}

/** An idempotent call that fails on a later attempt may have gone through on an earlier one. */
function doubtAbout(id: string, { run }: RunContext): string {
  const call = run.calls.get(id);
  const repeated = call?.stage.name === "running" && call.attempts > 1 && call.open?.effect === "idempotent";
  return repeated ? " An earlier attempt at this call may have taken effect." : "";
}

/** The call has happened, so its result must be journaled even if the user's function throws. */
function stopsRun(tool: Tool | undefined, value: unknown, context: RunContext): boolean {
  try {
    return Boolean(typeof tool?.stopsRun === "function" ? tool.stopsRun(value) : tool?.stopsRun);
  } catch (error) {
    context.log.warn({ runId: context.run.id, tool: tool?.name, error: messageOf(error) }, "stopsRun threw");
    return false;
  }
}
