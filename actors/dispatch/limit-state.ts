import { Turns } from "./turns.ts";

/** A run's claim on a limit. One that pauses gives it up, and asks again with the next `round`. */
export interface LimitPlace {
  readonly run: string;
  /** When the run was created, since a later one may have the id of one that was dropped. */
  readonly at: number;
  readonly round: number;
}

/** It is let in once fewer than `running` hold the limit. */
export interface LimitRequest extends LimitPlace {
  readonly type: "limit.asked";
  readonly running: number;
  readonly rank: string;
}

export type LimitEntry =
  | LimitRequest
  /** Only at the start of a log that has been shortened. */
  | ({ readonly type: "limit.held" } & LimitPlace)
  | ({ readonly type: "limit.left" } & LimitPlace);

interface QueuedRequest extends Pick<LimitRequest, "running" | "rank"> {
  readonly request: LimitRequest;
  readonly name: string;
  readonly arrival: number;
}

export function nameOf({ run, at, round }: LimitPlace): string {
  return `${at}:${round}:${run}`;
}

function inOrder(a: QueuedRequest, b: QueuedRequest): number {
  if (a.rank !== b.rank) return a.rank < b.rank ? -1 : 1;
  return a.request.at - b.request.at || a.arrival - b.arrival;
}

/**
 * The fold of a limit's log. Who holds the limit follows from the entries alone, so all processes agree on it, and a
 * change to the order in which it lets runs in is a change to the stored format.
 */
export class LimitState {
  /** By name. */
  readonly holders = new Map<string, LimitPlace>();
  /** How many entries the log has. */
  length = 0;
  readonly #waiting = new Map<string, QueuedRequest>();
  readonly #isWaiting = (queued: QueuedRequest): boolean => this.#waiting.get(queued.name) === queued;
  readonly #queue = new Turns([], inOrder, this.#isWaiting);

  /** How many hold it or wait for it. */
  get size(): number {
    return this.holders.size + this.#waiting.size;
  }

  has(name: string): boolean {
    return this.holders.has(name) || this.#waiting.has(name);
  }

  apply(entry: LimitEntry): void {
    const name = nameOf(entry);
    this.length++;
    if (entry.type === "limit.held") this.holders.set(name, entry);
    else if (entry.type === "limit.left") {
      this.holders.delete(name);
      this.#waiting.delete(name);
    } else if (!this.has(name)) {
      const queued = { request: entry, name, running: entry.running, rank: entry.rank, arrival: this.length };
      this.#waiting.set(name, queued);
      this.#queue.push(queued);
    }
    this.#letIn();
  }

  /** The fewest entries that say the same. */
  shortened(): LimitEntry[] {
    const waiting = new Turns(this.#queue.data.filter(this.#isWaiting), inOrder, () => true);
    const entries = Array.from(
      this.holders.values(),
      ({ run, at, round }): LimitEntry => ({ type: "limit.held", run, at, round }),
    );
    for (let next = waiting.pop(); next; next = waiting.pop()) entries.push(next.request);
    return entries;
  }

  #letIn(): void {
    for (let next = this.#queue.peek(); next; next = this.#queue.peek()) {
      const isWaiting = this.#isWaiting(next);
      if (isWaiting && this.holders.size >= next.running) return;
      this.#queue.pop();
      if (!isWaiting) continue;
      this.#waiting.delete(next.name);
      this.holders.set(next.name, next.request);
    }
  }
}
