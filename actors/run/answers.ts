import { isDeepStrictEqual } from "node:util";
import { TroupeError } from "../../machines/error.ts";
import { onAnswer } from "../../machines/handlers.ts";
import { type Codec, type Encoded, type Entry, isSettledByRuntime, stamp } from "../journal/entries.ts";
import { type Asked, childsId } from "../journal/family.ts";
import type { RunState } from "../journal/run-state.ts";
import { runEnded } from "./ending.ts";
import { deliver } from "./signal.ts";
import type { Supervisor } from "./supervisor.ts";

export type EncodedAnswers = ReadonlyMap<string, Encoded>;

/** Who gives answers: someone by name, where that is known, or the parent that passes them on. */
interface Answerer {
  readonly by?: string | undefined;
  readonly parentId?: string;
}

/**
 * Stores all of the answers or none, and wakes the run. They are weighed against the journal in the same conditional
 * append that stores them, which is why of two racing answers one counts. A tree has one place for that: its root.
 */
export function answer(
  supervisor: Supervisor,
  id: string,
  answers: EncodedAnswers,
  { by, parentId }: Answerer,
): Promise<void> {
  return supervisor.journals.visit(id, async (journal) => {
    await journal.sync();
    const { parent } = journal.state.created;
    if (parent && parent.id !== parentId && answers.size > 0) {
      throw new TroupeError(
        "INVALID_ANSWER",
        `Run "${id}" is a child. Answer its root, "${parent.root}", which lists what it waits for.`,
      );
    }
    // A parent has stored these already, and the child's own code will see them when it goes on.
    if (!parent || supervisor.programs.has(journal.state.created)) await check(supervisor, journal.state, answers);
    const changes = (latest: RunState): Entry[] => {
      const at = Date.now();
      const entries = newAnswers(latest, answers, supervisor.codec).map(([{ question }, given]): Entry => {
        if (!parent && (question.expiresAt ?? at) < at)
          throw new TroupeError("WAIT_EXPIRED", `"${question.id}" of run "${id}" has expired, and takes no answer.`);
        return { type: "call.answered", id: question.id, answer: given, at, by };
      });
      const wake = entries.length > 0 && onAnswer(latest.standing.stage);
      return wake ? [...entries, stamp(wake)] : entries;
    };
    const areWaits =
      parent &&
      newAnswers(journal.state, answers, supervisor.codec).every(([{ question }]) => isSettledByRuntime(question));
    await (areWaits
      ? deliver(supervisor, journal, changes)
      : supervisor.claims.claim(journal, changes, false, answers));
  });
}

/** An answer for a child is put to the child's own code, where that is here, before the parent stores it. */
async function check(supervisor: Supervisor, state: RunState, answers: EncodedAnswers): Promise<void> {
  const fresh = newAnswers(state, answers, supervisor.codec).filter(([{ question }]) => !isSettledByRuntime(question));
  if (fresh.length === 0) return;
  const program = supervisor.programs.of(state.created, state.id);
  program.check(state, answers);
  // A root is rehearsed when it is claimed, but by the time that a child is, its root has stored the answer.
  if (state.created.parent && state.lastOwner !== supervisor.owner) await program.rehearse?.(state, answers);
  for (const [asked, given] of fresh) {
    await program.checkAnswer(asked, given, state);
    const child = asked.fromChild && state.family.children.get(asked.call);
    if (!child) continue;
    supervisor.executor.check(child.agent);
    if (!supervisor.programs.has({ agent: child.agent })) continue;
    const passedOn = new Map([[childsId(child.key, asked.question.id), given]]);
    // A child that is over has no say. The answer wakes its parent, which then finds that out.
    await supervisor.journals.visit(child.id, async ({ state }) => state.isOver || check(supervisor, state, passedOn));
  }
}

/** Leaves out answers that the run has been given already. */
function newAnswers(state: RunState, answers: EncodedAnswers, codec: Codec): [Asked, Encoded][] {
  const fresh: [Asked, Encoded][] = [];
  for (const [id, given] of answers) {
    const asked = state.questions.get(id);
    // A child may have withdrawn a question while its answer was on the way down.
    if (!asked && state.created.parent) continue;
    if (!asked) throw unknownPending(state, id);
    if (!state.created.parent && isSettledByRuntime(asked.question)) {
      const way =
        asked.question.kind === "timer"
          ? "It ends by itself"
          : `Send it with signal("${state.id}", "${asked.question.tool}", data)`;
      throw new TroupeError("INVALID_ANSWER", `"${id}" is a ${asked.question.kind}, and takes no answer. ${way}.`);
    }
    if (asked.answer === undefined) {
      if (state.isOver) throw runEnded(state, "it takes no more answers");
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

function unknownPending(state: RunState, id: string): TroupeError {
  const ids =
    state
      .open()
      .map(({ question }) => `"${question.id}"`)
      .join(", ") || "nothing";
  return new TroupeError("UNKNOWN_PENDING", `Run "${state.id}" has no pending item "${id}". It waits on ${ids}.`);
}
