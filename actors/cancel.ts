import { type ErrorCode, type ErrorInfo, TroupeError } from "../machines/error.ts";
import { onAnswer, onCancel } from "../machines/handlers.ts";
import { beginEnding, finishEnding } from "./ending.ts";
import { type Entry, type Lineage, stamp } from "./entries.ts";
import type { RunState } from "./run-state.ts";
import type { Supervisor } from "./supervisor.ts";

/**
 * Ends a run and its children, whoever owns them and whether or not they are alive. The ending fences the owner, so
 * no further write can start. `gently` leaves the ending to a live owner, who first lets writes under way finish.
 */
export function cancel(supervisor: Supervisor, id: string, reason: ErrorInfo, gently = false): Promise<RunState> {
  return supervisor.visit(id, async (journal) => {
    const stored = journal.decide((state) => beginEnding(state, stamp(onCancel(reason)), gently));
    // Work that went on while the ending is being stored would show in this state, but never reach the store.
    if (!gently) supervisor.actorOf(id)?.context.stop(new TroupeError(reason.code as ErrorCode, reason.message));
    await stored;
    if (!gently || journal.state.standing.owner === undefined) await finishEnding(journal, supervisor);
    return journal.state;
  });
}

/** Tells a parent that its paused child has been cancelled behind its back, so that it goes on without it. */
export function wakeParent(supervisor: Supervisor, { id, key }: Lineage): Promise<void> {
  return supervisor.visit(id, (journal) =>
    journal.decide((state): Entry[] => {
      if (state.family.children.get(key)?.status !== "paused" || state.standing.stage.final) return [];
      const wake = onAnswer(state.standing.stage);
      return [{ type: "child.woken", child: key }, ...(wake ? [stamp(wake)] : [])];
    }),
  );
}
