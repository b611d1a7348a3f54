import { Poller } from "../../../actors/index.ts";
import { tokenOf } from "./connect.ts";
import { APPEND } from "./headers.ts";
import type { Link } from "./link.ts";

/** Notices are not stored and can be lost, so a watcher also looks for itself: soon at first, then less often. */
const FIRST_LOOK_MS = 250;
const LAST_LOOK_MS = 8000;

interface Watch {
  readonly listener: () => void;
  waitMs: number;
  lookAt: number;
}

/** Tells watchers of other connections' appends. */
export class NatsChanges {
  readonly #link: Link;
  readonly #watches = new Set<Watch>();
  readonly #looking: Poller;

  constructor(link: Link) {
    this.#link = link;
    this.#looking = new Poller(FIRST_LOOK_MS, link.logFailure, async () => this.#look(Date.now()));
    link.onReconnect = () => this.#look(Number.POSITIVE_INFINITY);
  }

  watch(id: string, listener: () => void): () => void {
    const { nats, owner, layout } = this.#link;
    const watch = { listener, waitMs: FIRST_LOOK_MS, lookAt: Date.now() + FIRST_LOOK_MS };
    const subscription = nats.subscribe(`${layout.prefix}.changed.${tokenOf(id)}`, {
      callback: (error, { headers }) => error || headers?.get(APPEND).startsWith(owner) || listener(),
    });
    this.#watches.add(watch);
    return () => {
      this.#watches.delete(watch);
      subscription.unsubscribe();
    };
  }

  stop(): Promise<void> {
    return this.#looking.stop();
  }

  #look(now: number): void {
    for (const watch of this.#watches) {
      if (watch.lookAt > now) continue;
      watch.waitMs = Math.min(watch.waitMs * 2, LAST_LOOK_MS);
      watch.lookAt = Date.now() + watch.waitMs;
      watch.listener();
    }
  }
}
