import { type Address, type Parent, startActor } from "./actor.ts";

/** A place on a worker, held by one piece of work. */
export class Slot {
  /** The parent for the work's own actor. */
  readonly worker: Parent;
  #onRelease: (() => void) | undefined;

  constructor(worker: Parent, onRelease: () => void) {
    this.worker = worker;
    this.#onRelease = onRelease;
  }

  /** May be called more than once. */
  release(): void {
    const onRelease = this.#onRelease;
    this.#onRelease = undefined;
    onRelease?.();
  }
}

/** A run or a task that waits for a worker. */
export interface Job {
  readonly id: string;
  readonly priority: number;
  /** Infinity for none. */
  readonly deadline: number;
  /** When its run first arrived. A run that gave its worker back does not queue again behind newer ones. */
  readonly seniority: number;
  /** Within one tree the deepest goes first, so that work is finished before more is begun. */
  readonly depth: number;
  /** A new root run: the only kind that counts towards `maxQueued`. */
  readonly isNew?: boolean;
  /** It may be what killed the last process, so no two such jobs run at once. */
  readonly suspect?: boolean;
  start(slot: Slot): void;
}

type Message = { readonly type: "work"; readonly id: string };

/** Starts the jobs that it is given, each in a slot of its own. It is an actor only for an inspector to draw. */
export class Worker {
  /** How many of its slots are taken. */
  load = 0;
  readonly #scheduler: Parent;
  readonly #fault: (error: unknown) => void;
  #actor: Address<Message> | undefined;

  constructor(scheduler: Parent, fault: (error: unknown) => void) {
    this.#scheduler = scheduler;
    this.#fault = fault;
  }

  showAs(id: string): void {
    this.#actor = startActor<Message>({ receive() {}, fault: this.#fault }, { id, parent: this.#scheduler });
  }

  assign(job: Job, onRelease: () => void): void {
    const slot = new Slot(this.#actor ?? this.#scheduler, onRelease);
    this.#actor?.send({ type: "work", id: job.id });
    try {
      job.start(slot);
    } catch (error) {
      slot.release();
      this.#fault(error);
    }
  }
}
