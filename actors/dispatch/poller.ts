/** Work in the background that is done now and then, and at once when asked for, but never twice at a time. */
export class Poller {
  readonly #work: () => Promise<unknown>;
  readonly #onError: (error: unknown) => void;
  readonly #timer: NodeJS.Timeout;
  #running: Promise<void> | undefined;
  #again = false;
  #isStopped = false;

  /** `work` gives true if there may be more to do right away. */
  constructor(everyMs: number, onError: (error: unknown) => void, work: () => Promise<unknown>) {
    this.#work = work;
    this.#onError = onError;
    this.#timer = setInterval(() => this.now(), everyMs).unref();
  }

  /** Resolves once a round that began after this call has ended. Never rejects. */
  now(): Promise<void> {
    this.#again = true;
    this.#running ??= Promise.resolve().then(() => this.#run());
    return this.#running;
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    clearInterval(this.#timer);
    await this.#running;
  }

  async #run(): Promise<void> {
    while (this.#again && !this.#isStopped) {
      this.#again = false;
      if ((await this.#work().catch(this.#onError)) === true) this.#again = true;
    }
    this.#running = undefined;
  }
}
