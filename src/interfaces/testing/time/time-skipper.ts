import { type Entry, type Run, type Supervisor, stamp, waitNameOf } from "../../../../actors/index.ts";
import { onAnswer } from "../../../../machines/handlers.ts";
import { codec } from "../../../base/codec.ts";

/** Ends a run's sleeps and time limits at once, in the order in which they would have ended. The clock is left alone. */
export class TimeSkipper {
  #skippedMs = 0;
  /** When each wait would end, had the time that was skipped before it began really passed. */
  readonly #endsAt = new Map<string, number>();

  /** Ends the first of a paused run's waits, and says whether any of them had a time. */
  async skip({ id, pending }: Run, supervisor: Supervisor): Promise<boolean> {
    const timed = pending.flatMap(({ id: question, wakeAt }) => {
      if (wakeAt === undefined) return [];
      const name = waitNameOf(question);
      const endsAt = this.#endsAt.get(name) ?? Date.parse(wakeAt) + this.#skippedMs;
      this.#endsAt.set(name, endsAt);
      return { question, endsAt };
    });
    const [first] = timed.sort((a, b) => a.endsAt - b.endsAt);
    if (!first) return false;
    this.#skippedMs = Math.max(this.#skippedMs, first.endsAt - Date.now());
    const answer: Entry = { type: "call.answered", id: first.question, answer: codec.encode({}, id), at: Date.now() };
    await supervisor.journals.visit(id, (journal) =>
      supervisor.claims.claim(journal, (state) => {
        const isOpen = state.open().some(({ question }) => question.id === first.question);
        const wake = isOpen && onAnswer(state.standing.stage);
        return wake ? [answer, stamp(wake)] : [];
      }),
    );
    return true;
  }
}
