import { addressOf, hasJournal, type Log, SharedLog, type StoreConnection } from "../../../actors/index.ts";
import { backoffMs } from "../../../machines/backoff.ts";
import { messageOf, TroupeError, toTroupeError, unless } from "../../../machines/error.ts";
import type { Runnable } from "../../base/runnable.ts";
import { within } from "../../base/waiting.ts";
import type { RunExecutor } from "../executor/executor.ts";
import { idsOf } from "../queries/pages.ts";
import type { Schedule, ScheduleInfo } from "./schedule.ts";

/** A tick that is later than this in a runtime that is up, as when its machine has slept, counts as missed. */
const MAX_LATE_MS = 60_000;
/** Timers do not follow the clock when it is set, so it is read at least this often. */
const MAX_SLEEP_MS = 10_000;
/** How soon a tick that could not be started is tried again. It doubles each time. */
const RETRY_MS = 250;

/** No tick up to `at` is owed any more: it has fired, or the schedule did not exist yet. */
interface Progress {
  readonly type: "schedule.reached";
  readonly agent: string;
  readonly times: string;
  readonly at: number;
}

class LatestProgress {
  progress: Progress | undefined;

  apply(progress: Progress): void {
    this.progress = progress;
  }
}

function logOf(store: StoreConnection, key: readonly string[]): SharedLog<Progress, LatestProgress> {
  return new SharedLog(store, { kind: "schedule", userId: undefined, key }, () => new LatestProgress());
}

/** Clears the schedules that these agents no longer have, so that one which comes back has missed nothing. */
export async function clearRemoved(
  store: StoreConnection,
  kept: readonly Schedule[],
  agents: readonly Runnable[],
): Promise<void> {
  for await (const id of idsOf(store, { kind: "schedule" })) {
    const { key } = addressOf(id);
    if (kept.some(({ name }) => name === key[0])) continue;
    const log = logOf(store, key);
    const { progress } = await log.refresh();
    if (progress && agents.some(({ name }) => name === progress.agent)) await log.replace(() => []);
  }
}

export interface TickerHost {
  readonly store: StoreConnection;
  readonly executor: RunExecutor;
  readonly log: Log;
}

/**
 * Fires one schedule's ticks. Every runtime that has the schedule does, with no leader: a tick is a run id, and only
 * one of them can take it. The run is stored before the progress, so a crash between the two loses no tick.
 */
export class Ticker {
  readonly #schedule: Schedule;
  readonly #host: TickerHost;
  readonly #log: SharedLog<Progress, LatestProgress>;
  readonly #upSince = Date.now();
  #next: number;
  #failures = 0;
  #timer: NodeJS.Timeout | undefined;
  #firing: Promise<void> | undefined;
  #isStopped = false;

  constructor(schedule: Schedule, host: TickerHost) {
    this.#schedule = schedule;
    this.#host = host;
    this.#log = logOf(host.store, [schedule.name]);
    this.#next = schedule.tickAfter(this.#upSince);
  }

  get info(): ScheduleInfo {
    return { name: this.#schedule.name, nextAt: new Date(this.#schedule.tickAfter(Date.now())).toISOString() };
  }

  /** A schedule that is new, or whose times have changed, begins now. */
  async start(): Promise<void> {
    const { name, times } = this.#schedule;
    try {
      const { progress } = await this.#log.refresh();
      if (progress?.times === times) this.#next = this.#schedule.tickAfter(progress.at);
      else await this.#record(this.#upSince, (stored) => stored.times === times);
    } catch (error) {
      throw toTroupeError(error, "STORE_FAILED", `Cannot store the schedule "${name}"`);
    }
    this.#sleep(0);
  }

  /** Resolves once the tick under way, if any, is stored. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    clearTimeout(this.#timer);
    await this.#firing;
  }

  #sleep(ms: number): void {
    if (!this.#isStopped) this.#timer = setTimeout(() => void this.#wake(), Math.min(Math.max(ms, 0), MAX_SLEEP_MS));
  }

  async #wake(): Promise<void> {
    const schedule = this.#schedule;
    const now = Date.now();
    const missedUntil = Math.max(this.#upSince, now - MAX_LATE_MS);
    if (this.#next <= missedUntil) {
      this.#next = schedule.latestTick(this.#next, now);
      if (schedule.missed === "skip" && this.#next <= missedUntil) this.#next = schedule.tickAfter(this.#next);
    }
    const tick = this.#next;
    if (tick > now) return this.#sleep(tick - now);

    const following = schedule.tickAfter(tick);
    let input: unknown;
    try {
      input = await within(MAX_LATE_MS, schedule.inputFor(tick));
      if (input === undefined) throw new Error(`Its input function gave nothing within ${MAX_LATE_MS} ms.`);
      if (this.#isStopped) return;
      const firing = this.#fire(tick, input);
      this.#firing = firing.catch(() => {});
      await firing;
    } catch (error) {
      this.#host.log.error({ runId: schedule.idOf(tick), error: messageOf(error) }, "cannot start a schedule's run");
      const delayMs = backoffMs(this.#failures++, RETRY_MS, MAX_SLEEP_MS);
      // A tick whose input cannot be made must not hold up the next.
      if (input !== undefined || Date.now() + delayMs < following) return this.#sleep(delayMs);
    }
    this.#failures = 0;
    this.#next = following;
    this.#sleep(following - Date.now());
  }

  async #fire(tick: number, input: unknown): Promise<void> {
    const { store, executor } = this.#host;
    const { agent, version, tenantId, times } = this.#schedule;
    const id = this.#schedule.idOf(tick);
    const { progress } = await this.#log.refresh();
    if (progress?.times === times && progress.at >= tick) return;
    if (!(await hasJournal(store, id))) {
      const { settled } = executor.start({ agent, version, tenantId, input, id, source: "schedule", isDetached: true });
      // Another runtime may have been first, and with another input.
      const run = await settled.catch(unless("ID_CONFLICT", "RUN_PRUNED"));
      if (run?.error?.code === "QUEUE_FULL") throw new TroupeError("QUEUE_FULL", run.error.message);
    }
    // During a deploy, the times of the runtime that started last stand.
    await this.#record(tick, (stored) => stored.times !== times || stored.at >= tick);
  }

  #record(at: number, stands: (stored: Progress) => boolean): Promise<unknown> {
    const { agent, times } = this.#schedule;
    return this.#log.replace(({ progress }) => [
      progress && stands(progress) ? progress : { type: "schedule.reached", agent, times, at },
    ]);
  }
}
