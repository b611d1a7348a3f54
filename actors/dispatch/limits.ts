import { unless } from "../../machines/error.ts";
import { isSettled } from "../../machines/run.ts";
import type { Fact, Journal } from "../journal/journal.ts";
import type { RunState } from "../journal/run-state.ts";
import { rankOf } from "../journal/standing.ts";
import { KeyedLimit, type LimitHost, type Stoppable } from "./limit.ts";
import type { LimitPlace, LimitRequest } from "./limit-state.ts";
import type { Scheduler } from "./scheduler.ts";

/** How many limits are kept folded in memory, unless more are in use. Another is read again when it is next used. */
const MAX_LIMITS_KEPT = 10_000;

/** Whether the run is done with the place, which is for good. */
function isDoneWith({ at, round }: LimitPlace, run: RunState): boolean {
  return run.pauses > round || run.standing.stage.final || run.created.at !== at;
}

/** The supervisor, as far as limits call on it. */
interface LimitsHost extends Pick<LimitHost, "store" | "log"> {
  readonly scheduler: Scheduler;
  stateOf(id: string): RunState | undefined;
}

/** Resolves when the test holds for a run, wherever that is, or when `until` stops. */
type FollowRun = (run: string, test: (state: RunState) => boolean, until: Stoppable) => Promise<void>;

/** The limits that this process has used lately. */
export class Limits {
  readonly #host: LimitHost;
  readonly #scheduler: Scheduler;
  readonly #limits = new Map<string, KeyedLimit>();

  constructor(host: LimitsHost, follow: FollowRun) {
    this.#scheduler = host.scheduler;
    this.#host = {
      store: host.store,
      log: host.log,
      isInUseHere(place) {
        const run = host.stateOf(place.run);
        return run !== undefined && !isDoneWith(place, run);
      },
      whenOver: (place, until) =>
        follow(place.run, (run) => isDoneWith(place, run), until).catch(unless("UNKNOWN_RUN", "RUN_PRUNED")),
    };
  }

  /**
   * Resolves once the run holds all of its limits, or has stopped. Every run takes them in the same order, so no two
   * wait for each other. A failure stops the run as a failed write does.
   */
  async take(journal: Journal, run: Stoppable): Promise<void> {
    const { id, created, pauses } = journal.state;
    const rank = rankOf(created.priority, created.deadline, created.tenantId);
    for (const { key, running } of created.limits ?? []) {
      const request = { type: "limit.asked", run: id, at: created.at, round: pauses, running, rank } as const;
      const isLetIn = await this.#scheduler.expecting(this.#ask(key, request, journal, run));
      if (!isLetIn) await this.#limitOf(key).turnOf(request, run);
    }
  }

  /** Hears each fact that this process stores of a run with limits. */
  tell({ before, after }: Fact, { id, created, pauses }: RunState): void {
    if (after === before || !isSettled(after) || isSettled(before) || after.name === "REJECTED") return;
    const place = { run: id, at: created.at, round: after.final ? pauses : pauses - 1 };
    for (const { key } of created.limits ?? []) this.#limitOf(key).leave(place);
  }

  async flush(): Promise<void> {
    await Promise.all(Array.from(this.#limits.values(), (limit) => limit.flush()));
  }

  async #ask(key: string, request: LimitRequest, journal: Journal, run: Stoppable): Promise<boolean> {
    // The run is stored first: whoever finds its place will look for it.
    if (!journal.exists) await journal.commit();
    if (run.isStopped) return true;
    const limit = this.#limitOf(key);
    await journal.guard(limit.ask(request));
    return limit.isHeldBy(request);
  }

  #limitOf(key: string): KeyedLimit {
    const known = this.#limits.get(key);
    if (known) return known;
    // Half at a time, so that a new key costs the same however many there are.
    if (this.#limits.size % MAX_LIMITS_KEPT === 0)
      for (const [name, limit] of [...this.#limits].slice(0, this.#limits.size / 2))
        if (limit.isIdle) this.#limits.delete(name);
    const limit = new KeyedLimit(key, this.#host);
    this.#limits.set(key, limit);
    return limit;
  }
}
