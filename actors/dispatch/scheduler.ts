import TinyQueue from "tinyqueue";
import { type Address, type Behaviour, type Parent, startActor } from "./actor.ts";
import { type Job, Worker } from "./worker.ts";

export interface SchedulerLimits {
  readonly workers: number;
  readonly slotsPerWorker: number;
  readonly maxQueued: number;
}

/** A job's place in the queue. */
export interface Ticket {
  /** Gone once the job has started or been withdrawn. */
  job: Job | undefined;
  readonly priority: number;
  readonly deadline: number;
  readonly seniority: number;
  readonly depth: number;
  readonly arrival: number;
}

type Message = { readonly type: "job.queued" | "slot.freed"; readonly id: string };

function inOrder(a: Ticket, b: Ticket): number {
  if (a.priority !== b.priority) return b.priority - a.priority;
  return a.deadline === b.deadline
    ? a.seniority - b.seniority || b.depth - a.depth || a.arrival - b.arrival
    : a.deadline - b.deadline;
}

/** Hands jobs to the least loaded worker: higher priority first, then the nearer deadline, then arrival. */
export class Scheduler implements Behaviour<Message> {
  readonly fault: (error: unknown) => void;
  onFreeSlot: (() => void) | undefined;
  /** New runs that have yet to ask for a worker, because they wait for their sessions. */
  heldBack = 0;
  readonly #limits: SchedulerLimits;
  readonly #inspected: boolean;
  readonly #actor: Address<Message>;
  readonly #queue = new TinyQueue<Ticket>([], inOrder);
  /** Suspects whose turn came while another was running. */
  readonly #suspects = new TinyQueue<Ticket>([], inOrder);
  /** Workers that have a free slot, by load. Workers are hired as they are first needed. */
  readonly #free: Worker[][];
  #hired = 0;
  #arrivals = 0;
  #queued = 0;
  #queuedNew = 0;
  #running = 0;
  #suspectRunning = false;
  #halted = false;

  constructor(limits: SchedulerLimits, parent: Parent, inspected: boolean, fault: (error: unknown) => void) {
    this.#inspected = inspected;
    this.fault = fault;
    this.#limits = limits;
    this.#free = Array.from({ length: limits.slotsPerWorker }, () => []);
    this.#actor = startActor(this, { id: "scheduler", parent });
  }

  get load(): { queued: number; running: number; slots: number } {
    return { queued: this.#queued, running: this.#running, slots: this.#limits.workers * this.#limits.slotsPerWorker };
  }

  /** Whether a new run would have to wait, with no room left to do so. */
  get isFull(): boolean {
    const { workers, slotsPerWorker, maxQueued } = this.#limits;
    if (workers === 0) return false;
    return this.#queuedNew + this.heldBack >= maxQueued + workers * slotsPerWorker - this.#running;
  }

  get freeSlots(): number {
    return this.#limits.workers * this.#limits.slotsPerWorker - this.#running - this.#queued;
  }

  nextSeniority(): number {
    return this.#arrivals++;
  }

  /** The job may start before this returns. */
  enqueue(job: Job): Ticket {
    const { priority, deadline, seniority, depth } = job;
    const ticket = { job, priority, deadline, seniority, depth, arrival: this.#arrivals++ };
    this.#queue.push(ticket);
    this.#queued++;
    if (job.isNew) this.#queuedNew++;
    this.#actor.send({ type: "job.queued", id: job.id });
    return ticket;
  }

  withdraw(ticket: Ticket): void {
    if (!ticket.job) return;
    this.#queued--;
    if (ticket.job.isNew) this.#queuedNew--;
    ticket.job = undefined;
  }

  /** No job starts after this. */
  halt(): void {
    this.#halted = true;
  }

  receive(): void {
    if (this.#halted) return;
    for (let ticket = this.#queue.peek(); ticket; ticket = this.#queue.peek()) {
      const { job } = ticket;
      if (job?.suspect && this.#suspectRunning) {
        this.#suspects.push(ticket);
      } else if (job) {
        const worker = this.#leastLoaded();
        if (!worker) return;
        this.#queue.pop();
        this.withdraw(ticket);
        this.#assign(job, worker);
        continue;
      }
      this.#queue.pop();
    }
  }

  #leastLoaded(): Worker | undefined {
    if (!this.#free[0]?.length && this.#hired < this.#limits.workers) {
      const worker = new Worker(this.#actor, this.fault);
      this.#hired++;
      if (this.#inspected) worker.showAs(`worker-${this.#hired}`);
      return worker;
    }
    return this.#free.find((workers) => workers.length > 0)?.pop();
  }

  #assign(job: Job, worker: Worker): void {
    this.#running++;
    this.#free[++worker.load]?.push(worker);
    const { id, suspect } = job;
    if (suspect) this.#suspectRunning = true;
    worker.assign(job, () => {
      this.#running--;
      const peers = this.#free[worker.load];
      peers?.splice(peers.indexOf(worker), 1);
      this.#free[--worker.load]?.push(worker);
      if (suspect) this.#nextSuspect();
      if (this.#queue.length > 0) this.#actor.send({ type: "slot.freed", id });
      this.onFreeSlot?.();
    });
  }

  #nextSuspect(): void {
    this.#suspectRunning = false;
    for (let ticket = this.#suspects.pop(); ticket; ticket = this.#suspects.pop()) this.#queue.push(ticket);
  }
}
