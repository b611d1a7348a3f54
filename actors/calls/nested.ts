import { TroupeError, unless } from "../../machines/error.ts";
import { awaitChild, runChild } from "../children/children.ts";
import type { Seat } from "../dispatch/seat.ts";
import { fingerprintOf } from "../effects/fingerprint.ts";
import { nestedKey } from "../journal/family.ts";
import type { Run } from "../journal/run.ts";
import type { ChildRequest } from "../steps/executor.ts";
import type { RunContext } from "../steps/run-context.ts";
import { WAITING, type Waiting } from "../steps/run-context.ts";
import type { Trial } from "./attempt.ts";

/**
 * Makes a child run from inside a call. A function cannot be stored, so if the child pauses the call is left behind,
 * and this never resolves. The call's own time limit stands still meanwhile. A task has a `seat` of its own to give back.
 */
export async function runNested(
  context: RunContext,
  call: string,
  attempt: Trial,
  request: ChildRequest & { readonly key?: string | undefined },
  seat?: Seat,
): Promise<Run> {
  const { key: name, ...asked } = request;
  const key = nestedKey(call + attempt.purpose, attempt.beginChild(name));
  try {
    const fingerprint = fingerprintOf(name === undefined ? [asked.agent, asked.input] : [asked.agent]);
    checkIsSameChild(context, key, asked.agent, fingerprint, name);
    const child = runChild(context, key, asked, seat, fingerprint);
    const settled = await (seat ? seat.freeWhile(child) : child);
    attempt.endChild(settled === WAITING);
    if (settled !== WAITING) return settled;
  } catch (error) {
    attempt.endChild(false);
    // A function that has returned without waiting for its child would not catch this, and the process would end.
    if (!attempt.hasReturned) throw error;
  }
  return new Promise(() => {});
}

/** A function that starts again may ask for other children, and must not be handed the old ones' results as theirs. */
function checkIsSameChild(context: RunContext, key: string, agent: string, fingerprint: string, name?: string): void {
  const { children, origins } = context.run.family;
  const stored = children.get(key);
  const request = (stored ?? origins.get(key))?.request;
  if ((request ?? fingerprint) === fingerprint && (stored?.agent ?? agent) === agent) return;
  throw new TroupeError(
    "CHILD_MISMATCH",
    name === undefined
      ? `This call has started again, and now asks "${agent}" for something other than it did at the same place before. ` +
          "Name each child, so that it is found by that name: context.run(agent, input, { key })."
      : `The key "${name}" names a child run of another agent than "${agent}". Use a new key.`,
  );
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
