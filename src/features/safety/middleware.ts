import {
  type Attempt,
  type RecordKey,
  type RunContext,
  type RunState,
  recorded,
  WITHHELD,
} from "../../../actors/index.ts";
import { type ErrorInfo, errorFrom, messageOf, TroupeError, toErrorInfo } from "../../../machines/error.ts";
import type { Settings } from "../../base/settings.ts";
import type { Reply, ToolCall } from "../../models/model.ts";
import { parseArguments } from "../../pipeline/conversation.ts";
import type { Middleware } from "../../pipeline/state.ts";
import { passedAnswerKey } from "../../tools/call.ts";
import { asShown, toShortText } from "../../tools/result.ts";
import type { Tool } from "../../tools/tool.ts";
import { blockedBy } from "./apply.ts";
import type { Guard } from "./guard.ts";
import { childAnswerKey, passedReplyKey, passedSteers, shownTextKey } from "./passed.ts";
import { passedSourcesKey } from "./redaction.ts";
import { canStream, restoring, StreamGuard } from "./stream-guard.ts";

/** The record of the error that ends the run once the calls under way have finished. */
const HALT_KEY: RecordKey<ErrorInfo> = "policy:halt";

/** Puts a run's model requests and tool calls under its guard. */
export function middlewareOf(guard: Guard): Middleware {
  const { context, policies, vault } = guard;
  return {
    stream(sink, isJson) {
      const restored = restoring(sink, vault, isJson);
      if (!guard.guardsOutput) return restored;
      return policies.output.every(canStream) ? new StreamGuard(policies.output, vault, restored) : undefined;
    },
    async reply(turn, reply, isAnswer) {
      if (reply.sources) await passSources(guard, turn, reply);
      return isAnswer ? reply : passReply(guard, turn, reply);
    },
    reveal: (value) => vault.restore(value),
    answer: (question, given, editedTool) => passAnswer(guard, question, given, editedTool),
    // Progress is sent at once, with no time to ask a rule.
    progress: ({ message, done, total }) => ({
      message: policies.result.length > 0 ? undefined : vault.mask(message),
      done,
      total,
    }),
    outcome: (call, outcome) => passOutcome(guard, call, outcome),
    afterCalls: () => throwIfHalted(context.run),
    forChildren: () => ({ withholdsText: policies.result.length > 0, heritage: guard.inheritance }),
    steers: () => passedSteers(context.run),
    checkSteers: () => guard.passSteers(),
  };
}

/** A reply that makes calls, as the policies leave it. All its calls are read before any runs. */
async function passReply(guard: Guard, turn: number, reply: Reply): Promise<Reply> {
  const passed = await guard.passOnce(passedReplyKey(turn), async () => {
    const said = reply.text ? await guard.check(reply.text, guard.policies.output, "output") : { passed: "" };
    if (said.stoppedBy?.action === "block") throw blockedBy(said.stoppedBy, "output");
    const toolCalls: ToolCall[] = [];
    for (const call of reply.toolCalls) {
      const { args, fault } = parseArguments(call);
      const left = fault ? args : await passArguments(guard, call.name, args);
      const json = JSON.stringify(left);
      toolCalls.push(json === JSON.stringify(args) ? call : { ...call, arguments: json });
    }
    // Text that only announces a call is not worth a revision.
    const text = said.stoppedBy ? "" : said.passed;
    const shown = guard.vault.restoreText(text);
    if (shown !== text) guard.context.add(recorded(shownTextKey(turn), shown));
    return { text, toolCalls };
  });
  return { ...reply, ...passed };
}

/** What a provider's own tools have found goes to the caller, so a source that the output policies stop is left out. */
function passSources(guard: Guard, turn: number, { sources = [] }: Reply): Promise<unknown> {
  return guard.passOnce(passedSourcesKey(turn), async () => {
    const verdicts = await Promise.all(sources.map((source) => guard.check(source, guard.policies.output, "output")));
    return verdicts.flatMap((verdict) => (verdict.stoppedBy ? [] : [verdict.passed]));
  });
}

/** Rules read the real values that the tool would get. Otherwise a placeholder could carry anything past them. */
async function passArguments(guard: Guard, tool: string, masked: unknown): Promise<unknown> {
  const { policies, vault } = guard;
  if (policies.call.length === 0) return vault.mask(masked);
  const call = { tool, args: vault.restore(masked) };
  const [, args] = await guard.pass([tool, call.args], policies.call, "call", { call });
  return args;
}

/** What a person filled in or edited for a call, with placeholders. Edited arguments are a new call too. */
function passAnswer(guard: Guard, question: string, given: unknown, editedTool?: string): Promise<unknown> {
  return guard.passOnce(passedAnswerKey(question), async () => {
    try {
      const passed = await guard.pass(given, guard.laterInput, "answer");
      return editedTool === undefined ? passed : await passArguments(guard, editedTool, passed);
    } catch (error) {
      halt(guard.context, error);
      throw error;
    }
  });
}

/** A call's result or error, as the policies leave it. The call has happened, so a block is journaled as its outcome. */
async function passOutcome(
  guard: Guard,
  { id, name, tool, args }: { id: string; name: string; tool: Tool | undefined; args: unknown },
  outcome: Attempt,
): Promise<Attempt> {
  const { context, policies, vault } = guard;
  const given = outcome.type === "result" ? asShown(outcome.value) : messageOf(outcome.error);
  try {
    await guard.learnFromChildren();
    let value = given;
    if (isFromPerson(id, outcome, context.run)) value = await guard.pass(value, guard.laterInput, "answer");
    value = await guard.pass(value, policies.result, "result", { call: { tool: name, args: vault.restore(args) } });
    if (guard.guardsOutput && tool?.delegate && !tool.stopsRun) await passForHistory(guard, id, value);
    if (value === given) return outcome;
    return outcome.type === "result" ? { type: "result", value } : { type: "error", error: value };
  } catch (error) {
    halt(context, error);
    const notice = outcome.type === "result" ? "finished, so do not repeat it, but its result" : "gave an error, which";
    return { type: "result", value: `The call ${notice} is withheld.` };
  }
}

/** The model may work with what its child wrote, but people read the history. */
async function passForHistory(guard: Guard, call: string, answer: unknown): Promise<void> {
  const verdict = await guard.check(answer, guard.policies.output, "output");
  if (!verdict.stoppedBy && verdict.passed === answer) return;
  const { maxResultChars } = guard.context.settings as Settings;
  const content = toShortText(verdict.stoppedBy ? WITHHELD : verdict.passed, maxResultChars);
  guard.context.add(recorded(childAnswerKey(call), content));
}

/** A supplied result is a person's words, and so may be the error of a call that somebody has answered about. */
function isFromPerson(id: string, outcome: Attempt, { questions }: RunState): boolean {
  return [...questions.values()].some(
    ({ call, answer, fromChild, question: { kind } }) =>
      call === id &&
      answer !== undefined &&
      !fromChild &&
      (kind === "external" || kind === "outcome_unknown" || outcome.type === "error"),
  );
}

/** Fails the run once its other calls have finished. To fail it at once would leave their outcomes unknown. */
function halt(context: RunContext, error: unknown): void {
  context.throwIfStopped();
  const info = error instanceof TroupeError ? toErrorInfo(error) : UNREADABLE;
  if (!context.run.records.has(HALT_KEY)) context.add(recorded(HALT_KEY, info));
}

const UNREADABLE: ErrorInfo = {
  code: "POLICY_FAILED",
  message: "The policies could not read a call's result or answer, so nothing was let through. Make it plainer data.",
};

function throwIfHalted({ records }: RunState): void {
  const error = records.get(HALT_KEY);
  if (error) throw errorFrom(error);
}
