import {
  type Encoded,
  type Entry,
  type Run,
  type RunState,
  type SandboxOutcome,
  shapeOf,
  WORKFLOW_CALL,
} from "../../../../actors/index.ts";
import { errorFrom } from "../../../../machines/error.ts";
import { codec } from "../../../base/codec.ts";
import { passedReply } from "../../../features/safety/passed.ts";
import { parseArguments, replyKey } from "../../../pipeline/conversation.ts";
import { type MadeCall, printOf } from "./calls.ts";

/** Its `args` are as events show them, with placeholders. */
export interface PastCall extends MadeCall {
  /** Its place in its run. */
  readonly call: string;
  /** Of its real arguments. Where the journal does not have those: of those that the model wrote, or of its place. */
  readonly print: string;
  /** A task is in none, and has 0. */
  readonly turn: number;
  /** Absent for one that was cut off because it had lost a race. */
  readonly outcome: SandboxOutcome | undefined;
  /** Where its end stands in the journal. */
  readonly endedAt: number;
  readonly once: string | undefined;
  /** It was not made, because another call had been. */
  readonly isRepeat: boolean;
  /** Events leave its result out. */
  readonly isWithheld: boolean;
}

export interface PastQuestion extends MadeCall {
  readonly id: string;
  readonly call: string;
  answer?: { readonly value: unknown; readonly at: number };
}

export function printOfPlace(call: string): string {
  return `at ${call}`;
}

/** What was asked of the world, in the order in which it began. `remote` has the agents of remote children, by key. */
export function callsIn(
  { state, entries }: { readonly state: RunState; readonly entries: readonly Entry[] },
  local: ReadonlySet<string>,
  remote: ReadonlyMap<string, string | undefined>,
): PastCall[] {
  const begun = new Map<string, Extract<Entry, { type: "call.started" }> | undefined>();
  const ended = new Map<string, number>();
  const contested = new Set<string>();
  for (const [index, entry] of entries.entries()) {
    if (entry.type === "call.started" && !begun.get(entry.call)) begun.set(entry.call, entry);
    else if (entry.type === "task.started" && !begun.has(entry.task)) begun.set(entry.task, undefined);
    else if (entry.type === "call.keyed" || entry.type === "call.lost") contested.add(entry.call);
    else if (entry.type === "task.finished") ended.set(entry.task, index);
    else if (entry.type === "call.finished") {
      ended.set(entry.call, index);
      if (!begun.has(entry.call)) begun.set(entry.call, undefined);
    }
  }

  return [...begun].flatMap(([call, start]): PastCall[] => {
    // A sub-agent is replayed, and what its caller did in a tool's place is an answer.
    if (local.has(call) || state.questions.has(`${call}:external`)) return [];
    const result = state.calls.get(call)?.result;
    const isTask = start ? start.isTask === true : !result;
    const outcome = isTask ? taskOutcome(state, call) : result && { type: "result", value: undefined, stored: result };
    const endedAt = ended.get(call) ?? Number.POSITIVE_INFINITY;
    const known = {
      call,
      turn: isTask ? 0 : Number.parseInt(call, 10),
      outcome: outcome as SandboxOutcome | undefined,
      endedAt,
      once: state.effects.onceKeys.get(call),
      isRepeat: false,
      isWithheld: (entries[endedAt] as { withheld?: boolean } | undefined)?.withheld === true,
    };
    if (start) return [Object.assign(known, asked(start.tool, start.args, start.shown))];
    if (isTask && remote.has(call)) return [{ ...known, ...remoteTask(state, call, remote.get(call), known.outcome) }];
    // Any other that never started was refused, or is a task that only fans out.
    const hasValue = isTask
      ? state.tasks.ended.get(call)?.value !== undefined && outcome?.type === "result"
      : !result?.isError;
    if (!hasValue && !contested.has(call)) return [];
    const repeat = isTask ? { tool: call, args: {}, print: printOfPlace(call) } : askedInReply(state, call);
    return [{ ...known, ...repeat, isRepeat: true }];
  });
}

type Asked = Pick<PastCall, "tool" | "args" | "print">;

function asked(tool: string, real: Encoded, shown: Encoded | undefined): Asked {
  const args = codec.decode(real);
  return { tool, args: shown === undefined ? args : codec.decode(shown), print: printOf({ tool, args }) };
}

function askedInReply(state: RunState, call: string): Asked {
  const [turn, place] = call.split(".").map(Number) as [number, number];
  const reply = state.records.get(replyKey(turn));
  const made = reply && passedReply(state, turn, reply).toolCalls[place - 1];
  const edited = codec.decode(state.questions.get(`${call}:approval`)?.answer) as { args?: unknown } | undefined;
  const { name: tool = call } = made ?? {};
  const args = made && parseArguments(made).args;
  return { tool, args, print: printOf({ tool, args: edited?.args ?? args }) };
}

/** A workflow keeps its child's whole run, with the input. A graph keeps only the output. */
function remoteTask(
  state: RunState,
  call: string,
  agent: string | undefined,
  outcome: SandboxOutcome | undefined,
): Asked & Pick<PastCall, "outcome"> {
  const child = state.created.isWorkflow ? (codec.decode(state.tasks.ended.get(call)?.value) as Run) : undefined;
  // A fork does not inherit a child's agent, but it has the graph's shape.
  const [, kind] = shapeOf(state)?.find(([name]) => name === call.split("[", 1)[0]) ?? [];
  if (!child)
    return { tool: agent ?? kind?.split(" ")[1] ?? call, args: undefined, print: printOfPlace(call), outcome };
  const made = { tool: child.agent, args: child.input };
  const given: SandboxOutcome = child.error
    ? { type: "error", error: errorFrom(child.error) }
    : { type: "result", value: child.output };
  return { ...made, print: printOf(made), outcome: given };
}

function taskOutcome(state: RunState, task: string): SandboxOutcome | undefined {
  const { status, value, error } = state.tasks.ended.get(task) ?? {};
  const given = codec.decode(value);
  if (status === "succeeded") return { type: "result", value: given };
  if (status !== "failed" || !error) return undefined;
  return { type: "error", error: given ? Object.assign(new Error(error.message), given) : errorFrom(error) };
}

/** Without those that were asked from within a call, whose stored result stands for them. */
export function questionsIn(entries: readonly Entry[]): PastQuestion[] {
  const questions = new Map<string, PastQuestion>();
  for (const entry of entries) {
    if (entry.type === "call.waiting" || (entry.type === "wait.started" && entry.call === WORKFLOW_CALL)) {
      const { id, kind, tool, args } = entry.question;
      questions.set(id, { id, call: entry.call, kind, tool, args: codec.decode(args) });
    } else if (entry.type === "call.answered") {
      const question = questions.get(entry.id);
      if (question) question.answer ??= { value: codec.decode(entry.answer), at: entry.at };
    }
  }
  return [...questions.values()];
}
