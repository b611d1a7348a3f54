import type { RunContext } from "../../../actors/index.ts";
import { recordedReply } from "../../models/ask.ts";
import { saidIn, turnsBefore } from "../../pipeline/conversation.ts";
import { shortened } from "../../search/query.ts";
import { toText } from "../../tools/result.ts";
import { passedSteers } from "../safety/passed.ts";
import { transcriptOf } from "../sessions/transcript.ts";
import type { Handover } from "./handover.ts";
import type { MemoryState } from "./service.ts";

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
