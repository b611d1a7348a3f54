import { randomUUID } from "node:crypto";
import type { Msg } from "nats";
import { type Messenger, Poller, type Written } from "../../../actors/index.ts";
import { tokenOf } from "./connect.ts";
import type { Link } from "./link.ts";

/** How often a worker looks whether the next one is still connected. */
const PROBE_MS = 50;
const NO_RESPONDERS = 503;

/**
 * The other runtimes' connections. Each subscribes to a subject of its own, so the server says "no responders" for one
 * whose connection has closed, and says nothing of one that is only busy or frozen.
 */
export class Peers implements Messenger {
  readonly #link: Link;
  readonly #prefix: string;
  /** By owner, the probes under way, which callers share. */
  readonly #probes = new Map<string, Promise<boolean>>();
  /** By reply subject, whether each of those has found a subscriber so far. */
  readonly #replies = new Map<string, boolean>();
  readonly #pollers: Poller[] = [];

  constructor(link: Link) {
    this.#link = link;
    this.#prefix = `${link.layout.prefix}.peer`;
    this.#on(this.#subjectOf(link.owner, "probe"), () => {});
    this.#on(this.#subjectOf(link.owner, "reply.*"), ({ subject, headers }) => {
      if (headers?.code === NO_RESPONDERS && this.#replies.has(subject)) this.#replies.set(subject, false);
    });
  }

  send(to: string, message: Written): undefined {
    this.#publish(this.#subjectOf(to, "message"), JSON.stringify(message));
  }

  listen(listener: (message: Written) => void): void {
    this.#on(this.#subjectOf(this.#link.owner, "message"), (message) => listener(message.json()));
  }

  /** Tells a run's owner of an append by someone else. */
  notify(owner: string, id: string): void {
    this.#publish(this.#subjectOf(owner, "changed"), JSON.stringify(id));
  }

  onNotice(listener: (id: string) => void): void {
    this.#on(this.#subjectOf(this.#link.owner, "changed"), (message) => listener(message.json()));
  }

  /** True also when it cannot be told. */
  isConnected(owner: string): Promise<boolean> {
    const probe = this.#probes.get(owner) ?? this.#probe(owner).finally(() => this.#probes.delete(owner));
    this.#probes.set(owner, probe);
    return probe;
  }

  /**
   * Joins the ring of workers, in which each watches only the next, so that the cost does not grow with their number.
   * `onMissing` says whether it is done with that worker.
   */
  watch(onMissing: (owner: string) => Promise<boolean>): void {
    const { owner, checkMs, logFailure } = this.#link;
    const workers = new Set<string>();
    const announce = (subject: string): void => this.#publish(subject, owner);
    const meet = (message: Msg): void => {
      const other = message.string();
      if (other === owner || workers.has(other)) return;
      workers.add(other);
      announce(this.#subjectOf(other, "hello"));
    };
    this.#on(`${this.#prefix}.hello`, meet);
    this.#on(this.#subjectOf(owner, "hello"), meet);
    announce(`${this.#prefix}.hello`);
    this.#pollers.push(
      new Poller(checkMs, logFailure, async () => announce(`${this.#prefix}.hello`)),
      new Poller(PROBE_MS, logFailure, async () => {
        const ring = [...workers].sort();
        const next = ring.find((other) => other > owner) ?? ring[0];
        if (next === undefined || (await this.isConnected(next))) return false;
        return (await onMissing(next)) && workers.delete(next);
      }),
    );
  }

  /** It does not wait for a probe, which a silent server would hold up. */
  stop(): void {
    for (const poller of this.#pollers) void poller.stop();
  }

  async #probe(owner: string): Promise<boolean> {
    const { nats, owner: self } = this.#link;
    const reply = this.#subjectOf(self, `reply.${randomUUID()}`);
    this.#replies.set(reply, true);
    try {
      nats.publish(this.#subjectOf(owner, "probe"), undefined, { reply });
      // The server answers in order, so its refusal comes before this.
      await nats.flush();
      return this.#replies.get(reply) === true;
    } catch {
      return true;
    } finally {
      this.#replies.delete(reply);
    }
  }

  /** A message that is too large, or that finds the connection down, is dropped. */
  #publish(subject: string, body: string): void {
    try {
      this.#link.nats.publish(subject, body);
    } catch (error) {
      this.#link.logFailure(error);
    }
  }

  #on(subject: string, listener: (message: Msg) => void): void {
    this.#link.nats.subscribe(subject, {
      callback: (error, message) => {
        try {
          if (!error) listener(message);
        } catch (fault) {
          this.#link.logFailure(fault);
        }
      },
    });
  }

  #subjectOf(owner: string, topic: string): string {
    return `${this.#prefix}.${tokenOf(owner)}.${topic}`;
  }
}
