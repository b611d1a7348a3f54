import { childRunId, type RecordKey, type RunContext, type RunState, recorded } from "../../../actors/index.ts";
import { recordedReply } from "../../models/ask.ts";
import { saidIn, turnsBefore } from "../../pipeline/conversation.ts";
import { shortened } from "../../search/query.ts";
import { toText } from "../../tools/result.ts";
import { passedSteers } from "../safety/passed.ts";
import { transcriptOf } from "../sessions/transcript.ts";
import type { Candidate, MemoryKind } from "./memory.ts";
import type { MemoryState } from "./service.ts";

/** What the model asked for with its tools. Like all else, it is done only once the run has succeeded. */
export type Wish = { readonly remember: Candidate } | { readonly forget: string };

/** What a run leaves in its journal for its follow-up. */
export interface Handover {
  /** Of the follow-ups that a run has made, only the latest has any work. */
  readonly followUp: string;
  readonly said: readonly string[];
  /** The assistant's last words before the run, to which "yes" or "always do that" may refer. */
  readonly before?: string | undefined;
  /** What the run's tools gave. */
  readonly results?: readonly { readonly tool: string; readonly result: string }[];
  readonly answer: string | undefined;
  readonly found: readonly Candidate[];
  /** The kinds that the follow-up has yet to look for. */
  readonly toExtract?: readonly MemoryKind[];
  readonly wishes: readonly Wish[];
}

export const HANDOVER_KEY: RecordKey<Handover> = "memory:handover";
const WISH_PREFIX = "memory:wish:";

export function noteWish(context: RunContext, call: string, wish: Wish): void {
  context.add(recorded(WISH_PREFIX + call, wish));
}

export function wishesOf({ records }: RunState): Wish[] {
  return [...records].flatMap(([key, wish]) => (key.startsWith(WISH_PREFIX) ? (wish as Wish) : []));
}

/** A follow-up ends if its run pauses, rather than wait for days. The answer that resumes the run makes a new id. */
export function followUpId(run: RunState, wakeUps = run.wakeUps): string {
  return childRunId(run, `memory:${wakeUps}`);
}

/** The ids of all the follow-ups that a run may have made. */
export function followUpIds(run: RunState): string[] {
  return run.records.get(HANDOVER_KEY)
    ? Array.from({ length: run.wakeUps + 1 }, (_, wakeUps) => followUpId(run, wakeUps))
    : [];
}

/** No agent's name can have a colon. */
export function followUpName(agent: string): string {
  return `${agent}:memory`;
}

/** The agent whose follow-up has this name, if it is a follow-up's. */
export function agentFollowedBy(name: string): string | undefined {
  const suffix = followUpName("");
  return name.endsWith(suffix) ? name.slice(0, -suffix.length) : undefined;
}

/** How much is read of a message, and of all results together, so that no document is paid for again by each job. */
const MAX_READ_CHARS = 8000;
/** How many of a run's last results are read. */
const MAX_RESULTS = 20;

function clip(text: string, maxChars = MAX_READ_CHARS): string {
  return text.slice(0, maxChars).toWellFormed();
}

export function requestText({ input }: MemoryState): string {
  return clip(toText(input).text);
}

export function saidBefore(state: MemoryState): string | undefined {
  const last = turnsBefore(state).at(-1)?.at(-1);
  return last?.role === "assistant" ? shortened(saidIn(last)) : undefined;
}

/** What memory's jobs read of a run. All of it has passed the run's policies. */
export function exchangeOf(
  state: MemoryState,
  context: RunContext,
): Pick<Handover, "before" | "said" | "results" | "answer"> {
  const written = state.revised ?? (state.answerKey && recordedReply(context, state.answerKey)?.text);
  // What the model wrote has not passed the policies, and an answer may be a tool's or a step's.
  const answer = written && !state.guard ? written : state.output === undefined ? "" : toText(state.output).text;
  return {
    before: saidBefore(state),
    said: [requestText(state), ...passedSteers(context.run).map((text) => clip(text))],
    results: resultsOf(state, context),
    answer: clip(answer) || undefined,
  };
}

function resultsOf({ agent }: MemoryState, { run }: RunContext): Handover["results"] {
  // What memory and knowledge give is stored already, and a copy would outlast its erasure.
  const messages = transcriptOf(run, "")
    .flatMap((message) => (message.role === "tool" && !agent.toolbox.all.get(message.name)?.isInternal ? message : []))
    .slice(-MAX_RESULTS);
  // The shortest come first, and leave what they do not need of their share to the others.
  const shares = new Map<object, number>();
  let room = MAX_READ_CHARS;
  for (const message of messages.toSorted((a, b) => a.content.length - b.content.length)) {
    const share = Math.min(message.content.length, Math.floor(room / (messages.length - shares.size)));
    shares.set(message, share);
    room -= share;
  }
  return messages.map((message) => ({ tool: message.name, result: clip(message.content, shares.get(message)) }));
}
