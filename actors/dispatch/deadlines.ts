import { List, type ListNode } from "../journal/list.ts";

export interface Timed {
  /** By `performance.now()`. */
  readonly dueAt: number;
  timeOut(): void;
}

/** The time limits of a runtime's calls. Few calls reach theirs, so one timer, set for the earliest, serves them all. */
export class Deadlines {
  readonly #watched = new List<Timed>();
  #timer: NodeJS.Timeout | undefined;
  #firesAt = Number.POSITIVE_INFINITY;
  /** A user's test may bring in a fake clock, or take it away, while the timer is set. */
  #setBy: unknown;

  watch(timed: Timed): ListNode<Timed> {
    if (timed.dueAt < this.#firesAt || this.#setBy !== setTimeout) this.#set(timed.dueAt, performance.now());
    else if (this.#watched.isEmpty) this.#timer?.ref();
    return this.#watched.add(timed);
  }

  forget(node: ListNode<Timed>): void {
    node.remove();
    if (this.#watched.isEmpty) this.#timer?.unref();
  }

  #set(dueAt: number, now: number): void {
    if (this.#setBy === setTimeout) clearTimeout(this.#timer);
    this.#firesAt = dueAt;
    this.#setBy = setTimeout;
    const timer: NodeJS.Timeout = setTimeout(
      () => timer === this.#timer && this.#sweep(),
      Math.max(1, Math.ceil(dueAt - now)),
    );
    this.#timer = timer;
  }

  #sweep(): void {
    // A timer may fire a little early by this clock.
    const now = Math.max(performance.now(), this.#firesAt);
    for (const timed of this.#watched) if (timed.dueAt <= now) timed.timeOut();
    this.#firesAt = Number.POSITIVE_INFINITY;
    let next = Number.POSITIVE_INFINITY;
    for (const { dueAt } of this.#watched) next = Math.min(next, dueAt);
    if (Number.isFinite(next)) this.#set(next, now);
  }
}
