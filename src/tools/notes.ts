import { type CallOutcome, type Encoded, isUnderPolicies, type RunState } from "../../actors/index.ts";
import { codec } from "../base/codec.ts";
import type { Approval } from "./answers.ts";
import { toText } from "./result.ts";

/** How much of a call's arguments a note quotes. */
const MAX_QUOTED_CHARS = 10_000;

const MAY_HAVE_HAPPENED = "The call may have taken effect all the same.";

/** What a model must be told beside a call's result, or it would draw a false conclusion from its own request. */
export function notesOn(id: string, { isDoubtful, earlier }: Partial<CallOutcome>, run: RunState): string | undefined {
  if (!isDoubtful && !earlier && run.questions.size === 0) return undefined;
  const notes = [
    noteOnEdits(id, run),
    isDoubtful && MAY_HAVE_HAPPENED,
    earlier?.isTold && noteOnEarlier(earlier.args, run),
  ];
  return notes.filter(Boolean).join(" ") || undefined;
}

/** The record of what a person gave in answer to a question, as the policies left it. */
export function passedAnswerKey(question: string): string {
  return `policy:answer:${question}`;
}

function noteOnEdits(id: string, run: RunState): string | undefined {
  const question = `${id}:approval`;
  const approval = codec.decode(run.questions.get(question)?.answer) as Approval | undefined;
  if (!approval?.approve || approval.args === undefined) return undefined;
  const args = isUnderPolicies(run)
    ? codec.decode(run.records.get(passedAnswerKey(question)) as Encoded)
    : approval.args;
  return args === undefined
    ? "An approver changed its arguments."
    : `An approver changed its arguments to ${quote(args)}.`;
}

/** Another run's arguments have not passed this one's policies. */
function noteOnEarlier(args: Encoded | undefined, run: RunState): string {
  const made =
    args === undefined || isUnderPolicies(run) ? "perhaps with other arguments" : `with ${quote(codec.decode(args))}`;
  return `This was done earlier, ${made}, and has not been done again. The result is that call's.`;
}

function quote(args: unknown): string {
  return toText(args).text.slice(0, MAX_QUOTED_CHARS).toWellFormed();
}
