import { unless } from "../../machines/error.ts";
import { awaitChild, runChild } from "../children/children.ts";
import type { ChildRequest } from "../children/executor.ts";
import { nestedKey } from "../children/family.ts";
import type { RunContext } from "../run/run-context.ts";
import { WAITING, type Waiting } from "../run/waiting.ts";
import type { Seat } from "../scheduling/seat.ts";
import type { Run } from "../state/run.ts";
import type { Trial } from "./attempt.ts";

/**
 * Makes a child run from inside a call. A function cannot be stored, so if the child pauses the call is left behind,
 * and this never resolves. The call's own time limit stands still meanwhile. A task has a `seat` of its own to give back.
 */
export async function runNested(
  context: RunContext,
  call: string,
  attempt: Trial,
  request: ChildRequest,
  seat?: Seat,
): Promise<Run> {
  const child = runChild(context, nestedKey(call + attempt.purpose, attempt.beginChild()), request);
  const settled = await (seat ? seat.freeWhile(child) : child).catch((error) => {
    attempt.endChild(false);
    throw error;
  });
  attempt.endChild(settled === WAITING);
  return settled === WAITING ? new Promise(() => {}) : settled;
}

/** Sees through the unfinished children of a call that was left behind, before the call itself is taken up again. */
export async function awaitNested(context: RunContext, call: string, seat?: Seat): Promise<Waiting | undefined> {
  const waits = context.run.family
    .madeBy(call)
    .filter(({ status }) => status !== "ended")
    // A crash may have come between the entry that tells of a child and the child itself.
    .map((child) => awaitChild(context, child).catch(unless("UNKNOWN_RUN")));
  if (waits.length === 0) return undefined;
  const all = Promise.all(waits);
  return (await (seat ? seat.freeWhile(all) : all)).includes(WAITING) ? WAITING : undefined;
}
