import type { Msg } from "nats";
import { type Appended, type Entry, Poller } from "../../../actors/index.ts";
import { fromText } from "../entries-text.ts";
import { Watchers } from "../watchers.ts";
import { tokenOf } from "./connect.ts";
import { APPEND, BEFORE, PARTS } from "./label.ts";
import type { Link } from "./link.ts";
import { Header } from "./messages.ts";
import type { Peers } from "./peers.ts";

/**
 * Notices are not stored and can be lost, so a watcher that hears none looks for itself, less and less often. A new
 * subscription takes a moment to reach a cluster's other servers. An owner's is not new.
 */
const FIRST_LOOK_MS = 250;
const OWNER_FIRST_LOOK_MS = 1000;
const LAST_LOOK_MS = 8000;

interface Watch {
  readonly listener: (appended?: Appended) => void;
  waitMs: number;
  lookAt: number;
}

/** Tells watchers of other connections' appends. */
export class NatsChanges {
  readonly #link: Link;
  readonly #watches = new Set<Watch>();
  readonly #owned = new Watchers();
  readonly #looking: Poller;

  constructor(link: Link, peers: Peers) {
    this.#link = link;
    this.#looking = new Poller(FIRST_LOOK_MS, link.logFailure, async () => this.#look(Date.now()));
    link.onReconnect = () => this.#look(Number.POSITIVE_INFINITY);
    peers.onNotice((id) => this.#owned.notify(id));
  }

  /** An owner would get each of its own appends back from a subscription. So the few others who append tell it. */
  watch(id: string, listener: (appended?: Appended) => void, isOwner: boolean): () => void {
    const waitMs = isOwner ? OWNER_FIRST_LOOK_MS : FIRST_LOOK_MS;
    const watch: Watch = { listener, waitMs, lookAt: Date.now() + waitMs };
    const unsubscribe = isOwner ? this.#owned.add(id, listener) : this.#subscribe(id, watch);
    this.#watches.add(watch);
    return () => {
      this.#watches.delete(watch);
      unsubscribe();
    };
  }

  stop(): Promise<void> {
    return this.#looking.stop();
  }

  #subscribe(id: string, watch: Watch): () => void {
    const { nats, owner, layout } = this.#link;
    const subscription = nats.subscribe(`${layout.prefix}.changed.${tokenOf(id)}`, {
      callback(error, notice) {
        if (error) return;
        watch.lookAt = Date.now() + watch.waitMs;
        const header = Header.in(notice);
        if (!header.get(APPEND)?.startsWith(owner)) watch.listener(appendedIn(id, header, notice));
      },
    });
    return () => subscription.unsubscribe();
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

/** A stream that 0.1.0 made republishes headers alone. An append that cannot be told from its notice is left to be read. */
function appendedIn(id: string, header: Header, notice: Msg): Appended | undefined {
  if (!header.has(BEFORE) || header.has(PARTS) || notice.data.length === 0) return undefined;
  try {
    const entries = fromText<Entry>(id, notice.string());
    return { after: Number(header.get(BEFORE)), entries, head: Number(header.get("Nats-Sequence")) };
  } catch {
    return undefined;
  }
}
