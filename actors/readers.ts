import { TroupeError } from "../machines/error.ts";
import { isSettled } from "../machines/run.ts";
import { EventQueue } from "./event-queue.ts";
import { addressed, eventsOf, positionOf, type RunEvent } from "./events.ts";
import { Follower, type FollowerSink } from "./follower.ts";
import { Superseded } from "./journal.ts";
import type { RunState } from "./run-state.ts";
import type { Supervisor } from "./supervisor.ts";

/** Serves those who wait for a run or read its events, whichever process is running it. */
export class Readers {
  readonly #supervisor: Supervisor;
  readonly #followers = new Set<Follower>();
  #closed = false;

  constructor(supervisor: Supervisor) {
    this.#supervisor = supervisor;
  }

  /** The run's state once it has ended or paused. A run that moves to another owner is followed there. */
  async settled(id: string): Promise<RunState> {
    const actor = this.#supervisor.actorOf(id);
    if (actor) {
      const reason = await actor.left;
      if (!reason) return actor.journal.state;
      if (!(reason instanceof Superseded)) throw reason;
    }
    return new Promise((settled, failed) => this.#follow(id, { settled, failed }).catchUp());
  }

  /**
   * The run's events after the one with id `after`. Nothing is read from the store until `follower.catchUp()`.
   * With `throughPauses`, a pause is not told as the end until `follower.stopAtPauses()`.
   */
  events(id: string, after = 0, throughPauses = false): { queue: EventQueue; follower: Follower } {
    const { codec } = this.#supervisor;
    const queue = new EventQueue();
    /** Whether the reader may be holding text, from this connection or from an earlier one. */
    let hasText = after > 0;
    /** Text that is still on its way is part of the text so far, and must not be told twice. */
    let muted = 0;
    let pause: RunEvent | undefined;
    const follower = this.#follow(id, {
      fact(fact, state) {
        if (fact.position < positionOf(after)) return;
        pause = undefined;
        for (const event of eventsOf(fact, state, codec)) {
          if (throughPauses && event.type === "run.settled" && !fact.after.final) pause = event;
          else if ((event.id ?? 0) > after) queue.push(event);
        }
      },
      live(event) {
        if (muted > 0) return;
        hasText = true;
        queue.push(event);
      },
      caughtUp: (state) => {
        const actor = this.#supervisor.actorOf(id);
        const text = actor?.context.text;
        if (!text || isSettled(state.standing.stage)) return;
        muted++;
        actor.journal.afterStored(() => {
          muted--;
          if (hasText) queue.push(addressed({ type: "text.reset" }, state));
          queue.push(addressed({ type: "text.delta", text }, state));
          hasText = true;
        });
      },
      settled() {
        if (pause) queue.push(pause);
        queue.end();
      },
      failed: (error) => queue.end({ error }),
    });
    follower.throughPauses = throughPauses;
    queue.onReturn = () => follower.stop();
    return { queue, follower };
  }

  close(): void {
    this.#closed = true;
    for (const follower of this.#followers) follower.fail(closedBefore(follower.id));
  }

  #follow(id: string, sink: FollowerSink): Follower {
    if (this.#closed) throw closedBefore(id);
    const { store, rejections, bus, keepAlive } = this.#supervisor;
    const follower = new Follower(id, { store, journals: rejections, bus }, sink, () => {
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
