import { messageOf } from "../../machines/error.ts";
import type { Codec } from "../journal/entries.ts";
import type { RunState } from "../journal/run-state.ts";
import { eventsOf, type Fact, type RunEvent } from "./events.ts";
import type { Log } from "./log.ts";
import type { Observer } from "./observer.ts";
import { shield } from "./shield.ts";

export type Listener = (event: RunEvent) => unknown;

/** Hears one run as this process writes it. */
export interface Subscriber {
  fact(fact: Fact): void;
  live(event: RunEvent): void;
  /** The store may hold facts of this process that it has not been told. */
  doubt?(): void;
}

/** Carries this process's events to whoever listens. Events are made only if someone does. */
export class EventBus {
  observer: Observer | undefined;
  readonly #listeners = new Set<Listener>();
  readonly #subscribers = new Map<string, Set<Subscriber>>();
  readonly #codec: Codec;
  readonly #log: Log;

  constructor(codec: Codec, log: Log) {
    this.#codec = codec;
    this.#log = log;
  }

  on(listener: Listener): () => void {
    // A wrapper of its own, so that the same function can be added twice and removed once.
    const entry: Listener = (event) => listener(event);
    this.#listeners.add(entry);
    return () => void this.#listeners.delete(entry);
  }

  subscribe(runId: string, subscriber: Subscriber): () => void {
    const subscribers = this.#subscribers.get(runId) ?? new Set();
    this.#subscribers.set(runId, subscribers.add(subscriber));
    return () => {
      if (subscribers.delete(subscriber) && subscribers.size === 0) this.#subscribers.delete(runId);
    };
  }

  isHeard(runId: string): boolean {
    return this.#listeners.size > 0 || this.#subscribers.has(runId);
  }

  /** Listeners hear only what this process wrote, so that across processes each event is heard once. */
  tell(fact: Fact, state: RunState, own: boolean): void {
    if (own) this.observer?.stored(fact, state);
    const subscribers = this.#subscribers.get(state.id);
    if (subscribers) for (const subscriber of subscribers) subscriber.fact(fact);
    if (!own || this.#listeners.size === 0) return;
    for (const event of eventsOf(fact, state, this.#codec)) this.#broadcast(event);
  }

  doubt(runId: string): void {
    for (const subscriber of this.#subscribers.get(runId) ?? []) subscriber.doubt?.();
  }

  live(event: RunEvent): void {
    const subscribers = this.#subscribers.get(event.runId);
    if (subscribers) for (const subscriber of subscribers) subscriber.live(event);
    this.#broadcast(event);
  }

  #broadcast(event: RunEvent): void {
    if (this.#listeners.size === 0) return;
    const report = (error: unknown): void => this.#report(event, error);
    // A copy, or a listener that subscribes again would hear the same event for ever.
    for (const listener of [...this.#listeners])
      if (this.#listeners.has(listener)) shield(() => listener(event), report);
  }

  #report({ runId, type }: RunEvent, error: unknown): void {
    this.#log.warn({ runId, event: type, error: messageOf(error) }, "an event listener threw");
  }
}
