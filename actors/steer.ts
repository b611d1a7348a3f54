import { runEnded } from "./answers.ts";
import type { Entry } from "./entries.ts";
import type { Supervisor } from "./supervisor.ts";

/**
 * Stores a message for the run to read before it next asks its model. It does not wake a paused run. After a handoff
 * the run's own model reads nothing more, so the message goes to whoever took over.
 */
export function steer(supervisor: Supervisor, id: string, message: Entry): Promise<void> {
  return supervisor.visit(id, async (journal) => {
    await journal.decide((state) => {
      if (state.isOver) throw runEnded(state, "it can no longer be steered");
      return state.family.successor === undefined ? [message] : [];
    });
    const { successor } = journal.state.family;
    if (successor === undefined) return;
    // The child is made only once its parent's journal is stored.
    await journal.sync();
    await steer(supervisor, successor, message);
  });
}
