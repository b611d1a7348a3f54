import { isTroupeError, TroupeError } from "../../machines/error.ts";
import { withDueAnswers } from "../journal/due-answers.ts";
import { bytesOf, type Entry, type SignalEntry } from "../journal/entries.ts";
import type { Journal } from "../journal/journal.ts";
import { MAX_STORED_BYTES, tooLarge } from "../journal/read-run.ts";
import type { RunState } from "../journal/run-state.ts";
import type { RunLimits } from "../steps/host.ts";
import { runEnded } from "./ending.ts";
import type { Supervisor } from "./supervisor.ts";

/** Stores a signal in a root's journal, and in the same append gives it to a run of the tree that waits for it. */
export function signal(supervisor: Supervisor, id: string, sent: Omit<SignalEntry, "at">): Promise<void> {
  return supervisor.journals.visit(id, (journal) =>
    deliver(supervisor, journal, (state) => {
      const { parent } = state.created;
      if (parent) throw new TroupeError("INVALID_OPTION", `Run "${id}" is a child. Signal its root, "${parent.root}".`);
      if (sent.key !== undefined && state.waits.signalKeys.has(sent.key)) return [];
      if (state.isOver) throw runEnded(state, "it takes no more signals");
      const entry = { ...sent, at: Date.now() };
      checkRoom(state, entry, supervisor.settings);
      return [entry];
    }),
  );
}

function checkRoom(state: RunState, entry: SignalEntry, { maxSignals, maxRunBytes }: RunLimits): void {
  const refusal = `Run "${state.id}" has no room for this signal`;
  const isAwaited = (): boolean =>
    state.open().some(({ question }) => question.kind === "signal" && question.tool === entry.name);
  if (state.waits.unreceived >= maxSignals && !isAwaited())
    throw new TroupeError(
      "RUN_TOO_LARGE",
      `${refusal}: it holds ${maxSignals} that it has yet to receive, which is the maxSignals. Send it again later, or raise that.`,
    );
  // It is stored a second time when it is received.
  if (state.bytes + 2 * bytesOf(entry) > Math.min(maxRunBytes, MAX_STORED_BYTES)) throw tooLarge(maxRunBytes, refusal);
}

const CANNOT_CONTINUE: ReadonlySet<string> = new Set([
  "UNKNOWN_AGENT",
  "UNKNOWN_VERSION",
  "UNKNOWN_TOOL",
  "UNKNOWN_STEP",
  "GRAPH_CHANGED",
  "CODE_CHANGED",
]);

/** For what must not be lost although this code cannot continue the run. That is then left for code which can. */
export async function deliver(
  supervisor: Supervisor,
  journal: Journal,
  changes: (state: RunState) => readonly Entry[],
): Promise<void> {
  try {
    await supervisor.claims.claim(journal, changes);
  } catch (error) {
    if (!isTroupeError(error) || !CANNOT_CONTINUE.has(error.code)) throw error;
    await journal.decide((state) => withDueAnswers(state, changes(state), supervisor.codec));
  }
}
