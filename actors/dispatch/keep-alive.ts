/** The longest delay that a timer takes. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Keeps the process alive while the runtime has work or someone waits on it, and lets a finished script exit. */
export class KeepAlive {
  readonly #timer = setInterval(() => {}, MAX_TIMER_MS).unref();
  #holds = 0;

  hold(): void {
    if (this.#holds++ === 0) this.#timer.ref();
  }

  release(): void {
    if (--this.#holds === 0) this.#timer.unref();
  }

  close(): void {
    clearInterval(this.#timer);
  }
}
