import {
  type CallResult,
  type Entry,
  isForParentOnly,
  type PendingKind,
  type Question,
  type RecordKey,
  type RunState,
  shapeOf,
  shownInput,
  taskViews,
  unknownEffectsOf,
  WITHHELD,
} from "../../../actors/index.ts";
import { codec } from "../../base/codec.ts";
import type { Message, Reply } from "../../models/model.ts";
import { addTurn, contentOf, parseArguments, replyKey, steersKey } from "../../pipeline/conversation.ts";
import { isGraphRun, stepOptionsOf } from "../../pipeline/state.ts";
import { notesOn } from "../../tools/call.ts";
import { toText } from "../../tools/result.ts";
import { childAnswerKey, passedReply, passedSteers } from "../safety/passed.ts";
import { isUnderPolicies, redaction } from "../safety/redaction.ts";

/** The record of the input as the model saw it: its text, or `true` if that is the run's own input. */
export const INPUT_KEY: RecordKey<string | true> = "turn:input";
/** The record of the text that stands for an answer which is not text, or has had real values put back in. */
export const ANSWER_KEY: RecordKey<string> = "turn:answer";
/** The record of how many turns the summary that the turn first read stood for. One may come at any moment. */
export const SUMMARISED_KEY: RecordKey<number> = "turn:summarised";
/** The record of the memories and passages that the turn adds to its session's requests. */
export const SHOWN_KEY = "turn:shown";

/** How many of its tasks the note on an unfinished graph or plan lists. */
const MAX_TASKS_NAMED = 50;

const NOT_RUN = "This call has not been run.";
const UNKNOWN = "This call was interrupted, and its outcome is unknown: it may or may not have taken effect.";
const HANDED_OUT = "This call was handed to the caller, and has no result: it may or may not have taken effect.";
const UNDER_WAY: CallResult = { content: "This call has no result yet." };
const PART_DONE = "This call has not finished. What it has done so far has taken effect.";

const AWAITED: Readonly<Record<PendingKind, string>> = {
  approval: "approval",
  input: "input",
  external: "its result",
  outcome_unknown: "a person",
  timer: "its time",
  signal: "a signal",
};

/** A settled run as later turns see it. It needs no agent's code, because any runtime may cancel a run. */
export function transcriptOf(run: RunState, input = inputOf(run), reader: "model" | "person" = "model"): Message[] {
  if (input === undefined) return [];
  const messages: Message[] = [{ role: "user", content: contentOf(input, stepOptionsOf(run.created).attachments) }];
  const succeeded = run.standing.stage.name === "SUCCEEDED";
  let steersRead = 0;
  let last: Reply | undefined;
  const addSteers = (total: number): void => {
    for (const content of passedSteers(run).slice(steersRead, total)) messages.push({ role: "user", content });
    steersRead = total;
  };

  for (let turn = 1; ; turn++) {
    addSteers(run.records.get(steersKey(turn)) ?? steersRead);
    const written = run.records.get(replyKey(turn));
    if (!written) break;
    const reply = passedReply(run, turn, written);
    last = reply;
    const ids = reply.toolCalls.map((_, index) => `${turn}.${index + 1}`);
    // A reply that led to no call is a draft of the answer, which no guard has passed.
    const isDraft = ids.length === 0 || (succeeded && !ids.some((id) => run.calls.has(id)));
    // The calls that a fork has inherited were made once, and a model has read them in its origin's turn.
    const isInherited = ids.every((id) => run.calls.get(id)?.firstRun !== undefined);
    if (isDraft || (isInherited && reader === "model")) continue;
    const requests = reply.toolCalls.map((call) =>
      reader === "model" ? parseArguments(call) : { json: call.arguments.trim() || "{}" },
    );
    const results = ids.map((id) => (reader === "person" && isUnderWay(id, run) ? UNDER_WAY : resultFor(id, run)));
    addTurn(messages, reply, requests, results);
  }

  if (succeeded) addSteers(run.steers.length);
  const content = succeeded ? answerOf(run) : noteOn(run);
  // What a provider's own tools found for the answer is in its reply, and later turns may ask about it.
  const opaque = last?.toolCalls.length === 0 && last.text === content ? last.opaque : undefined;
  // Some providers refuse an empty message.
  messages.push({
    role: "assistant",
    content: content || "[This turn ended with an empty answer.]",
    ...(opaque?.toolChars ? { opaque } : undefined),
  });
  return messages;
}

/** A run's conversation so far, for a person. Its input is the one that the Run shows, and not the one given. */
export function conversationOf(run: RunState): Message[] {
  const messages = transcriptOf(run, inputOf(run) ?? toText(shownInput(run, codec, redaction)).text, "person");
  // The last is a note for later turns, unless it is the answer.
  const said = run.standing.stage.name === "SUCCEEDED" ? messages : messages.slice(0, -1);
  // A child's own words have not been through its parent's policies.
  if (!isForParentOnly(run)) return said;
  return said.map((one) => (one.role === "assistant" && one.content ? { ...one, content: WITHHELD } : one));
}

/** The answers that `outputSchema` refused in a run's last try. Policies have read none of them, so then there are none. */
export function refusedAnswersOf(run: RunState, entries: readonly Entry[]): Message[] {
  if (isUnderPolicies(run)) return [];
  const lastTry = entries.slice(entries.findLastIndex(({ type }) => type === "run.retried") + 1);
  const discarded = new Set(lastTry.flatMap((entry) => (entry.type === "discarded" ? entry.key : [])));
  const replies = new Map<string, Reply>();
  for (const entry of lastTry)
    if (entry.type === "recorded" && discarded.has(entry.key)) replies.set(entry.key, entry.value as Reply);
  return Array.from(replies.values(), ({ text }) => ({ role: "assistant", content: text }));
}

/** Whether a call is being made or is about to be, with nothing asked of anyone. */
function isUnderWay(id: string, run: RunState): boolean {
  if (run.standing.stage.final || run.calls.get(id)?.result) return false;
  return !run.open().some(({ call }) => call === id);
}

export function givenInputOf({ created }: RunState): string {
  return toText(codec.decode(created.input)).text;
}

/** An input that the guards have not passed is never shown to a model. A graph has no such guards. */
function inputOf(run: RunState): string | undefined {
  const stored = run.records.get(INPUT_KEY);
  if (typeof stored === "string") return stored;
  return stored || isGraphRun(run) || run.created.isWorkflow ? givenInputOf(run) : undefined;
}

function answerOf(run: RunState): string {
  const output = codec.decode(run.output) ?? "";
  if (typeof output === "string" && !isUnderPolicies(run)) return output;
  return run.records.get(ANSWER_KEY) ?? (isUnderPolicies(run) ? "" : toText(output).text);
}

function resultFor(id: string, run: RunState): CallResult {
  const call = run.calls.get(id);
  const content = run.records.get(childAnswerKey(id));
  const note = call?.result ? call.result.note : notesOn(id, {}, run, isUnderPolicies(run));
  if (call?.result && content !== undefined) return { content, isError: call.result.isError, note };
  // Such a result is the answer, and only the guarded answer is kept.
  if (call?.result)
    return call.result.stops ? { content: "The call finished, and ended the turn.", note } : call.result;
  const asked = [...run.questions.values()].findLast((one) => one.call === id && !one.fromChild)?.question;
  const fate = whatBecameOf(id, asked, run);
  if (run.standing.stage.final) return { content: fate, isError: true, note };
  return {
    content: `${fate} It is waiting for ${AWAITED[asked?.kind ?? "outcome_unknown"]}. Do not make it again.`,
    note,
  };
}

function whatBecameOf(id: string, asked: Question | undefined, run: RunState): string {
  const open = run.calls.get(id)?.open;
  if (open && open.effect !== "read") return UNKNOWN;
  if (asked?.kind === "external" && asked.effect !== "read") return HANDED_OUT;
  if (run.hasChildren && (run.family.children.has(id) || run.family.madeBy(id).length > 0)) return PART_DONE;
  return open ? "This call was interrupted, and changed nothing." : NOT_RUN;
}

/** Stands in for a missing answer. It leaves out the error's message, which may quote what a guard refused. */
function noteOn(run: RunState): string {
  const { error, standing } = run;
  const tasks = taskViews(run, shapeOf(run) ?? []);
  const unknownEffects = standing.stage.final ? unknownEffectsOf(run, codec) : [];
  const ending = standing.stage.name === "FAILED" ? "failed" : "was cancelled";
  const parts = [
    error ? `This turn ${ending} (${error.code}), with no answer.` : "This turn is paused, and has no answer yet.",
  ];
  if (tasks.length > 0) {
    const names = new Map<string, string[]>();
    for (const task of tasks.slice(0, MAX_TASKS_NAMED))
      names.set(task.status, [...(names.get(task.status) ?? []), task.name]);
    parts.push(`Its tasks: ${toText(names).text}${tasks.length > MAX_TASKS_NAMED ? ", and more" : ""}.`);
  }
  // Their arguments have real values. The calls are in the turn, with placeholders.
  const unknown = isUnderPolicies(run) ? unknownEffects.map(({ tool }) => tool) : unknownEffects;
  if (unknown.length > 0) parts.push(`These may or may not have taken effect: ${toText(unknown).text}.`);
  return `[${parts.join(" ")}]`;
}
