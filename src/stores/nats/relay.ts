import { LRUCache } from "lru-cache";
import type { Msg, NatsError } from "nats";
import type { Relayed } from "../../../actors/index.ts";
import { tokenOf } from "./connect.ts";
import type { Link } from "./link.ts";

/** How long a child's first events are kept for a reader of its root, who learns of the child only from the journal. */
const EARLY_MS = 10_000;
const MAX_EARLY_RUNS = 10_000;

/** `count` rises with each event that its sender sends. */
type Sent = readonly [sender: string, count: number, id: string, relayed: Relayed];

/** Carries live events to readers on other workers. They are not stored: one that is lost leaves the stored answer. */
export class Relay {
  readonly #link: Link;
  readonly #readers = new Map<string, Set<(sent: Sent) => void>>();
  readonly #early = new LRUCache<string, Sent[]>({ max: MAX_EARLY_RUNS, ttl: EARLY_MS, ttlAutopurge: true });
  #count = 0;

  constructor(link: Link) {
    this.#link = link;
  }

  /** An event that is too large, or that finds the connection down, is dropped. */
  send(id: string, relayed: Relayed, root: string | undefined): void {
    const sent: Sent = [this.#link.owner, ++this.#count, id, relayed];
    try {
      this.#link.nats.publish(this.#subjectOf(root ? tokenOf(root) : "none", tokenOf(id)), JSON.stringify(sent));
    } catch (error) {
      this.#link.logFailure(error);
    }
  }

  /** Listens to the run's descendants too, so that nothing is missed of one that is heard a moment after it began. */
  hear(id: string, onRelayed: (relayed: Relayed) => void): () => void {
    // Several subscriptions may bring the same event.
    const counts = new Map<string, number>();
    const reader = ([sender, count, , relayed]: Sent): void => {
      if (count <= (counts.get(sender) ?? 0)) return;
      counts.set(sender, count);
      onRelayed(relayed);
    };
    const readers = this.#readers.get(id) ?? new Set();
    this.#readers.set(id, readers.add(reader));
    const token = tokenOf(id);
    const subscriptions = [this.#subjectOf("*", token), this.#subjectOf(token, "*")].map((subject) =>
      this.#link.nats.subscribe(subject, { callback: this.#receive }),
    );
    this.#early.get(id)?.forEach(reader);
    return () => {
      if (readers.delete(reader) && readers.size === 0) this.#readers.delete(id);
      for (const subscription of subscriptions) subscription.unsubscribe();
    };
  }

  readonly #receive = (error: NatsError | null, message: Msg): void => {
    if (error) return;
    try {
      const sent = message.json<Sent>();
      const [sender, , id] = sent;
      if (sender === this.#link.owner) return;
      const readers = this.#readers.get(id);
      if (!readers && !this.#early.has(id)) this.#early.set(id, []);
      this.#early.get(id)?.push(sent);
      for (const reader of readers ?? []) reader(sent);
    } catch (fault) {
      this.#link.logFailure(fault);
    }
  };

  #subjectOf(root: string, run: string): string {
    return `${this.#link.layout.prefix}.live.${root}.${run}`;
  }
}
