export interface Batched<Request, Result> {
  readonly request: Request;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

/** The requests of one turn of the event loop, or all that come while the batch before is sent, make one batch. */
export class Batcher<Request, Result> {
  readonly #send: (batch: readonly Batched<Request, Result>[]) => Promise<void>;
  readonly #newBatch: () => (request: Request) => boolean;
  #waiting: Batched<Request, Result>[] = [];
  #flushed: Promise<void> | undefined;

  /** If `send` throws, the whole batch fails. `newBatch` gives a test of whether each request in turn joins it. */
  constructor(
    send: (batch: readonly Batched<Request, Result>[]) => Promise<void>,
    newBatch: () => (request: Request) => boolean = () => () => true,
  ) {
    this.#send = send;
    this.#newBatch = newBatch;
  }

  add(request: Request): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ request, resolve, reject });
      this.#flushed ??= this.#flush();
    });
  }

  /** Resolves once the requests made so far have been answered, or have failed. */
  async flushed(): Promise<void> {
    await this.#flushed;
  }

  async #flush(): Promise<void> {
    while (this.#waiting.length > 0) {
      await new Promise(setImmediate);
      const joins = this.#newBatch();
      const waiting = this.#waiting;
      const batch: typeof waiting = [];
      this.#waiting = [];
      for (const pending of waiting) (joins(pending.request) ? batch : this.#waiting).push(pending);
      await this.#send(batch).catch((error) => {
        for (const { reject } of batch) reject(error);
      });
    }
    this.#flushed = undefined;
  }
}
