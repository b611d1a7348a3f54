import { onCancel } from "../machines/handlers.ts";
import { type Entry, stamp } from "./entries.ts";
import type { Journal } from "./journal.ts";
import type { RunState } from "./run-state.ts";

/** Cancels a run that has a question past its time. The time is in the journal, so any process can. */
export async function expireWait(journal: Journal): Promise<void> {
  if (expiry(journal.state).length > 0) await journal.decide(expiry);
}

function expiry(state: RunState): Entry[] {
  const question = state.firstToExpire();
  if (!question || question.expiresAt > Date.now()) return [];
  const message = `Nobody answered the ${question.kind} for "${question.tool}" by ${new Date(question.expiresAt).toISOString()}.`;
  return [stamp(onCancel({ code: "WAIT_EXPIRED", message }))];
}
