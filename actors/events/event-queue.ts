import type { RunEvent } from "./events.ts";
import { TextBuffer } from "./live-text.ts";

/** A reader gets each text delta separately until it is this many events behind. */
const MAX_READER_LAG = 10_000;

type PendingRead = { resolve(result: IteratorResult<RunEvent>): void; reject(error: unknown): void };

/**
 * Events on their way to one reader, who may be slow or absent. Past the limit deltas are joined and progress dropped, so the queue
 * never holds much more than the run's own text and journal.
 */
export class EventQueue implements AsyncIterableIterator<RunEvent> {
  /** Called when the reader walks away. */
  onReturn: (() => void) | undefined;
  #events: RunEvent[] = [];
  #taken = 0;
  #joining: { readonly first: RunEvent; readonly text: TextBuffer } | undefined;
  #waiters: PendingRead[] = [];
  #ending: { error?: unknown } | undefined;
  #permission: Promise<void> | undefined;

  /** The reader gets nothing until `permission` resolves. If it rejects, the reader gets its error alone. */
  withholdUntil(permission: Promise<unknown>): void {
    this.#permission = permission
      .catch((error) => this.#discard({ error }))
      .then(() => {
        this.#permission = undefined;
      });
  }

  push(event: RunEvent): void {
    if (this.#ending) return;
    const waiter = this.#waiters.length > 0 && this.#waiters.shift();
    if (waiter) return waiter.resolve({ value: event, done: false });
    const isFarBehind = this.#events.length - this.#taken >= MAX_READER_LAG;
    if (isFarBehind && event.type === "tool.progress") return;
    if (isFarBehind && (event.type === "text.delta" || event.type === "reasoning.delta")) {
      const first = this.#joining?.first;
      if (first?.runId !== event.runId || first.type !== event.type) this.#finishJoining();
      this.#joining ??= { first: event, text: new TextBuffer() };
      return this.#joining.text.add(event.text);
    }
    this.#finishJoining();
    this.#events.push(event);
  }

  /** The reader gets what is queued first, then the error if there is one. */
  end(ending: { error?: unknown } = {}): void {
    this.#ending ??= ending;
    for (const waiter of this.#waiters.splice(0)) this.next().then(waiter.resolve, waiter.reject);
  }

  next(): Promise<IteratorResult<RunEvent>> {
    if (this.#permission) return this.#permission.then(() => this.next());
    if (this.#taken === this.#events.length || this.#taken >= MAX_READER_LAG) {
      this.#events = this.#events.slice(this.#taken);
      this.#taken = 0;
      this.#finishJoining();
    }
    const event = this.#events[this.#taken];
    if (event) {
      this.#taken++;
      return Promise.resolve({ value: event, done: false });
    }
    if (!this.#ending) return new Promise((resolve, reject) => this.#waiters.push({ resolve, reject }));
    const ending = this.#ending;
    this.#ending = {};
    return "error" in ending ? Promise.reject(ending.error) : Promise.resolve({ value: undefined, done: true });
  }

  return(): Promise<IteratorResult<RunEvent>> {
    this.#discard({});
    return this.next();
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  #discard(ending: { error?: unknown }): void {
    this.#events = [];
    this.#taken = 0;
    this.#joining = undefined;
    this.#ending = undefined;
    this.end(ending);
    this.onReturn?.();
  }

  #finishJoining(): void {
    if (!this.#joining) return;
    this.#events.push({ ...this.#joining.first, text: this.#joining.text.toString() } as RunEvent);
    this.#joining = undefined;
  }
}

export interface EventSink {
  push(event: RunEvent): void;
  end(ending?: { error?: unknown }): void;
}

/** The events of one child, on their way into its parent's. */
export interface Branch {
  /** Resolves once all that the child has stored has been passed on. Gives nothing if it has been already. */
  level(): Promise<void> | undefined;
  stop(): void;
}
