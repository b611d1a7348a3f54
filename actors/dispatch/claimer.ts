import { backoffMs } from "../../machines/backoff.ts";
import { messageOf } from "../../machines/error.ts";
import type { Log } from "../journal/log.ts";
import { SharedLog } from "../journal/shared-log.ts";
import { hasTenant, laneOf } from "../journal/standing.ts";
import type { DueQuery, DueRun, StoreConnection } from "../journal/store.ts";
import type { Lease } from "./lease.ts";
import { paced } from "./pace.ts";
import { Poller } from "./poller.ts";
import type { Scheduler } from "./scheduler.ts";
import { StoredTurns } from "./turns.ts";

/** How often the store is asked for runs that need an owner. */
const POLL_MS = 100;
/** How many runs are asked for at a time. Their claims share a commit. */
const BATCH = 500;
/** How long a request for work stands. */
const REQUEST_MS = 1000;
/** Requests that bring nothing are made less and less often, down to this. */
const MAX_REQUEST_GAP_MS = 10_000;

/** A runtime with free slots asks for runs that wait in another's queue. */
export interface WorkRequest {
  readonly type: "work.requested";
  readonly agents: readonly string[];
  readonly slots: number;
  readonly at: number;
}

class LatestRequest {
  request: WorkRequest | undefined;

  apply(request: WorkRequest): void {
    this.request = request;
  }
}

/** The supervisor, as far as its claimer calls on it. */
export interface ClaimerHost {
  readonly owner: string;
  readonly store: StoreConnection;
  readonly scheduler: Scheduler;
  readonly lease: Lease;
  readonly log: Log;
  readonly claims: {
    /** Runs that it will try again by itself. */
    readonly postponed: ReadonlySet<string>;
    /** Says whether the run is now seen to, here or elsewhere. Never rejects. */
    take(id: string): Promise<boolean>;
  };
  actorOf(id: string): object | undefined;
  send(request: WorkRequest): void;
}

/**
 * Decides which stored runs this runtime claims, on any store: those that are due and have no live owner, in the order
 * of dispatch, and no more than it can start. A run that it was given to start waits in its own queue, which costs no write,
 * and moves only when a runtime with free slots asks for it.
 */
export class Claimer {
  readonly #host: ClaimerHost;
  readonly #agents: readonly string[];
  readonly #requests: SharedLog<WorkRequest, LatestRequest>;
  readonly #claiming: Poller;
  readonly #sharing: Poller | undefined;
  /** Other owners that were live when last looked at. */
  readonly #peers = new Set<string>();
  readonly #taking = new Map<DueRun, Promise<void>>();
  /** Runs that were taken in vain since the last poll. They would otherwise be given again at once. */
  readonly #passed = new Set<string>();
  #polledAt = Number.NEGATIVE_INFINITY;
  /** The scheduler's count of freed slots at the last poll. */
  #freedMark = 0;
  #isFailing = false;
  #turns: StoredTurns | undefined;
  #unwatch: (() => void) | undefined;
  /** For the first run that falls due before the next poll. */
  #alarm: { readonly at: number; readonly timer: NodeJS.Timeout } | undefined;
  #hasRung = false;
  #asked = { newest: "", times: 0, at: 0 };

  constructor(host: ClaimerHost, agents: readonly string[]) {
    const { store, log } = host;
    const report = (error: unknown): void => {
      if (!this.#isFailing) log.error({ error: messageOf(error) }, "cannot search the store for runs to recover");
      this.#isFailing = true;
    };
    this.#host = host;
    this.#agents = agents;
    this.#requests = new SharedLog(store, { kind: "dispatch", userId: undefined, key: [] }, () => new LatestRequest());
    this.#claiming = new Poller(POLL_MS, report, () => this.#claim());
    this.#sharing = store.sharedQueue ? undefined : new Poller(POLL_MS, report, () => this.#share());
  }

  /** Resolves once it has claimed what it has room for now. */
  async start(): Promise<void> {
    await this.#host.store.sharedQueue?.serve(this.#agents, this.#wake);
    this.#unwatch = this.#host.store.watchDue?.(this.#wake);
    await this.#claiming.now();
    await Promise.all(this.#taking.values());
  }

  /** Looks at that time too, unless a poll comes first. */
  wakeAt(at: number): void {
    const waitMs = at - Date.now();
    if (waitMs > 2 * POLL_MS || (this.#alarm && this.#alarm.at <= at)) return;
    clearTimeout(this.#alarm?.timer);
    const ring = (): void => {
      this.#alarm = undefined;
      this.#hasRung = true;
      this.#wake();
    };
    this.#alarm = { at, timer: setTimeout(ring, Math.max(waitMs, 0)).unref() };
  }

  async stop(): Promise<void> {
    this.#unwatch?.();
    clearTimeout(this.#alarm?.timer);
    await Promise.all([this.#claiming.stop(), this.#sharing?.stop()]);
  }

  readonly #wake = (): void => void this.#claiming.now();

  /**
   * Where new runs keep the queue here from ever emptying, stored runs would starve. So as many may join it as slots
   * have just come free, and each takes its place in the order.
   */
  get #room(): number {
    const { scheduler } = this.#host;
    const turnover = scheduler.queuedNew > 0 ? Math.min(scheduler.freed - this.#freedMark, scheduler.load.slots) : 0;
    return Math.max(scheduler.freeSlots, turnover - (scheduler.load.queued - scheduler.queuedNew)) - this.#taking.size;
  }

  /** Says whether there may be more to claim. */
  async #claim(): Promise<boolean> {
    const { store, scheduler, lease } = this.#host;
    const limit = Math.min(this.#room, BATCH);
    const isPoll = Math.abs(Date.now() - this.#polledAt) >= POLL_MS / 2;
    if (isPoll) {
      this.#polledAt = Date.now();
      const turnover = scheduler.freed - this.#freedMark;
      this.#freedMark = scheduler.freed;
      this.#passed.clear();
      for (const peer of this.#peers) if ((await lease.presenceOf(peer)) !== "live") this.#peers.delete(peer);
      if (limit <= 0 && turnover > 0 && !store.sharedQueue) await this.#claimForOtherLanes(turnover);
    }
    scheduler.onFreeSlot = this.#wake;
    const isTime = isPoll || this.#hasRung;
    this.#hasRung = false;
    // A wait that has expired is ended without a slot. Other timers' runs queue here, but no more than a batch of them.
    const onlyTimers = limit <= 0;
    const queueRoom = BATCH - (scheduler.load.queued - scheduler.queuedNew) - this.#taking.size;
    if (onlyTimers && !(isTime && queueRoom > 0)) return false;

    // Asked first, so that no time falls between the two questions.
    const nextDueAt = isTime ? await store.nextDueAt?.(Date.now()) : undefined;
    if (nextDueAt !== undefined) this.wakeAt(nextDueAt);
    const due = await this.#due(onlyTimers ? queueRoom : limit, onlyTimers);
    this.#isFailing = false;
    if (due.length === 0 && !onlyTimers) scheduler.onFreeSlot = undefined;
    await this.#takeAll(due);
    return due.length > 0;
  }

  /** One tenant's children can keep the queue here long. Each tenant that has nothing in it still gets its turn. */
  async #claimForOtherLanes(most: number): Promise<void> {
    const { lanes } = this.#host.scheduler;
    if (!lanes?.size || lanes.size >= BATCH) return;
    const due = await this.#due(Math.min(lanes.size + most, BATCH), false);
    const firsts = new Map(due.toReversed().map((run) => [laneOf(run.rank ?? ""), run]));
    const others = due.filter(
      (run) => run.rank && firsts.get(laneOf(run.rank)) === run && !lanes.has(laneOf(run.rank)),
    );
    await this.#takeAll(others.slice(0, most));
  }

  async #takeAll(due: readonly DueRun[]): Promise<void> {
    const { lease } = this.#host;
    for (const other of new Set(due.map((run) => run.owner)))
      if (other !== undefined && (await lease.presenceOf(other)) === "live") this.#peers.add(other);
    const ownerless = due.filter((run) => run.owner === undefined || !this.#peers.has(run.owner));
    await paced(ownerless, (run) => this.#taking.set(run, this.#take(run)));
  }

  async #due(limit: number, onlyTimers: boolean): Promise<DueRun[]> {
    const { owner, store, claims } = this.#host;
    const query: DueQuery = {
      agents: this.#agents,
      exceptOwners: [owner, ...this.#peers],
      exceptIds: [...claims.postponed, ...this.#passed, ...Array.from(this.#taking.keys(), ({ id }) => id)],
      onlyTimers,
      limit,
    };
    const first = await store.due(query);
    // Tenants sort before runs with none. So a page that begins with none hides no tenant, and a short one hides nothing.
    if (first.length < limit || !hasTenant(first[0]?.rank ?? "")) return first;
    this.#turns ??= new StoredTurns(store);
    return this.#turns.pick(query, first);
  }

  async #take(run: DueRun): Promise<void> {
    const isSeenTo = await this.#host.claims.take(run.id);
    this.#taking.delete(run);
    if (this.#host.actorOf(run.id)) this.#asked.times = 0;
    else this.#passed.add(run.id);
    run.done?.(isSeenTo);
    if (this.#host.scheduler.onFreeSlot) this.#wake();
  }

  /** A runtime with a queue looks for others' requests, and one with free slots makes its own. */
  async #share(): Promise<void> {
    const { store, scheduler } = this.#host;
    const requests = this.#requests;
    if (scheduler.freeSlots < 0) {
      const seen = requests.head;
      const { request } = await requests.refresh();
      if (request && requests.head !== seen && Date.now() - request.at < REQUEST_MS) this.#host.send(request);
      return;
    }
    // With a listener for free slots, the store still has runs that nobody owns.
    if (this.#peers.size === 0 || scheduler.onFreeSlot || this.#room <= 0) return;
    const [newest] = (await store.list({ status: "READY", limit: 1 })).ids;
    if (newest === undefined) return;
    const times = newest === this.#asked.newest ? this.#asked.times : 0;
    const at = Date.now();
    if (times > 0 && at - this.#asked.at < backoffMs(times, POLL_MS, MAX_REQUEST_GAP_MS)) return;
    this.#asked = { newest, times: times + 1, at };
    await requests.replace(() => [{ type: "work.requested", agents: this.#agents, slots: this.#room, at }]);
  }
}
