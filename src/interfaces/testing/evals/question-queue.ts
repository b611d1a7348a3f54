import { isSettledByRuntime, type Pending } from "../../../../actors/index.ts";
import { printOf } from "./calls.ts";
import type { PastQuestion } from "./past-calls.ts";

/** The questions of a stored tree of runs that its replay has yet to have answered. */
export class QuestionQueue {
  /** Those that the replay has asked too. */
  readonly asked = new Set<PastQuestion>();
  readonly #byPrint = new Map<string, PastQuestion[]>();

  constructor(questions: readonly PastQuestion[]) {
    for (const question of questions) {
      const print = printOf(question);
      if (!this.#byPrint.get(print)?.push(question)) this.#byPrint.set(print, [question]);
    }
  }

  /** Notes what is pending, and gives the first item that needs a person and that nobody was asked. */
  findNew(pending: readonly Pending[]): Pending | undefined {
    const counts = new Map<string, number>();
    return pending.find((item) => {
      const print = printOf(item);
      const place = counts.get(print) ?? 0;
      counts.set(print, place + 1);
      const past = this.#byPrint.get(print)?.[place];
      if (past) this.asked.add(past);
      return !past && !isSettledByRuntime(item);
    });
  }

  /** What a new question of this kind would have taken the place of. */
  nearest(kind: Pending["kind"]): PastQuestion | undefined {
    return [...this.#byPrint.values()].flat().find((each) => each.kind === kind && !this.asked.has(each));
  }

  /** The earliest answer goes first, so that a race has the winner that it had. */
  take(pending: readonly Pending[]): { item: Pending; value: unknown; at: number } | undefined {
    const answered = pending.flatMap((item) => {
      const alike = this.#byPrint.get(printOf(item)) ?? [];
      const place = alike.findIndex(({ answer }) => answer);
      const answer = alike[place]?.answer;
      return answer ? { item, alike, place, ...answer } : [];
    });
    const [first] = answered.sort((a, b) => a.at - b.at);
    for (const past of first?.alike.splice(0, first.place + 1) ?? []) this.asked.add(past);
    return first;
  }
}
