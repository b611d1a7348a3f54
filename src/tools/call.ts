import {
  type Action,
  type Attempt,
  type CallOutcome,
  type CallResult,
  type Encoded,
  elapsedMs,
  fingerprintOf,
  handOut,
  perform,
  type RecordKey,
  type Ruling,
  type RunContext,
  type RunState,
  settleHandedOut,
  type Trial,
  toAttempt,
  together,
  WAITING,
  type Waiting,
} from "../../actors/index.ts";
import { messageOf } from "../../machines/error.ts";
import { codec, fromJson } from "../base/codec.ts";
import type { Approval } from "./answers.ts";
import { ask, type CallRequest, type Cleared, clear, Refusal } from "./clearance.ts";
import { allowChanges, type CallSetting, hasReadState, toolContext, withChanges } from "./context.ts";
import { delegate } from "./delegate.ts";
import { attemptIn, toErrorResult, toResult, toText, tryToEncode } from "./result.ts";
import type { Tool, ToolContext } from "./tool.ts";

/** Runs one turn's calls side by side, but for `sequential` ones, and gives their results in call order. */
export async function callTools(
  requests: readonly CallRequest[],
  setting: CallSetting,
  context: RunContext,
): Promise<CallResult[] | Waiting> {
  for (const group of groupsOf(requests)) {
    context.group = group;
    const done = await (group.length === 1
      ? callTool(group[0] as CallRequest, setting, context)
      : together(
          context,
          group.map((request) => () => callTool(request, setting, context)),
        ));
    setting.middleware.afterCalls?.();
    if (done === WAITING) return WAITING;
  }
  return requests.map(({ id }) => context.run.calls.get(id)?.result as CallResult);
}

export function isHandoff({ tool }: CallRequest): boolean {
  return tool?.delegate?.input === "conversation";
}

function groupsOf(requests: readonly CallRequest[]): (readonly CallRequest[])[] {
  if (requests.length === 1) return [requests];
  const groups: CallRequest[][] = [];
  // A handoff goes last, so that whoever takes over knows what the other calls did.
  for (const request of requests.toSorted((a, b) => Number(isHandoff(a)) - Number(isHandoff(b)))) {
    const last = groups.at(-1);
    if (last && !request.tool?.sequential && !last[0]?.tool?.sequential) last.push(request);
    else groups.push([request]);
  }
  return groups;
}

/** In place of a result that is another user's, or has been forgotten. */
const DONE_EARLIER = "This has been done already, so it has not been done again. Its result is not available.";

/** The context of a call's latest attempt. Only its changes count. */
interface Latest {
  given: ToolContext | undefined;
}

/** The one way to a tool, for new, approved and recovered calls alike: check, run, normalise, journal. */
async function callTool(
  request: CallRequest,
  setting: CallSetting,
  context: RunContext,
): Promise<CallResult | Waiting> {
  const { id, name, tool } = request;
  const known = context.run.calls.get(id);
  if (known?.result) return known.result;
  if (known?.stage.name === "waiting" || known?.stage.name === "unknown") return WAITING;

  const cleared = await clear(request, setting, context);
  if (cleared === WAITING) return WAITING;

  const startedAt = performance.now();
  const latest: Latest = { given: undefined };
  const reached = await outcomeOf(request, cleared, setting, context, latest);
  if (reached === WAITING) return WAITING;
  if (reached.stored) {
    const result = await passStored(request, reached.stored, setting);
    context.add({ type: "call.finished", call: id, tool: name, result });
    return result;
  }
  const { isUnknown, earlier } = reached;
  let outcome: Attempt = earlier?.isTold === false ? { type: "result", value: DONE_EARLIER } : reached;
  const ms = elapsedMs(startedAt);
  const reviewed = setting.agent.hooks?.afterTool || tool?.stopsRun;
  let stops = false;
  // A call that would be refused now may still have an outcome from a person, and no outcome gets round the hooks.
  if (tool && reviewed && !(outcome.type === "error" && outcome.error instanceof Refusal)) {
    const call = cleared instanceof Refusal ? { tool, args: request.args, userInput: undefined } : cleared;
    [outcome, stops] = await review(id, call, outcome, setting, context);
  }

  if (setting.middleware.outcome) outcome = await setting.middleware.outcome(request, outcome);

  const note = notesOn(id, reached, context.run, context.isRedacted);
  const limit = tool?.maxResultChars ?? setting.settings.maxResultChars;
  const maxChars = note === undefined ? limit : Math.max(limit - note.length - "\n[]".length, Math.ceil(limit / 2));
  let result =
    outcome.type === "result"
      ? toResult(outcome.value, maxChars, stops)
      : toErrorResult(messageOf(outcome.error), maxChars);
  if (note !== undefined) result = { ...result, note, isUnknown };
  if (latest.given && outcome.type === "result" && !earlier)
    result = withChanges(result, latest.given, setting.settings.maxInputBytes);
  // A child's answer, or a result that is the run's own, is text that the run's guards have yet to pass.
  const isAnswer = tool?.delegate || (stops && context.isRedacted);
  const withheld = (isAnswer && setting.withholdsText) || undefined;
  context.add({ type: "call.finished", call: id, tool: name, ms, result, withheld });
  return result;
}

/** A replay's stored result goes through today's middleware, which may let less of it reach a model. */
async function passStored(request: CallRequest, stored: CallResult, { middleware }: CallSetting): Promise<CallResult> {
  if (!middleware.outcome) return stored;
  const given = attemptIn(stored);
  const passed = await middleware.outcome(request, given);
  if (passed === given) return stored;
  const { note, state, metadata, stops = false } = stored;
  const result =
    passed.type === "result"
      ? toResult(passed.value, Number.POSITIVE_INFINITY, stops)
      : toErrorResult(messageOf(passed.error), Number.POSITIVE_INFINITY);
  return { ...result, note, state, metadata };
}

function outcomeOf(
  request: CallRequest,
  cleared: Cleared | Refusal,
  setting: CallSetting,
  context: RunContext,
  latest: Latest,
): CallOutcome | Waiting | Promise<CallOutcome | Waiting> {
  const { id, name, json } = request;
  const { toolTimeoutMs } = setting.settings;
  // What the caller did in the tool's place has happened, whatever the checks say now.
  const external = context.run.questions.size > 0 ? context.run.questions.get(`${id}:external`) : undefined;
  if (external?.answer !== undefined) {
    const { effect = "write", args, prints } = external.question;
    const answer = toAttempt(context.codec.decode(external.answer) as Exclude<Ruling, { retry: true }>);
    return settleHandedOut(context, { call: id, name, effect, args, prints, timeoutMs: toolTimeoutMs }, answer);
  }

  if (cleared instanceof Refusal) {
    // A child that has started is seen through, since it may have done things.
    const { delegate: begun } = request.tool ?? {};
    const open = context.run.calls.get(id)?.open;
    if (begun && open) return delegate(id, begun, { name, stored: fromJson(json) }, setting, context);
    if (!open || open.effect === "read") return { type: "error", error: cleared };
    // It was started under code that allowed it. "Not run" could be untrue, so a person must say what became of it.
    const execute = (): Promise<never> => Promise.reject(cleared);
    return perform(context, {
      call: id,
      name,
      effect: "write",
      args: fromJson(json),
      timeoutMs: toolTimeoutMs,
      execute,
    });
  }

  const { tool, args, stored, shown, userInput } = cleared;
  if (tool.delegate) return delegate(id, tool.delegate, { name, stored, shown }, setting, context);
  const { execute, reconcile } = tool;
  const contextFor = (trial: Trial): ToolContext => {
    latest.given = allowChanges(toolContext(setting, context, id, trial, userInput));
    return latest.given;
  };
  const action: Action = {
    call: id,
    name,
    effect: tool.effect,
    args: stored,
    shown,
    prints: tool.effect === "read" ? undefined : printsOf(cleared),
    once: cleared.once,
    timeoutMs: tool.timeoutMs ?? toolTimeoutMs,
    retry: tool,
    execute:
      execute &&
      ((trial) =>
        tool.cache ? executeCached(cleared, tool.cache, setting, contextFor(trial)) : execute(args, contextFor(trial))),
    reconcile:
      reconcile &&
      (async (trial) => {
        // The unknown attempt may be another call's, with other arguments.
        const made = await tool.check(context.codec.decode(trial.subject?.args));
        return made.issues ? undefined : reconcile(made.value, contextFor(trial));
      }),
  };
  if (execute || (action.once && context.sandbox?.wasDone(context.run, action.once, action)))
    return perform(context, action);
  return handOut(context, action, () =>
    ask(context, id, "external", cleared, {
      effect: tool.effect,
      prints: action.prints,
      isClientSide: tool.isClientSide,
    }),
  );
}

/** A call is the same as another with equal arguments, given or parsed, and with the same input from a person. */
function printsOf({ args, stored, userInput, isReshaped }: Cleared): string[] | undefined {
  if (!isReshaped && userInput === undefined) return undefined;
  // What cannot be stored may hide its contents, and would look like any other of its class.
  const forms = [codec.decode(stored), ...(isReshaped && tryToEncode(args) !== undefined ? [args] : [])];
  return forms.map((form) => fingerprintOf(userInput === undefined ? form : [form, userInput]));
}

/** A hit takes the place of `execute` alone: it passes the same checks and hooks, and is journaled, like any result. */
async function executeCached(
  { tool, args, stored, userInput }: Cleared,
  cache: NonNullable<Tool["cache"]>,
  { agent, tenantId, userId, scopes, services }: CallSetting,
  given: ToolContext,
): Promise<unknown> {
  const identity = [
    agent.name,
    agent.version,
    tool.name,
    scopes.toSorted(),
    stored,
    userInput,
    await cache.key?.(args, given),
  ];
  // State is one session's, and changes from call to call.
  const mayKeep = (): boolean => !hasReadState(given);
  const execute = (): unknown => tool.execute?.(args, given);
  return services.tools.results.through({ tenantId, userId }, identity, cache.ttlMs, execute, mayKeep);
}

/** Shows the outcome to `afterTool` and `stopsRun`. The call has happened, so if they throw it still counts as done. */
async function review(
  id: string,
  { tool, args, userInput }: Omit<Cleared, "stored">,
  first: Attempt,
  setting: CallSetting,
  context: RunContext,
): Promise<[Attempt, stops: boolean]> {
  let outcome = first;
  try {
    for (const hook of setting.agent.hooks?.afterTool ?? []) {
      const seen = outcome.type === "result" ? { result: outcome.value } : { error: messageOf(outcome.error) };
      const value = await hook(
        { tool: tool.name, args, ...seen },
        toolContext(setting, context, id, context, userInput),
      );
      if (value !== undefined)
        outcome = outcome.type === "result" ? { type: "result", value } : { type: "error", error: value };
    }
    const { stopsRun } = tool;
    return [
      outcome,
      outcome.type === "result" && Boolean(typeof stopsRun === "function" ? stopsRun(outcome.value) : stopsRun),
    ];
  } catch (error) {
    const shown = context.shownMessage(error);
    const message = `A check on the result of "${tool.name}" threw: ${shown}`;
    context.log.warn({ runId: setting.runId, tool: tool.name, error: shown }, "tool result withheld: a check threw");
    context.emit({ type: "run.warned", code: "HOOK_FAILED", message });
    const notice =
      first.type === "result"
        ? "The call finished, so do not repeat it, but its result"
        : "The call failed, and its error";
    return [{ type: "result", value: `${notice} is withheld.` }, false];
  }
}

/** How much of a call's arguments a note quotes. */
const MAX_QUOTED_CHARS = 10_000;

const MAY_HAVE_HAPPENED = "The call may have taken effect all the same.";

/** What a model must be told beside a call's result, or it would draw a false conclusion from its own request. */
export function notesOn(
  id: string,
  { isUnknown, earlier }: Partial<CallOutcome>,
  run: RunState,
  isRedacted: boolean,
): string | undefined {
  if (!isUnknown && !earlier && run.questions.size === 0) return undefined;
  const notes = [
    noteOnEdits(id, run, isRedacted),
    isUnknown && MAY_HAVE_HAPPENED,
    earlier?.isTold && noteOnEarlier(earlier.args, isRedacted),
  ];
  return notes.filter(Boolean).join(" ") || undefined;
}

/** The record of what a person gave in answer to a question, as the policies left it. */
export function passedAnswerKey(question: string): RecordKey<Encoded> {
  return `policy:answer:${question}`;
}

function noteOnEdits(id: string, run: RunState, isRedacted: boolean): string | undefined {
  const question = `${id}:approval`;
  const approval = codec.decode(run.questions.get(question)?.answer) as Approval | undefined;
  if (!approval?.approve || approval.args === undefined) return undefined;
  const args = isRedacted ? codec.decode(run.records.get(passedAnswerKey(question))) : approval.args;
  return args === undefined
    ? "An approver changed its arguments."
    : `An approver changed its arguments to ${quote(args)}.`;
}

/** Another run's arguments have not passed this one's policies. */
function noteOnEarlier(args: Encoded | undefined, isRedacted: boolean): string {
  const made = args === undefined || isRedacted ? "perhaps with other arguments" : `with ${quote(codec.decode(args))}`;
  return `This was done earlier, ${made}, and has not been done again. The result is that call's.`;
}

function quote(args: unknown): string {
  return toText(args).text.slice(0, MAX_QUOTED_CHARS).toWellFormed();
}
