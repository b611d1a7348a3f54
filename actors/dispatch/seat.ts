import { nextTurn } from "./pace.ts";
import type { Job, Scheduler, Slot, Ticket } from "./scheduler.ts";

/** A run's hold on a worker. The run gives it back while it only waits, so that what it waits for can have it. */
export class Seat {
  readonly #scheduler: Scheduler;
  readonly job: Job;
  #ticket: Ticket | undefined;
  #slot: Slot | undefined;
  #waits = 0;
  #onReturn: (() => void) | undefined;
  #left = false;

  constructor(scheduler: Scheduler, job: Job) {
    this.#scheduler = scheduler;
    this.job = job;
  }

  request(start: () => void, isNew = false): void {
    const seat = (slot: Slot): void => {
      this.#ticket = undefined;
      this.#slot = slot;
      start();
    };
    const ticket = this.#scheduler.enqueue(this.job, seat, isNew);
    if (ticket.start) this.#ticket = ticket;
  }

  /**
   * Frees the worker until `wait` is over. A run with several waits queues again only after the last: holding a
   * worker while one is open could starve the very thing that it waits for.
   */
  async freeWhile<Result>(wait: Promise<Result>): Promise<Result> {
    if (this.#waits++ === 0) this.#vacate();
    try {
      return await wait;
    } finally {
      if (--this.#waits === 0 && !this.#left) {
        await new Promise<void>((resolve) => {
          this.#onReturn = resolve;
          this.request(resolve);
        });
      }
    }
  }

  leave(): void {
    this.#left = true;
    this.#vacate();
  }

  /** Keeps the worker for a moment, so that the work which this has set off can compete for it by priority. */
  passOn(): void {
    const slot = this.#slot;
    if (!slot || this.#scheduler.load.queued === 0) return this.leave();
    this.#slot = undefined;
    this.leave();
    void nextTurn().then(() => slot.release());
  }

  #vacate(): void {
    if (this.#ticket) this.#scheduler.withdraw(this.#ticket);
    this.#onReturn?.();
    this.#slot?.release();
  }
}
