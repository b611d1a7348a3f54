import { type ErrorCode, type ErrorInfo, TroupeError } from "../machines/error.ts";
import { onCancel } from "../machines/handlers.ts";
import { stamp } from "./entries.ts";
import type { RunState } from "./run-state.ts";
import type { Supervisor } from "./supervisor.ts";

/**
 * Ends a run, whoever owns it and whether or not they are alive. The ending fences the owner: its next append is
 * refused, so no further write can start. A run that has ended stays as it is.
 */
export function cancel(supervisor: Supervisor, id: string, reason: ErrorInfo): Promise<RunState> {
  return supervisor.visit(id, async (journal) => {
    const stored = journal.decide((state) => (state.standing.stage.final ? [] : [stamp(onCancel(reason))]));
    // Work that went on while the ending is being stored would show in this state, but never reach the store.
    supervisor.actorOf(id)?.context.stop(new TroupeError(reason.code as ErrorCode, reason.message));
    await stored;
    return journal.state;
  });
}
