import { messageOf } from "../../machines/error.ts";
import { shield } from "../dispatch/shield.ts";
import type { Created, Entry } from "../journal/entries.ts";
import type { Fact } from "../journal/journal.ts";
import type { Log } from "../journal/log.ts";
import type { Presenter } from "../journal/presenter.ts";
import type { RunState } from "../journal/run-state.ts";
import { eventsOf, type RunEvent } from "./events.ts";
import { logFact } from "./log.ts";

export type Traceable = Pick<Created, "agent" | "parent" | "follows" | "traceparent">;

/** Watches this process's work without reading it, so that no event is made and no model streams for it. It never throws. */
export interface Observer {
  /** The owner has just added the entry. Entries are stored in batches, so only this tells when it happened. */
  added(entry: Entry, state: RunState): void;
  /** This process has stored the fact. */
  stored(fact: Fact, state: RunState): void;
  /** This process works on the run no more. */
  left(state: RunState): void;
  /** Does the work of the run's current step, or of one of its calls. */
  within<Result>(state: RunState, call: string | undefined, work: () => Result): Result;
  /** The W3C trace context for a run that is being asked for now. */
  traceparentFor(request: Traceable): string | undefined;
}

export type Listener = (event: RunEvent) => unknown;

/** Hears one run as this process writes it. */
export interface Subscriber {
  fact(fact: Fact): void;
  live(event: RunEvent): void;
  /** The store may hold facts of this process that it has not been told. */
  mayHaveMissed?(): void;
}

/** Carries this process's events to whoever listens. Events are made only if someone does. */
export class EventBus {
  observer: Observer | undefined;
  readonly #listeners = new Set<Listener>();
  readonly #subscribers = new Map<string, Set<Subscriber>>();
  readonly #presenter: Presenter;
  readonly #log: Log;

  constructor(presenter: Presenter, log: Log) {
    this.#presenter = presenter;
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

  hasSubscribers(runId: string): boolean {
    return this.#subscribers.has(runId);
  }

  isHeard(runId: string): boolean {
    return this.#listeners.size > 0 || (this.#subscribers.size > 0 && this.#subscribers.has(runId));
  }

  /** Whether `tell` has anything to do for the run. */
  hears(runId: string): boolean {
    return this.observer !== undefined || this.isHeard(runId) || this.#log.isLevelEnabled("info");
  }

  /** Listeners hear only what this process wrote, so that across processes each event is heard once. */
  tell(fact: Fact, state: RunState, own: boolean): void {
    if (own) this.observer?.stored(fact, state);
    if (own && this.#log.isLevelEnabled("info")) logFact(this.#log, fact, state, this.#presenter);
    const subscribers = this.#subscribers.get(state.id);
    if (subscribers) for (const subscriber of subscribers) subscriber.fact(fact);
    if (!own || this.#listeners.size === 0) return;
    for (const event of eventsOf(fact, state, this.#presenter)) this.#broadcast(event);
  }

  added(entry: Entry, state: RunState): void {
    this.observer?.added(entry, state);
  }

  mayHaveMissed(runId: string): void {
    for (const subscriber of this.#subscribers.get(runId) ?? []) subscriber.mayHaveMissed?.();
  }

  /** The events are of one run. */
  readonly live = (events: readonly RunEvent[]): void => {
    const subscribers = this.#subscribers.get(events[0]?.runId ?? "");
    if (subscribers) for (const subscriber of subscribers) for (const event of events) subscriber.live(event);
    if (this.#listeners.size > 0) for (const event of events) this.#broadcast(event);
  };

  #broadcast(event: RunEvent): void {
    const report = (error: unknown): void => this.#report(event, error);
    // A copy, or a listener that subscribes again would hear the same event for ever.
    for (const listener of [...this.#listeners])
      if (this.#listeners.has(listener)) shield(() => listener(event), report);
  }

  #report({ runId, type }: RunEvent, error: unknown): void {
    this.#log.warn({ runId, event: type, error: messageOf(error) }, "an event listener threw");
  }
}
