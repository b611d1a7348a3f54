import { isDeepStrictEqual } from "node:util";
import { TroupeError } from "../machines/error.ts";
import { onAnswer } from "../machines/handlers.ts";
import { type Codec, type Encoded, type Entry, stamp } from "./entries.ts";
import type { Asked, RunState } from "./run-state.ts";
import type { Supervisor } from "./supervisor.ts";

export type EncodedAnswers = ReadonlyMap<string, Encoded>;

/**
 * Stores all of the answers or none, and wakes the run. They are weighed against the journal in the same conditional
 * append that stores them, which is why of two racing answers one counts.
 */
export function answer(supervisor: Supervisor, id: string, answers: EncodedAnswers): Promise<void> {
  const { codec } = supervisor;
  return supervisor.visit(id, async (journal) => {
    await journal.sync();
    const { state } = journal;
    for (const [asked, given] of newAnswers(state, answers, codec)) {
      const program = supervisor.programFor(state.created.agent, id);
      program.check(state);
      await program.checkAnswer(asked, given);
    }
    await supervisor.claim(journal, (latest) => {
      const at = Date.now();
      const entries = newAnswers(latest, answers, codec).map(
        ([{ question }, given]): Entry => ({ type: "call.answered", id: question.id, answer: given, at }),
      );
      const wake = entries.length > 0 && onAnswer(latest.standing.stage);
      return wake ? [...entries, stamp(wake)] : entries;
    });
  });
}

/** Leaves out answers that the run has been given already. */
function newAnswers(state: RunState, answers: EncodedAnswers, codec: Codec): [Asked, Encoded][] {
  const fresh: [Asked, Encoded][] = [];
  for (const [id, given] of answers) {
    const asked = state.questions.get(id);
    if (!asked) throw unknownPending(state, id);
    if (asked.answer === undefined) {
      if (state.standing.stage.final) throw runEnded(state, "it takes no more answers");
      fresh.push([asked, given]);
    } else if (!isDeepStrictEqual(codec.decode(asked.answer), codec.decode(given))) {
      throw new TroupeError(
        "ALREADY_ANSWERED",
        `"${id}" of run "${state.id}" has been answered differently already. Get the run to see how it went on.`,
      );
    }
  }
  return fresh;
}

export function runEnded(state: RunState, consequence: string): TroupeError {
  return new TroupeError(
    "RUN_ENDED",
    `Run "${state.id}" has ended as ${state.standing.stage.name}${state.error ? ` (${state.error.code})` : ""}: ${consequence}.`,
  );
}

function unknownPending(state: RunState, id: string): TroupeError {
  const ids =
    state
      .open()
      .map(({ question }) => `"${question.id}"`)
      .join(", ") || "nothing";
  return new TroupeError("UNKNOWN_PENDING", `Run "${state.id}" has no pending item "${id}". It waits on ${ids}.`);
}
