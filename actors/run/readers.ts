import { TroupeError } from "../../machines/error.ts";
import { type Branch, EventQueue, type EventSink } from "../events/event-queue.ts";
import { EventTree, type TreeOptions, type TreeSource } from "../events/event-tree.ts";
import { Follower, type FollowerSink } from "../events/follower.ts";
import type { Child } from "../journal/family.ts";
import { Superseded } from "../journal/journal.ts";
import type { Presenter } from "../journal/presenter.ts";
import type { RunState } from "../journal/run-state.ts";
import type { RunActor } from "./run-actor.ts";
import type { Supervisor } from "./supervisor.ts";

/** Serves those who wait for a run or read its events, whichever process is running it. */
export class Readers implements TreeSource {
  readonly #supervisor: Supervisor;
  readonly #followers = new Set<Follower>();
  /** A run may take a year to end, so all who wait for that share one follower. */
  readonly #endings = new Map<string, Promise<RunState>>();
  #closed = false;

  constructor(supervisor: Supervisor) {
    this.#supervisor = supervisor;
  }

  /** What `show` makes of the run once it has ended or paused. A run that moves to another owner is followed there. */
  settled<Shown>(id: string, show: (state: RunState) => Shown): Promise<Shown> {
    const actor = this.#supervisor.actorOf(id);
    if (!actor) return this.#followToEnd(id).then(show);
    return actor.left.then((reason) => {
      if (!reason) return show(actor.journal.state);
      return reason instanceof Superseded ? this.#followToEnd(id).then(show) : Promise.reject(reason);
    });
  }

  ended(id: string): Promise<RunState> {
    const ending = this.#endings.get(id) ?? this.#followToEnd(id, true).finally(() => this.#endings.delete(id));
    this.#endings.set(id, ending);
    return ending;
  }

  #followToEnd(id: string, throughPauses = false): Promise<RunState> {
    return new Promise((settled, failed) => {
      const follower = this.follow(id, { settled, failed });
      follower.throughPauses = throughPauses;
      void follower.catchUp();
    });
  }

  /** The run's events, and its children's. Nothing is read from the store until `follower.catchUp()`. */
  events(id: string, options: TreeOptions, queue = new EventQueue()): { queue: EventQueue; follower: Follower } {
    const tree = new EventTree(id, this, queue, options);
    queue.onReturn = () => tree.stop();
    return { queue, follower: tree.follower };
  }

  branch({ id, agent = "", isRemote }: Pick<Child, "id"> & Partial<Child>, isNew: boolean, sink: EventSink): Branch {
    if (isRemote) return this.#supervisor.executor.branch({ id, agent }, sink);
    const tree = new EventTree(id, this, sink, { throughPauses: true });
    tree.follower.patient = true;
    if (!isNew) void tree.follower.catchUp();
    return tree;
  }

  get presenter(): Presenter {
    return this.#supervisor.presenter;
  }

  actorOf(id: string): RunActor | undefined {
    return this.#supervisor.actorOf(id);
  }

  close(): void {
    this.#closed = true;
    for (const follower of this.#followers) follower.fail(closedBefore(follower.id));
  }

  follow(id: string, sink: FollowerSink): Follower {
    if (this.#closed) throw closedBefore(id);
    const { store, rejections, bus, relay, keepAlive } = this.#supervisor;
    const follower = new Follower(id, { store, journals: rejections, bus, relay }, sink, () => {
      this.#followers.delete(follower);
      keepAlive.release();
    });
    this.#followers.add(follower);
    keepAlive.hold();
    return follower;
  }
}

function closedBefore(id: string): TroupeError {
  return new TroupeError(
    "RUNTIME_CLOSED",
    `This runtime closed before run "${id}" settled. The run is stored: wait for it on another runtime.`,
  );
}
