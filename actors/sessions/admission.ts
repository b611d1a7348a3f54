import type { ErrorInfo } from "../../machines/error.ts";
import { onAdmission } from "../../machines/handlers.ts";
import { stamp } from "../journal/entries.ts";
import type { Journal } from "../journal/journal.ts";
import type { Mailbox } from "./mailbox.ts";

const BUSY: ErrorInfo = {
  code: "SESSION_BUSY",
  message: 'Its session is in the middle of another turn. Send it again later, or use whenBusy: "queue".',
};

/**
 * Gives a run its place in its session, and admits or rejects one that is new. The process that made the run and the
 * one that claims it may both do this.
 */
export async function admit(mailbox: Mailbox, journal: Journal, isOwner: boolean): Promise<void> {
  const { state } = journal;
  const isUndecided = (): boolean => state.standing.stage.name === "PENDING" && !state.isOver;
  // The run is stored first: whoever finds its place in the queue will look for it.
  const joined = await journal.guard(mailbox.join(state, () => (journal.exists ? undefined : journal.commit())));
  const entry = stamp(onAdmission(joined ? undefined : BUSY));
  if (!joined || !isOwner) await journal.decide(() => (isUndecided() ? [entry] : []));
  else if (isUndecided()) journal.add(entry);
}
