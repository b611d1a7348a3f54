import { runEnded } from "./answers.ts";
import type { Entry } from "./entries.ts";
import type { Supervisor } from "./supervisor.ts";

/** Stores a message for the run to read before it next asks its model. It does not wake a paused run. */
export function steer(supervisor: Supervisor, id: string, message: Entry): Promise<void> {
  return supervisor.visit(id, (journal) =>
    journal.decide((state) => {
      if (state.isOver) throw runEnded(state, "it can no longer be steered");
      return [message];
    }),
  );
}
