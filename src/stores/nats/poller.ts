import type { Link } from "./link.ts";

/** Work in the background that is done now and then, and at once when asked for, but never twice at a time. */
export class Poller {
  readonly #link: Link;
  readonly #work: () => Promise<unknown>;
  readonly #timer: NodeJS.Timeout;
  #running: Promise<void> | undefined;
  #again = false;

  /** `work` gives true if there may be more to do right away. */
  constructor(link: Link, everyMs: number, work: () => Promise<unknown>) {
    this.#link = link;
    this.#work = work;
    this.#timer = setInterval(() => this.now(), everyMs).unref();
  }

  /** Resolves once a round that began after this call has ended. Never rejects. */
  now(): Promise<void> {
    this.#again = true;
    this.#running ??= Promise.resolve().then(() => this.#run());
    return this.#running;
  }

  async stop(): Promise<void> {
    clearInterval(this.#timer);
    await this.#running;
  }

  async #run(): Promise<void> {
    while (this.#again && !this.#link.closing) {
      this.#again = false;
      if ((await this.#work().catch(this.#link.logFailure)) === true) this.#again = true;
    }
    this.#running = undefined;
  }
}
