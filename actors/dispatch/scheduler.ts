import TinyQueue from "tinyqueue";
import { rankOf } from "../journal/standing.ts";
import { Actor, type Behaviour } from "./actor.ts";
import type { ActorView } from "./inspector.ts";
import { Turns } from "./turns.ts";

export interface SchedulerLimits {
  readonly workers: number;
  readonly slotsPerWorker: number;
  readonly maxQueued: number;
}

/** A place on a worker, held by one piece of work. */
export interface Slot {
  /** May be called more than once. */
  release(): void;
}

/** A run or a task that waits for a worker. */
export interface Job {
  readonly id: string;
  readonly tenantId: string | undefined;
  readonly priority: number;
  /** Infinity for none. */
  readonly deadline: number;
  /** When its run first arrived. A run that gave its worker back does not queue again behind newer ones. */
  readonly seniority: number;
  /** Within one tree the deepest goes first, so that work is finished before more is begun. */
  readonly depth: number;
  /** It may be what killed the last process, so no two such jobs run at once. */
  readonly suspect: boolean | undefined;
}

/** A job's place in the queue. */
export interface Ticket {
  readonly job: Job;
  /** A new root run: the only kind that counts towards `maxQueued`. */
  readonly isNew: boolean;
  /** Gone once the job has started or been withdrawn. */
  start: ((slot: Slot) => void) | undefined;
  /** It has yet to be given a slot. */
  isQueued: boolean;
  readonly rank: string;
  readonly arrival: number;
}

interface Assignment {
  /** Gone once the worker has taken the job. */
  ticket: Ticket | undefined;
  readonly worker: Worker;
}

type SchedulerMessage = { readonly type: "job.queued"; readonly id: string } | SlotFreed;

function inOrder(a: Ticket, b: Ticket): number {
  if (a.rank !== b.rank) return a.rank < b.rank ? -1 : 1;
  return a.job.seniority - b.job.seniority || b.job.depth - a.job.depth || a.arrival - b.arrival;
}

function isLive({ start }: Ticket): boolean {
  return start !== undefined;
}

/** Hands jobs to the least loaded worker: by priority, then tenants in turn, then deadline, then arrival. */
export class Scheduler implements Behaviour<SchedulerMessage> {
  readonly fault: (error: unknown) => void;
  onFreeSlot: (() => void) | undefined;
  /** How many times a slot has come free. */
  freed = 0;
  /** How many of the jobs in the queue are new runs. */
  queuedNew = 0;
  /** New runs that have yet to ask for a worker, because they wait for their sessions or limits. */
  heldBack = 0;
  readonly #limits: SchedulerLimits;
  readonly #actor: Actor<SchedulerMessage>;
  /** There are no turns to take until a job has a tenant. */
  #queue: TinyQueue<Ticket> | Turns<Ticket> = new TinyQueue([], inOrder);
  /** By tenant, how many of its new runs are queued or held back. */
  readonly #waitingOf = new Map<string, number>();
  /** Suspects whose turn came while another was running. */
  readonly #suspects = new TinyQueue<Ticket>([], inOrder);
  /** Workers that have a free slot, by load. Workers are hired as they are first needed. */
  readonly #free: Worker[][];
  /** By slot. */
  readonly #assigned = new Map<number, Assignment>();
  /** Runs that may be about to ask for a slot. */
  #expected = 0;
  #hired = 0;
  #arrivals = 0;
  #seniority = 0;
  #queued = 0;
  /** The slot of the suspect that is running. */
  #suspectSlot: number | undefined;
  #halted = false;

  constructor(limits: SchedulerLimits, view: ActorView | undefined, fault: (error: unknown) => void) {
    this.fault = fault;
    this.#limits = limits;
    this.#free = Array.from({ length: limits.slotsPerWorker }, () => []);
    this.#actor = new Actor(this, view);
  }

  get load(): { queued: number; running: number; slots: number } {
    return {
      queued: this.#queued,
      running: this.#assigned.size,
      slots: this.#limits.workers * this.#limits.slotsPerWorker,
    };
  }

  /**
   * Whether a new run would have to wait, with no room left to do so. A tenant may have only as many waiting as there
   * is room left, so one alone gets half of the queue, and there is room for the next.
   */
  isFullFor(tenantId: string | undefined): boolean {
    const { workers, slotsPerWorker, maxQueued } = this.#limits;
    if (workers === 0) return false;
    const own = tenantId === undefined ? 0 : (this.#waitingOf.get(tenantId) ?? 0);
    return this.queuedNew + this.heldBack + own >= maxQueued + workers * slotsPerWorker - this.#assigned.size;
  }

  /** Below zero while jobs wait for one. Suspects that only wait for each other keep no slot from other work. */
  get freeSlots(): number {
    const { slots, running, queued } = this.load;
    return slots - running - this.#expected - Math.max(queued - this.#suspects.length, 0);
  }

  /** Counts a new run that begins to wait for its session or limits (1), or has done so (-1). */
  holdBack(tenantId: string | undefined, change: 1 | -1): void {
    this.heldBack += change;
    if (tenantId !== undefined) this.#countWaiting(tenantId, change);
  }

  /** While a run finds out whether it may start, no stored run is claimed for the slot that it would need. */
  async expecting(mayStart: Promise<boolean>): Promise<boolean> {
    this.#expected++;
    let isLetIn: boolean;
    try {
      isLetIn = await mayStart;
    } finally {
      this.#expected--;
    }
    if (!isLetIn) this.onFreeSlot?.();
    return isLetIn;
  }

  /** The lanes in which jobs wait, once any job has had a tenant. */
  get lanes(): ReadonlyMap<string, unknown> | undefined {
    return this.#queue instanceof Turns ? this.#queue.lanes : undefined;
  }

  /** The ids of the jobs that wait for a slot, in the order in which they would start. */
  *queuedIds(): Generator<string> {
    const queue = new Turns(this.#queue.data, inOrder, isLive);
    for (let ticket = queue.pop(); ticket; ticket = queue.pop()) if (ticket.start) yield ticket.job.id;
  }

  /** The time, made to rise with each call. So it compares with when a stored run was created. */
  nextSeniority(): number {
    this.#seniority = Math.max(Date.now(), this.#seniority + 2 ** -10);
    return this.#seniority;
  }

  /** The job may start before this returns. */
  enqueue(job: Job, start: (slot: Slot) => void, isNew: boolean): Ticket {
    const { tenantId, priority, deadline } = job;
    if (tenantId !== undefined) {
      if (!(this.#queue instanceof Turns)) this.#queue = new Turns(this.#queue.data, inOrder, isLive);
      if (isNew) this.#countWaiting(tenantId, 1);
    }
    const ticket = {
      job,
      isNew,
      start,
      isQueued: true,
      rank: rankOf(priority, deadline, tenantId),
      arrival: this.#arrivals++,
    };
    this.#queue.push(ticket);
    this.#queued++;
    if (isNew) this.queuedNew++;
    this.#actor.send({ type: "job.queued", id: job.id });
    return ticket;
  }

  withdraw(ticket: Ticket): void {
    this.#dequeue(ticket);
    ticket.start = undefined;
  }

  /** No job starts after this. */
  halt(): void {
    this.#halted = true;
  }

  receive(message: SchedulerMessage): void {
    switch (message.type) {
      case "job.queued":
        return this.#dispatch();
      case "slot.freed":
        return this.#onSlotFreed(message.slot);
    }
  }

  #dispatch(): void {
    for (let ticket = this.#queue.peek(); ticket && !this.#halted; ticket = this.#queue.peek()) {
      const { job, start } = ticket;
      const worker = start && !(job.suspect && this.#suspectSlot !== undefined) && this.#leastLoaded();
      if (start && worker === undefined) return;
      this.#queue.pop();
      if (worker) this.#assign(ticket, worker);
      else if (start) this.#suspects.push(ticket);
    }
  }

  #leastLoaded(): Worker | undefined {
    if (!this.#free[0]?.length && this.#hired < this.#limits.workers)
      return new Worker(++this.#hired, this.#actor, this.#takeJob, this.fault);
    for (const workers of this.#free) if (workers.length > 0) return workers.pop();
    return undefined;
  }

  #assign(ticket: Ticket, worker: Worker): void {
    const { id, suspect } = ticket.job;
    const slot = ticket.arrival;
    this.#dequeue(ticket);
    this.#assigned.set(slot, { ticket, worker });
    this.#free[++worker.load]?.push(worker);
    if (suspect) this.#suspectSlot = slot;
    worker.actor.send({ type: "work", id, slot });
  }

  readonly #takeJob = (slot: number): Ticket["start"] => {
    const assignment = this.#assigned.get(slot) as Assignment;
    const ticket = assignment.ticket as Ticket;
    const { start } = ticket;
    assignment.ticket = undefined;
    ticket.start = undefined;
    return start;
  };

  #dequeue(ticket: Ticket): void {
    if (!ticket.isQueued) return;
    ticket.isQueued = false;
    this.#queued--;
    if (!ticket.isNew) return;
    this.queuedNew--;
    if (ticket.job.tenantId !== undefined) this.#countWaiting(ticket.job.tenantId, -1);
  }

  #countWaiting(tenantId: string, change: number): void {
    const count = (this.#waitingOf.get(tenantId) ?? 0) + change;
    if (count > 0) this.#waitingOf.set(tenantId, count);
    else this.#waitingOf.delete(tenantId);
  }

  #onSlotFreed(slot: number): void {
    const { worker } = this.#assigned.get(slot) as Assignment;
    this.#assigned.delete(slot);
    this.freed++;
    const peers = this.#free[worker.load];
    peers?.splice(peers.indexOf(worker), 1);
    this.#free[--worker.load]?.push(worker);
    if (slot === this.#suspectSlot) {
      this.#suspectSlot = undefined;
      for (let next = this.#suspects.pop(); next; next = this.#suspects.pop()) this.#queue.push(next);
    }
    this.#dispatch();
    this.onFreeSlot?.();
  }
}

/** `id` is the job's. No two jobs of a scheduler ever have the same `slot`. */
type WorkerMessage = { readonly type: "work" | "work.done"; readonly id: string; readonly slot: number };

type SlotFreed = { readonly type: "slot.freed"; readonly id: string; readonly slot: number };

/** Starts each job that it is sent in its slot, and tells the scheduler when the slot is free again. */
class Worker implements Behaviour<WorkerMessage> {
  /** How many of its slots the scheduler has given out. */
  load = 0;
  readonly fault: (error: unknown) => void;
  readonly actor: Actor<WorkerMessage>;
  readonly #scheduler: Actor<SchedulerMessage>;
  readonly #takeJob: (slot: number) => Ticket["start"];

  /** `takeJob` gives the way to start the job that a slot is for, unless it has been withdrawn since. */
  constructor(
    number: number,
    scheduler: Actor<SchedulerMessage>,
    takeJob: (slot: number) => Ticket["start"],
    fault: (error: unknown) => void,
  ) {
    this.#scheduler = scheduler;
    this.#takeJob = takeJob;
    this.fault = fault;
    this.actor = new Actor(this, scheduler.view?.child(`worker-${number}`));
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
    const held = new HeldSlot(this.actor, id, slot);
    try {
      const start = this.#takeJob(slot);
      if (start) start(held);
      else held.release();
    } catch (error) {
      held.release();
      throw error;
    }
  }
}

class HeldSlot implements Slot {
  /** Gone once the slot has been released. */
  #worker: Actor<WorkerMessage> | undefined;
  readonly #id: string;
  readonly #slot: number;

  constructor(worker: Actor<WorkerMessage>, id: string, slot: number) {
    this.#worker = worker;
    this.#id = id;
    this.#slot = slot;
  }

  release(): void {
    const worker = this.#worker;
    this.#worker = undefined;
    worker?.send({ type: "work.done", id: this.#id, slot: this.#slot });
  }
}
