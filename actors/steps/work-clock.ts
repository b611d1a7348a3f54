/** Tells the time that a run spends in the framework from the time that it waits on models, tools and other runs. */
export class WorkClock {
  #ownMs = 0;
  #since: number | undefined;
  /** A run begins by waiting for a worker. */
  #waits = 1;

  /** Waits may overlap. Each must be matched by one `resume`. */
  pause(): void {
    if (this.#waits++ > 0) return;
    this.#ownMs = this.ownMs();
    this.#since = undefined;
  }

  resume(): void {
    if (--this.#waits === 0) this.#since = performance.now();
  }

  ownMs(): number {
    return Math.round((this.#ownMs + (this.#since === undefined ? 0 : performance.now() - this.#since)) * 1000) / 1000;
  }
}
