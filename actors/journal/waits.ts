import { type Entry, isSettledByRuntime, type Question, type SignalEntry, type WaitEntry } from "./entries.ts";
import type { Asked, Signal } from "./family.ts";

/** A sleep, a `receive` or a workflow's approval. Its question is withdrawn while no code awaits it, and put again if some does. */
export interface Wait {
  readonly call: string;
  /** As it was last put. Its time stands through withdrawals. */
  question: Question;
  timesPut: number;
  /** Absent while it is withdrawn. */
  asked: Asked | undefined;
  /** Once its function has been given the answer: where that stands among the run's entries. */
  order: number | undefined;
}

/** A question that is put again has a new id, so that a late answer to the old one cannot be taken for its own. */
export function nextQuestionId(name: string, wait: Wait | undefined): string {
  return wait ? `${name}@${wait.timesPut}` : name;
}

export function waitNameOf(questionId: string): string {
  return questionId.replace(/@\d+$/, "");
}

const MARKED: ReadonlySet<string> = new Set([
  "wait.started",
  "child.asked",
  "child.ended",
  "call.finished",
  "task.finished",
]);

/** The fold of a run's entries about its waits, and for a root about its tree's signals. */
export class Waits {
  readonly byName = new Map<string, Wait>();
  /** Signals that no question has taken, by name, oldest first. */
  readonly signals = new Map<string, Signal[]>();
  readonly signalKeys = new Set<string>();
  /** For a child: questions for signals that it will not receive, numbered. The root gives those to others. */
  readonly #withdrawn: Map<string, number> | undefined;
  /** How many of them there were once an entry had been folded in. */
  readonly #withdrawnCounts = new WeakMap<Entry, number>();
  readonly #unended = new Map<string, Set<Wait>>();
  readonly #questions: Map<string, Asked>;
  arrivals = 0;
  unreceived = 0;

  constructor(questions: Map<string, Asked>, isChild: boolean) {
    this.#questions = questions;
    this.#withdrawn = isChild ? new Map() : undefined;
  }

  /** The waits that a call has begun and not been given the answers to. Nothing if it has never waited. */
  of(call: string): ReadonlySet<Wait> | undefined {
    return this.#unended.get(call);
  }

  withdrawn(hasEnded: boolean): string[] {
    const left = hasEnded ? [...this.#questions.values()].filter(({ question }) => question.kind === "signal") : [];
    return this.#withdrawn ? [...this.#withdrawn.keys(), ...left.map(({ question }) => question.id)] : [];
  }

  /** Those of the questions that had been withdrawn as of that entry. The state may be ahead of it, and of the store. */
  withdrawnAsOf(entry: Entry, ids: () => readonly string[]): string[] {
    const count = this.#withdrawnCounts.get(entry);
    return count ? ids().filter((id) => (this.#withdrawn?.get(id) ?? count) < count) : [];
  }

  /** Notes the entries that may ask for a signal, or end a wait for one. */
  mark(entry: Entry): void {
    if (this.#withdrawn?.size && MARKED.has(entry.type)) this.#withdrawnCounts.set(entry, this.#withdrawn.size);
  }

  apply(entry: WaitEntry | SignalEntry, order: number): void {
    switch (entry.type) {
      case "wait.started":
        return this.#put(entry.call, entry.question);
      case "wait.ended":
        return this.#end(entry.id, entry.refusal ? undefined : order);
      case "wait.withdrawn":
        return this.withdraw(entry.ids);
      case "signal.received":
        if (entry.key !== undefined) this.signalKeys.add(entry.key);
        return this.#enqueue({ ...entry, number: this.arrivals++ });
    }
  }

  /** Takes the signal with which a question has been answered out of the queue. */
  take(asked: Asked, number: number): void {
    const queue = this.signals.get(asked.question.tool) ?? [];
    const index = queue.findIndex((signal) => signal.number === number);
    if (index < 0) return;
    [asked.signal] = queue.splice(index, 1);
    this.unreceived--;
  }

  withdraw(ids: Iterable<string>): void {
    for (const id of ids) {
      const asked = this.#questions.get(id);
      if (!asked) continue;
      this.#questions.delete(id);
      if (asked.signal) this.#enqueue(asked.signal);
      if (asked.question.kind === "signal") this.#withdrawn?.set(id, this.#withdrawn.size);
      const wait = this.byName.get(waitNameOf(id));
      if (wait?.asked === asked) wait.asked = wait.order = undefined;
    }
  }

  /** A call that has ended waits for nothing. */
  close(call: string): void {
    this.withdraw([...(this.#unended.get(call) ?? [])].flatMap(({ asked }) => asked?.question.id ?? []));
    this.#unended.delete(call);
  }

  #put(call: string, question: Question): void {
    const name = waitNameOf(question.id);
    const asked: Asked = { question, call, isWait: true };
    const wait = this.byName.get(name) ?? { call, question, timesPut: 0, asked, order: undefined };
    Object.assign(wait, { question, asked, timesPut: wait.timesPut + 1 });
    this.byName.set(name, wait);
    this.#unended.set(call, (this.#unended.get(call) ?? new Set()).add(wait));
    this.#questions.set(question.id, asked);
  }

  /** With no `order`, the answer was refused and the wait goes on. */
  #end(id: string, order: number | undefined): void {
    const wait = this.byName.get(waitNameOf(id));
    if (!wait) return;
    // An approval is kept, so that the same answer given again joins the first.
    if (isSettledByRuntime(wait.question)) this.#questions.delete(id);
    wait.order = order;
    if (order === undefined) wait.asked = undefined;
    else this.#unended.get(wait.call)?.delete(wait);
  }

  #enqueue(signal: Signal): void {
    const queue = this.signals.get(signal.name) ?? [];
    queue.splice(queue.findLastIndex(({ number }) => number < signal.number) + 1, 0, signal);
    this.signals.set(signal.name, queue);
    this.unreceived++;
  }
}
