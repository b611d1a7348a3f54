import type { ErrorInfo } from "../../machines/error.ts";
import { onAnswer, onCancel } from "../../machines/handlers.ts";
import { type Entry, type Lineage, stamp } from "../journal/entries.ts";
import { parentsId } from "../journal/family.ts";
import type { RunState } from "../journal/run-state.ts";
import { beginEnding, finishEnding } from "./ending.ts";
import type { Supervisor } from "./supervisor.ts";

/**
 * Ends a run and its children, whoever owns them and whether or not they are alive. The ending fences the owner, so
 * no further write can start. `gently` leaves the ending to a live owner, who first lets writes under way finish.
 */
export function cancel(supervisor: Supervisor, id: string, reason: ErrorInfo, gently = false): Promise<RunState> {
  return supervisor.journals.visit(id, async (journal) => {
    const stored = journal.decide((state) => beginEnding(state, stamp(onCancel(reason)), gently));
    if (!gently) supervisor.actorOf(id)?.send({ type: "cancelled", reason });
    await stored;
    if (!gently || journal.state.standing.owner === undefined) await finishEnding(journal, supervisor);
    return journal.state;
  });
}

/**
 * Tells a child's ancestors that it has been cancelled behind their backs, so that they drop its questions and go on.
 * The parent comes first: whoever is woken must find the run below it awake.
 */
export async function wakeParent(supervisor: Supervisor, { id, key }: Lineage, below = ""): Promise<void> {
  const prefix = parentsId(key, below);
  const next = await supervisor.journals.visit(id, async (journal) => {
    await journal.decide((state): Entry[] => {
      const child = state.family.children.get(key);
      if (!child || child.status === "ended" || state.isOver) return [];
      const closed = [...child.asked].filter((asked) => asked.startsWith(prefix));
      const wake = onAnswer(state.standing.stage);
      return [{ type: "child.woken", child: key, closed }, ...(wake ? [stamp(wake)] : [])];
    });
    return journal.state.created.parent;
  });
  if (next) await wakeParent(supervisor, next, prefix);
}
