import type { WorkRequest } from "../dispatch/claimer.ts";
import type { RunState } from "../journal/run-state.ts";
import { versionedName } from "../journal/standing.ts";
import type { Host } from "../steps/host.ts";
import type { RunActor } from "./run-actor.ts";

/** The runs that this process owns, by id. */
type Owned = ReadonlyMap<string, RunActor>;

/** Gives up the runs that would start next here. One that is being read here stays, which spares its text the way back. */
export function shareQueued(owned: Owned, { agents, slots }: WorkRequest, { scheduler, bus }: Host): void {
  let left = slots;
  for (const id of scheduler.queuedIds()) {
    const run = owned.get(id);
    if (!run || bus.hasSubscribers(id)) continue;
    const { created, standing } = run.journal.state;
    if (standing.stage.name !== "READY" || created.parent || !agents.includes(versionedName(created))) continue;
    if (left-- <= 0) return;
    run.send({ type: "hand_over", when: "now" });
  }
}

/** Hands each run over once its writes under way have their outcomes, and waits up to `graceMs` for that. */
export function handOverAfterWrites(owned: Owned, graceMs: number): Promise<void> | undefined {
  const leaving = [...owned.values()].filter((run) => !servesWrite(owned, run.journal.state));
  // All of them first, or one might start a call on the worker that another has just left.
  for (const { context } of leaving) context.isLeaving = true;
  for (const run of leaving.toReversed()) run.send({ type: "hand_over", when: "after_writes" });
  if (graceMs <= 0) return undefined;
  return finishWithin(graceMs, () => leaving.filter(({ context }) => !context.isStopped).map((run) => run.left));
}

export function handOverNow(owned: Owned): Promise<unknown> {
  const runs = [...owned.values()];
  for (const run of runs) run.send({ type: "hand_over", when: "now" });
  return Promise.all(runs.map((run) => run.left));
}

/** Whether a write under way here, at any height above the run, cannot finish without it. */
export function servesWrite(owned: Owned, { id, created: { parent } }: RunState): boolean {
  const above = parent && owned.get(parent.id)?.context;
  return above !== undefined && (above.isWritingThrough(id) || servesWrite(owned, above.run));
}

/** Waits until there is no work left, or the time is up. */
export async function finishWithin(ms: number, workLeft: () => readonly Promise<unknown>[]): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  const timeUp = new Promise<true>((resolve) => {
    timer = setTimeout(resolve, ms, true);
  });
  for (let work = workLeft(); work.length > 0; work = workLeft())
    if ((await Promise.race([Promise.allSettled(work), timeUp])) === true) break;
  clearTimeout(timer);
}
