import { unless } from "../machines/error.ts";
import type { Trial } from "./attempt.ts";
import { awaitChild, runChild } from "./children.ts";
import type { ChildRequest } from "./executor.ts";
import type { Run } from "./run.ts";
import type { RunContext } from "./run-context.ts";
import type { Seat } from "./seat.ts";
import { WAITING, type Waiting } from "./waiting.ts";

/** A child that a user's function makes is known by its call and its place among that call's children. */
function keyOf(call: string, place: number): string {
  return `${call}#${place}`;
}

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
  const child = runChild(context, keyOf(call + attempt.purpose, attempt.beginChild()), request);
  const settled = await (seat ? seat.freeWhile(child) : child).catch((error) => {
    attempt.endChild(false);
    throw error;
  });
  attempt.endChild(settled === WAITING);
  return settled === WAITING ? new Promise(() => {}) : settled;
}

/** Sees through the unfinished children of a call that was left behind, before the call itself is taken up again. */
export async function awaitNested(context: RunContext, call: string): Promise<Waiting | undefined> {
  const waits: Promise<Run | Waiting | undefined>[] = [];
  for (let place = 1; ; place++) {
    const child = context.run.family.children.get(keyOf(call, place));
    if (!child) break;
    // A crash may have come between the entry that tells of a child and the child itself.
    if (child.status !== "ended") waits.push(awaitChild(context, child).catch(unless("UNKNOWN_RUN")));
  }
  return (await Promise.all(waits)).includes(WAITING) ? WAITING : undefined;
}
