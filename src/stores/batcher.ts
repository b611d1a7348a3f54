export interface Batched<Request, Result> {
  readonly request: Request;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

export interface BatcherOptions<Request> {
  /** Gives a test of whether each request in turn joins a batch. */
  readonly newBatch?: () => (request: Request) => boolean;
  /** So many go without waiting for more, so that the database works on them while the event loop makes the next. */
  readonly enough?: number;
}

/** After a batch that took longer, it pays more to share the wait for the disk. */
const QUICK_MS = 5;

/** The requests of one turn of the event loop, or all that come while the batch before is sent, make one batch. */
export class Batcher<Request, Result> {
  readonly #send: (batch: readonly Batched<Request, Result>[]) => Promise<void>;
  readonly #newBatch: () => (request: Request) => boolean;
  readonly #enough: number;
  #waiting: Batched<Request, Result>[] = [];
  #flushed: Promise<void> | undefined;
  #stopGathering: (() => void) | undefined;
  #wasQuick = true;

  /** If `send` throws, the whole batch fails. */
  constructor(
    send: (batch: readonly Batched<Request, Result>[]) => Promise<void>,
    { newBatch = () => () => true, enough = Number.POSITIVE_INFINITY }: BatcherOptions<Request>,
  ) {
    this.#send = send;
    this.#newBatch = newBatch;
    this.#enough = enough;
  }

  add(request: Request): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ request, resolve, reject });
      if (this.#hasEnough) this.#stopGathering?.();
      this.#flushed ??= this.#flush();
    });
  }

  /** Resolves once the requests made so far have been answered, or have failed. */
  async flushed(): Promise<void> {
    await this.#flushed;
  }

  get #hasEnough(): boolean {
    return this.#wasQuick && this.#waiting.length >= this.#enough;
  }

  #gather(): Promise<void> {
    return new Promise((resolve) => {
      this.#stopGathering = resolve;
      setImmediate(resolve);
    });
  }

  async #flush(): Promise<void> {
    while (this.#waiting.length > 0) {
      if (!this.#hasEnough) await this.#gather();
      const joins = this.#newBatch();
      const waiting = this.#waiting;
      const batch: typeof waiting = [];
      this.#waiting = [];
      for (const pending of waiting) (joins(pending.request) ? batch : this.#waiting).push(pending);
      const began = performance.now();
      await this.#send(batch).catch((error) => {
        for (const { reject } of batch) reject(error);
      });
      this.#wasQuick = performance.now() - began < QUICK_MS;
    }
    this.#flushed = undefined;
  }
}
