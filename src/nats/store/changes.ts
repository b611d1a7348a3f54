import { Events, type Subscription } from "nats";
import type { Relayed } from "../../../actors/store.ts";
import { tokenOf } from "../connect.ts";
import { Chore } from "./chore.ts";
import { APPEND } from "./journals.ts";
import type { Link } from "./link.ts";

/** Notices are not stored and can be lost, so a watcher also looks for itself: soon at first, then less often. */
const FIRST_LOOK_MS = 250;
const LAST_LOOK_MS = 8000;

interface Watch {
  readonly listener: () => void;
  waitMs: number;
  lookAt: number;
}

/** Tells watchers of other connections' appends, and carries live events between workers. */
export class Changes {
  readonly #link: Link;
  readonly #watches = new Set<Watch>();
  readonly #looking: Chore;

  constructor(link: Link) {
    this.#link = link;
    this.#looking = new Chore(link, FIRST_LOOK_MS, async () => this.#look(Date.now()));
    void this.#lookAfterReconnects();
  }

  watch(id: string, listener: () => void, onRelayed?: (relayed: Relayed) => void): () => void {
    const { nats, owner } = this.#link;
    const watch = { listener, waitMs: FIRST_LOOK_MS, lookAt: Date.now() + FIRST_LOOK_MS };
    const subscriptions = [
      nats.subscribe(this.#subjectOf("changed", id), {
        callback: (error, { headers }) => error || headers?.get(APPEND).startsWith(owner) || listener(),
      }),
      onRelayed && this.#hear(id, onRelayed),
    ];
    this.#watches.add(watch);
    return () => {
      this.#watches.delete(watch);
      for (const subscription of subscriptions) subscription?.unsubscribe();
    };
  }

  /** One that is too large, or that finds the connection down, is dropped: readers still get the stored answer. */
  relay(id: string, relayed: Relayed): void {
    try {
      this.#link.nats.publish(this.#subjectOf("live", id), JSON.stringify([this.#link.owner, relayed]));
    } catch (error) {
      this.#link.shrug(error);
    }
  }

  stop(): Promise<void> {
    return this.#looking.stop();
  }

  #hear(id: string, onRelayed: (relayed: Relayed) => void): Subscription {
    return this.#link.nats.subscribe(this.#subjectOf("live", id), {
      callback: (error, message) => {
        try {
          const [sender, relayed] = error ? [this.#link.owner] : message.json<[string, Relayed]>();
          if (relayed && sender !== this.#link.owner) onRelayed(relayed);
        } catch (fault) {
          this.#link.shrug(fault);
        }
      },
    });
  }

  #look(now: number): void {
    for (const watch of this.#watches) {
      if (watch.lookAt > now) continue;
      watch.waitMs = Math.min(watch.waitMs * 2, LAST_LOOK_MS);
      watch.lookAt = Date.now() + watch.waitMs;
      watch.listener();
    }
  }

  async #lookAfterReconnects(): Promise<void> {
    for await (const { type } of this.#link.nats.status())
      if (type === Events.Reconnect) this.#look(Number.POSITIVE_INFINITY);
  }

  #subjectOf(kind: string, id: string): string {
    return `${this.#link.layout.prefix}.${kind}.${tokenOf(id)}`;
  }
}
