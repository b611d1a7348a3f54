import { messageOf, TroupeError } from "../../machines/error.ts";
import { onCancel } from "../../machines/handlers.ts";
import type { Ending } from "../../machines/run.ts";
import { refTo, reportOn } from "../children/children.ts";
import { markOpenEffectsUnknown } from "../effects/unknown.ts";
import { nextWakeAt } from "../journal/due-answers.ts";
import { type Encoded, type Entry, stamp, type TransitionEntry } from "../journal/entries.ts";
import type { Child } from "../journal/family.ts";
import type { Journal } from "../journal/journal.ts";
import type { RunState } from "../journal/run-state.ts";
import { WORKFLOW_CALL } from "../journal/task-view.ts";
import type { Host } from "../steps/host.ts";
import { cutOffCalls } from "../steps/spending.ts";

/**
 * The entry with which a run begins to end. With no child left to stop and no effect left open, that is the
 * ending itself. Otherwise it is the intent, so that whoever finds the run after a crash sees it through.
 */
export function beginEnding(state: RunState, ending: TransitionEntry, gently = false): Entry[] {
  if (state.standing.stage.final || (state.stopping && (gently || !state.stopping.gently))) return [];
  const mustWait =
    (state.hasChildren && state.family.unfinished().length > 0) ||
    state.openEffects().length > 0 ||
    (gently && state.standing.owner !== undefined);
  const entry: Entry = mustWait ? { type: "run.stopping", ending: ending as Ending<Encoded>, gently } : ending;
  // A gentle stop lets a call finish.
  return ending.type === "run.succeeded" || gently ? [entry] : [...cutOffCalls(state), entry];
}

/**
 * Cancels the children of a run that is stopping, marks its open effects as unknown, and then ends it. Any number of
 * processes may do this at once.
 */
export async function finishEnding(journal: Journal, host: Host): Promise<void> {
  const { state } = journal;
  const { stopping } = state;
  if (!stopping || state.standing.stage.final) return;
  const stop = async (child: Child): Promise<Entry[]> => {
    try {
      return [reportOn(child, await host.executor.cancel(refTo(child, state), stopping.gently), host.codec)];
    } catch (error) {
      if ((error as { code?: string }).code === "STORE_FAILED")
        return journal.guard(Promise.reject((error as Error).cause ?? error));
      // The ending is stored, and whoever next finds the run sees it through.
      if ((error as { code?: string }).code === "RUNTIME_CLOSED") throw error;
      // A child that cannot be reached may still be at work, and the run says so.
      host.log.warn({ runId: state.id, childId: child.id, error: messageOf(error) }, "cannot cancel a child run");
      const unknownEffects = [{ tool: child.agent, args: host.codec.encode({ runId: child.id }, "The child") }];
      return [{ type: "child.ended", child: child.key, status: "RUNNING", usage: child.usage, unknownEffects }];
    }
  };
  const reports = (await Promise.all(state.family.unfinished().map(stop))).flat();
  await journal.guard(markOpenEffectsUnknown(state, host));
  await journal.decide((latest) =>
    latest.standing.stage.final ? [] : [...reports, { ...(latest.stopping ?? stopping).ending, at: Date.now() }],
  );
}

/** Cancels a run that has a question past its time. The time is in the journal, so any process can. */
export async function expireWait(journal: Journal, host: Host): Promise<void> {
  if (expiry(journal.state).length === 0) return;
  await journal.decide(expiry);
  await finishEnding(journal, host);
}

function expiry(state: RunState): Entry[] {
  const question = state.firstToExpire();
  if (!question || question.expiresAt > Date.now() || mayHaveLostRace(state, question)) return [];
  const message = `Nobody answered the ${question.kind} for "${question.tool}" by ${new Date(question.expiresAt).toISOString()}.`;
  return beginEnding(state, stamp(onCancel({ code: "WAIT_EXPIRED", message })));
}

/** Only a workflow's code can tell whether it still waits for an approval, and it does so when it next pauses. */
function mayHaveLostRace(state: RunState, { id, expiresAt }: { id: string; expiresAt: number }): boolean {
  if (!id.includes(`${WORKFLOW_CALL}:approval:`)) return false;
  return state.standing.stage.name !== "PAUSED" || nextWakeAt(state) < expiresAt;
}

export function runEnded(state: RunState, consequence: string): TroupeError {
  if (!state.standing.stage.final) return new TroupeError("RUN_ENDED", `Run "${state.id}" is ending: ${consequence}.`);
  return new TroupeError(
    "RUN_ENDED",
    `Run "${state.id}" has ended as ${state.standing.stage.name}${state.error ? ` (${state.error.code})` : ""}: ${consequence}.`,
  );
}
