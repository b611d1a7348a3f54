import { unless } from "../../machines/error.ts";
import { onAnswer } from "../../machines/handlers.ts";
import { type Encoded, type Entry, stamp } from "../journal/entries.ts";
import { parentsId } from "../journal/family.ts";
import type { Journal } from "../journal/journal.ts";
import type { RunState } from "../journal/run-state.ts";

type WithJournal = (id: string, work: (journal: Journal) => Promise<RunState>) => Promise<RunState>;

/**
 * Stores a ruling that was made elsewhere as the answer to a run's question, which may not have been asked yet. Like
 * any answer it goes to the root, which this gives unless the tree is gone. It needs no agent's code.
 */
export async function passRuling(
  withJournal: WithJournal,
  id: string,
  question: string,
  answerFor: (userId: string | undefined) => Encoded,
): Promise<RunState | undefined> {
  const parentOf = ({ created: { parent } }: RunState): typeof parent =>
    parent?.remoteId === undefined ? parent : undefined;
  const answering = (state: RunState): Entry[] => {
    if (parentOf(state) || state.isOver || state.isAnswered(question)) return [];
    const wake = onAnswer(state.standing.stage);
    const answer = answerFor(state.created.userId);
    return [{ type: "call.answered", id: question, answer, at: Date.now() }, ...(wake ? [stamp(wake)] : [])];
  };
  const run = await withJournal(id, (journal) => journal.decide(answering).then(() => journal.state)).catch(
    unless("UNKNOWN_RUN", "RUN_PRUNED"),
  );
  const parent = run && !run.isOver && parentOf(run);
  return parent ? passRuling(withJournal, parent.id, parentsId(parent.key, question), answerFor) : run;
}
