import type { AskContext } from "./background.ts";

/** Lets requests through in the order in which they came: so many at once, and evenly spaced in time. */
export class Limiter {
  readonly #gapMs: number;
  readonly #waiting = new Set<() => void>();
  #free: number;
  #nextAt = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(maxConcurrent = Number.POSITIVE_INFINITY, requestsPerMinute = Number.POSITIVE_INFINITY) {
    this.#free = maxConcurrent;
    this.#gapMs = 60_000 / requestsPerMinute;
  }

  /** Gives the way to leave, which must be called once. Rejects if the run is stopped first, using up no turn. */
  enter(context: AskContext): Promise<() => void> {
    return new Promise((resolve, reject) => {
      const forget = context.onStop((reason) => {
        this.#waiting.delete(admit);
        reject(reason);
      });
      const admit = (): void => {
        forget();
        context.clock.resume();
        resolve(this.#leave);
      };
      context.clock.pause();
      this.#waiting.add(admit);
      this.#admitNext();
    });
  }

  readonly #leave = (): void => {
    this.#free++;
    this.#admitNext();
  };

  #admitNext(): void {
    for (const admit of this.#waiting) {
      if (this.#free === 0 || this.#timer) return;
      const now = performance.now();
      if (now < this.#nextAt) {
        this.#timer = setTimeout(() => {
          this.#timer = undefined;
          this.#admitNext();
        }, this.#nextAt - now).unref();
        return;
      }
      this.#nextAt = now + this.#gapMs;
      this.#free--;
      this.#waiting.delete(admit);
      admit();
    }
  }
}
