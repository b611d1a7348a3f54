import { isSettledByRuntime, type Log, type Pending, type Run } from "../../../actors/index.ts";
import { type ErrorInfo, isTroupeError, messageOf, toErrorInfo } from "../../../machines/error.ts";
import { toText } from "../../tools/result.ts";

export interface ErrorReply {
  readonly error: ErrorInfo;
}

/** What a caller is told of a failure. An unforeseen one may say anything, so its text stays in the log. */
export function toErrorReply(error: unknown, log: Log): ErrorReply {
  if (isTroupeError(error)) return { error: toErrorInfo(error) };
  log.error({ error: messageOf(error) }, "a request failed");
  return { error: { code: "TRANSPORT_FAILED", message: "The request failed in the server. See its log." } };
}

/** A run that failed has an `error` too, but every other reply has an `id`. */
export function isErrorReply(reply: object): reply is ErrorReply {
  return "error" in reply && !("id" in reply);
}

const AWAITED: Readonly<Record<Pending["kind"], string>> = {
  approval: "a person's approval",
  input: "input from a person",
  external: "its result from outside",
  outcome_unknown: "a person to say whether it happened",
  timer: "its time",
  signal: "a signal",
};

/** A run that has succeeded or paused, for a caller that reads only text. `where` completes "It can be answered". */
export function inWords({ id, status, output, pending }: Run, where: string): string {
  if (status === "SUCCEEDED") return toText(output ?? "").text;
  const onward = pending.every(isSettledByRuntime)
    ? "It needs no answer, and its result will not come in this conversation."
    : `It can be answered ${where}, and not in this conversation.`;
  return [
    `Run ${id} is paused and stored.`,
    ...pending.map(describeWait),
    `${onward} Asking again would start another run.`,
  ].join("\n");
}

function describeWait(pending: Pending): string {
  const { tool, args, kind, wakeAt } = pending;
  const what = isSettledByRuntime(pending) ? tool : `${tool} ${toText(args ?? {}).text}`;
  return `- ${what} waits for ${AWAITED[kind]}${wakeAt ? `, until ${wakeAt}` : ""}.`;
}
