import { type Address, type Behaviour, type Parent, startActor } from "./actor.ts";

/** A place on a worker, held by one piece of work. */
export interface Slot {
  /** The parent for the work's own actor. */
  readonly worker: Parent;
  /** May be called more than once. */
  release(): void;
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

/** `id` is the job's. No two jobs of a scheduler ever have the same `slot`. */
type WorkerMessage = { readonly type: "work" | "work.done"; readonly id: string; readonly slot: number };

export type SlotFreed = { readonly type: "slot.freed"; readonly id: string; readonly slot: number };

/** Starts each job that it is sent in its slot, and tells the scheduler when the slot is free again. */
export class Worker implements Behaviour<WorkerMessage> {
  /** How many of its slots the scheduler has given out. */
  load = 0;
  readonly fault: (error: unknown) => void;
  readonly address: Address<WorkerMessage>;
  readonly #scheduler: Address<SlotFreed>;
  readonly #takeJob: (slot: number) => Job | undefined;

  /** `takeJob` gives the job that a slot is for, unless it has been withdrawn since. */
  constructor(
    name: string,
    scheduler: Address<SlotFreed>,
    takeJob: (slot: number) => Job | undefined,
    fault: (error: unknown) => void,
  ) {
    this.#scheduler = scheduler;
    this.#takeJob = takeJob;
    this.fault = fault;
    this.address = startActor(this, { id: name, parent: scheduler });
  }

  receive({ type, id, slot }: WorkerMessage): void {
    switch (type) {
      case "work":
        return this.#start(id, slot);
      case "work.done":
        return this.#scheduler.send({ type: "slot.freed", id, slot });
    }
  }

  #start(id: string, slot: number): void {
    let isHeld = true;
    const release = (): void => {
      if (!isHeld) return;
      isHeld = false;
      this.address.send({ type: "work.done", id, slot });
    };
    try {
      const job = this.#takeJob(slot);
      if (job) job.start({ worker: this.address, release });
      else release();
    } catch (error) {
      release();
      throw error;
    }
  }
}
