import { TroupeError } from "../../machines/error.ts";
import { refTo } from "../children/children.ts";
import type { Entry } from "../journal/entries.ts";
import { bytesOf } from "../journal/entries.ts";
import { MAX_STORED_BYTES, tooLarge } from "../journal/read-run.ts";
import { isRedacted } from "../journal/run.ts";
import type { RunState } from "../journal/run-state.ts";
import type { RunLimits } from "../steps/host.ts";
import { runEnded } from "./ending.ts";
import type { Supervisor } from "./supervisor.ts";

export type Steering = Extract<Entry, { type: "run.steered" }>;

/**
 * Stores a message for the run to read before it next asks its model. It does not wake a paused run. After a handoff
 * the run's own model reads nothing more, so the message goes to whoever took over. `check` may refuse it.
 */
export function steer(
  supervisor: Supervisor,
  id: string,
  message: Steering,
  check: (state: RunState) => void,
): Promise<void> {
  return supervisor.journals.visit(id, async (journal) => {
    await journal.decide((state) => {
      if (message.key !== undefined && state.steeringKeys?.has(message.key)) return [];
      if (state.isOver) throw runEnded(state, "it can no longer be steered");
      if (state.family.successor !== undefined) return [];
      check(state);
      checkRoom(state, message, supervisor.settings);
      return [message];
    });
    const { family, steeringKeys } = journal.state;
    const successor = family.children.get(family.successor ?? "");
    if (!successor || steeringKeys?.has(message.key ?? "")) return;
    if (successor.isRemote && isRedacted(journal.state, supervisor.presenter.redaction)) {
      const reason = `Run "${id}" has handed over to the remote agent "${successor.agent}", where its checks do not reach`;
      throw new TroupeError("FORBIDDEN", `${reason}, so it can no longer be steered.`);
    }
    // The child is made only once its parent's journal is stored.
    await journal.sync();
    await supervisor.executor.steer(refTo(successor, journal.state), message.text, message.key);
  });
}

function checkRoom(state: RunState, message: Steering, { maxInputBytes, maxRunBytes }: RunLimits): void {
  const refusal = `Run "${state.id}" has no room for this message`;
  const said = state.steers.reduce((sum, text) => sum + Buffer.byteLength(text), Buffer.byteLength(message.text));
  if (said > maxInputBytes) {
    const reason = `its steering messages would come to more than the maxInputBytes of ${maxInputBytes}`;
    throw new TroupeError("RUN_TOO_LARGE", `${refusal}: ${reason}. Start a new run, or raise that.`);
  }
  if (state.bytes + bytesOf(message) > Math.min(maxRunBytes, MAX_STORED_BYTES)) throw tooLarge(maxRunBytes, refusal);
}
