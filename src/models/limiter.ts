import type { AskContext } from "./background.ts";

/** Lets requests through in the order in which they came: so many at once, and evenly spaced in time. */
export class Limiter {
  readonly #gapMs: number;
  readonly #waiting = new Set<() => void>();
  #free: number;
  #nextAt = 0;
  /** The next turn is kept for a run that is getting a worker again. */
  #isReserved = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(maxConcurrent = Number.POSITIVE_INFINITY, requestsPerMinute = Number.POSITIVE_INFINITY) {
    this.#free = maxConcurrent;
    this.#gapMs = 60_000 / requestsPerMinute;
  }

  /**
   * Resolves to a function that must be called once, when the request ends. Rejects if the run is stopped first.
   * A run gives up its worker while it waits. Spacing counts from when it has one again, or requests could bunch up.
   */
  async enter(context: AskContext): Promise<() => void> {
    const mustWait = this.#waiting.size > 0 || this.#isReserved || this.#free === 0 || performance.now() < this.#nextAt;
    if (mustWait) await context.idle(this.#awaitTurn(context));
    try {
      context.throwIfStopped();
      this.#nextAt = performance.now() + this.#gapMs;
      this.#free--;
      return this.#leave;
    } finally {
      this.#isReserved = false;
      this.#admitNext();
    }
  }

  #awaitTurn(context: AskContext): Promise<void> {
    return new Promise((resolve, reject) => {
      const forget = context.onStop((reason) => {
        this.#waiting.delete(admit);
        reject(reason);
      });
      const admit = (): void => {
        forget();
        resolve();
      };
      this.#waiting.add(admit);
      this.#admitNext();
    });
  }

  readonly #leave = (): void => {
    this.#free++;
    this.#admitNext();
  };

  #admitNext(): void {
    const [admit] = this.#waiting;
    if (!admit || this.#free === 0 || this.#isReserved || this.#timer) return;
    const waitMs = this.#nextAt - performance.now();
    if (waitMs > 0) {
      this.#timer = setTimeout(() => {
        this.#timer = undefined;
        this.#admitNext();
      }, waitMs).unref();
      return;
    }
    this.#isReserved = true;
    this.#waiting.delete(admit);
    admit();
  }
}
