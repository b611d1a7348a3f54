import { type Log, paced, type Taker } from "../../actors/index.ts";
import { messageOf } from "../../machines/error.ts";

/** How often a store is searched for runs that need an owner. */
const SWEEP_MS = 100;
/** How many runs are taken at a time. Their claims share a commit. */
const SWEEP_BATCH = 500;

/** Offers runs that need an owner, round after round, for a store that has to be asked for them. */
export class Sweep {
  readonly #log: Log;
  #timer: NodeJS.Timeout | undefined;
  #stopped = false;
  #failing = false;

  constructor(log: Log) {
    this.#log = log;
  }

  /** Resolves after the first round. */
  async start(taker: Taker, findDue: (agents: readonly string[]) => readonly string[]): Promise<void> {
    try {
      const ids = findDue(taker.agents);
      this.#failing = false;
      for (let start = 0; start < ids.length && !this.#stopped; start += SWEEP_BATCH) {
        const taken: Promise<boolean>[] = [];
        await paced(ids.slice(start, start + SWEEP_BATCH), (id) => taken.push(taker.take(id)));
        await Promise.all(taken);
      }
    } catch (error) {
      if (!this.#failing) this.#log.error({ error: messageOf(error) }, "cannot search the store for runs to recover");
      this.#failing = true;
    }
    if (!this.#stopped) this.#timer = setTimeout(() => this.start(taker, findDue), SWEEP_MS).unref();
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#timer);
  }
}
