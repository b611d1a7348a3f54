import { List, type ListNode } from "../journal/list.ts";

export interface Timed {
  /** By `performance.now()`. */
  readonly dueAt: number;
  timeOut(): void;
}

/** A time limit that is being watched. */
export type Deadline = ListNode<Timed> | (() => void);

/** Taken before a user's fake clock can replace them. */
const real = { setTimeout, clearTimeout };

/** The time limits of a runtime's calls. Few calls reach theirs, so one timer, set for the earliest, serves them all. */
export class Deadlines {
  readonly #watched = new List<Timed>();
  #timer: NodeJS.Timeout | undefined;
  #firesAt = Number.POSITIVE_INFINITY;

  watch(timed: Timed, leftMs: number): Deadline {
    // Fake timers may leave `performance.now()` behind, and may be cleared at any time, so none is shared.
    if (setTimeout !== real.setTimeout) return ownTimer(timed, leftMs);
    if (timed.dueAt < this.#firesAt) this.#set(timed.dueAt, leftMs);
    else if (this.#watched.isEmpty) this.#timer?.ref();
    return this.#watched.add(timed);
  }

  forget(deadline: Deadline): void {
    if (typeof deadline === "function") return deadline();
    deadline.remove();
    if (this.#watched.isEmpty) this.#timer?.unref();
  }

  #set(dueAt: number, leftMs: number): void {
    real.clearTimeout(this.#timer);
    this.#firesAt = dueAt;
    this.#timer = real.setTimeout(() => this.#sweep(), Math.max(1, Math.ceil(leftMs)));
  }

  #sweep(): void {
    // A timer may fire a little early by this clock.
    const now = Math.max(performance.now(), this.#firesAt);
    for (const timed of this.#watched) if (timed.dueAt <= now) timed.timeOut();
    this.#firesAt = Number.POSITIVE_INFINITY;
    let next = Number.POSITIVE_INFINITY;
    for (const { dueAt } of this.#watched) next = Math.min(next, dueAt);
    if (Number.isFinite(next)) this.#set(next, next - now);
  }
}

function ownTimer(timed: Timed, leftMs: number): () => void {
  const timer = setTimeout(() => timed.timeOut(), Math.max(1, leftMs));
  return clearTimeout.bind(undefined, timer);
}
