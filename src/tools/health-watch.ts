import { backoffMs } from "../../machines/backoff.ts";
import { messageOf } from "../../machines/error.ts";
import { type HealthStage, initialHealthStage } from "../../machines/health.ts";
import type { Settings } from "../base/settings.ts";
import type { HealthCheck } from "./tool.ts";

/** The wait after a first failure. It doubles up to `healthIntervalMs`, so a blip costs a tool only a moment. */
const FIRST_RECHECK_MS = 1000;

/** Runs one health check again and again, and takes its outcomes through the health machine. */
export class HealthWatch {
  stage: HealthStage = initialHealthStage;
  /** Why the latest check failed. */
  error: string | undefined;
  checkedAt: number | undefined;
  /** Resolves once the first check has ended, which takes at most `healthTimeoutMs`. */
  readonly checked: Promise<void>;
  readonly #check: HealthCheck;
  readonly #settings: Settings;
  readonly #onChecked: (before: HealthStage) => void;
  #failures = 0;
  #stopped = false;
  #next: NodeJS.Timeout | undefined;
  #attempt: AbortController | undefined;

  constructor(check: HealthCheck, settings: Settings, onChecked: (before: HealthStage) => void) {
    this.#check = check;
    this.#settings = settings;
    this.#onChecked = onChecked;
    this.checked = this.#round();
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#next);
    this.#attempt?.abort();
  }

  async #round(): Promise<void> {
    const error = await this.#findFault();
    if (this.#stopped) return;
    const before = this.stage;
    this.stage = before.after(error === undefined ? "check.passed" : "check.failed") ?? before;
    this.error = error;
    this.checkedAt = Date.now();
    this.#failures = error === undefined ? 0 : this.#failures + 1;

    const recheckMs = this.#failures > 0 ? backoffMs(this.#failures - 1, FIRST_RECHECK_MS) : Number.POSITIVE_INFINITY;
    this.#next = setTimeout(() => this.#round(), Math.min(recheckMs, this.#settings.healthIntervalMs)).unref();
    this.#onChecked(before);
  }

  /** A check that hangs is aborted and left behind, since it may not listen. */
  async #findFault(): Promise<string | undefined> {
    const { healthTimeoutMs } = this.#settings;
    const check = this.#check;
    const attempt = new AbortController();
    const { signal } = attempt;
    this.#attempt = attempt;
    const timer = setTimeout(() => attempt.abort(new Error(`No answer in ${healthTimeoutMs} ms.`)), healthTimeoutMs);
    // Someone waits for the first check. The later ones must not keep a process alive.
    if (this.checkedAt !== undefined) timer.unref();
    try {
      const outcome = await new Promise((resolve, reject) => {
        signal.addEventListener("abort", () => reject(signal.reason));
        Promise.resolve(check({ signal })).then(resolve, reject);
      });
      return outcome === false ? "health() returned false." : undefined;
    } catch (error) {
      return messageOf(error);
    } finally {
      clearTimeout(timer);
      this.#attempt = undefined;
    }
  }
}
