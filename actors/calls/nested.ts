import { TroupeError, unless } from "../../machines/error.ts";
import { awaitChild, runChild, type SpawnRequest, spawnRun } from "../children/children.ts";
import type { Seat } from "../dispatch/seat.ts";
import { fingerprintOf } from "../effects/fingerprint.ts";
import { nestedKey } from "../journal/family.ts";
import type { Run } from "../journal/run.ts";
import { type RunContext, WAITING, type Waiting } from "../steps/run-context.ts";
import type { Coroutine, Ended } from "./coroutine.ts";

/** What a function asks of a run. Without a `key`, the run is known by its place among those that have none. */
export type NestedRequest = SpawnRequest & { readonly key?: string | undefined };

/** A child that a function has asked for. `join` makes it, or finds the one that an earlier attempt made. */
export interface NestedChild {
  readonly key: string;
  join(): Promise<Run | Waiting>;
}

/** A task has a `seat` of its own to give back. */
export function nestedChild(coroutine: Coroutine, { key: name, ...asked }: NestedRequest, seat?: Seat): NestedChild {
  const { context, call } = coroutine;
  const key = nestedKey(call, name === undefined ? coroutine.count("run") : coroutine.reserve(name));
  const fingerprint = fingerprintOf(name === undefined ? [asked.agent, asked.input] : [asked.agent]);
  checkIsSameChild(context, key, asked.agent, fingerprint, name);
  return {
    key,
    join() {
      const child = runChild(context, key, asked, seat, fingerprint);
      return seat ? seat.freeWhile(child) : child;
    },
  };
}

/** Makes a child run from inside a call. The call's own time limit stands still meanwhile. */
export function runNested(coroutine: Coroutine, request: NestedRequest, seat?: Seat): Promise<unknown> {
  const { children } = coroutine.context.run.family;
  coroutine.context.checkAgent(request.agent);
  const { key, join } = nestedChild(coroutine, request, seat);
  const ended = (value: Run): Ended => ({
    order: children.get(key)?.order ?? 0,
    outcome: () => ({ type: "result", value }),
  });
  return coroutine.start({
    hasEnded: children.get(key)?.status === "ended",
    advance: () => join().then((settled) => (settled === WAITING ? WAITING : ended(settled))),
  });
}

/** The place of a run that a function starts and does not wait for. */
export function spawnKey(coroutine: Coroutine, name: string | undefined): string {
  return nestedKey(`${coroutine.call}#spawn`, name === undefined ? coroutine.count("spawn") : coroutine.reserve(name));
}

/** Starts a run of its own from inside a call. Whichever attempt has the call's idempotency key finds the same run. */
export function spawnNested(coroutine: Coroutine, request: NestedRequest, idempotencyKey: string): Promise<unknown> {
  coroutine.context.checkAgent(request.agent);
  const place = spawnKey(coroutine, request.key).slice(coroutine.call.length);
  const ended = (value: unknown): Ended => ({ order: 0, outcome: () => ({ type: "result", value }) });
  return coroutine.start({
    hasEnded: true,
    advance: () => spawnRun(coroutine.context, idempotencyKey + place, request).then(ended),
  });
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
