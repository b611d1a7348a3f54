import type { Log } from "../../actors/index.ts";
import { backoffMs } from "../../machines/backoff.ts";
import { messageOf } from "../../machines/error.ts";
import { type HealthStage, type HealthStatus, initialHealthStage } from "../../machines/health.ts";
import type { Settings } from "../base/settings.ts";
import type { HealthCheck, Tool } from "./tool.ts";
import type { Toolbox } from "./toolbox.ts";

export interface ToolHealth {
  readonly agent: string;
  readonly tool: string;
  readonly status: HealthStatus;
  /** Why the latest check failed. */
  readonly error?: string;
  /** When the latest check ended, in ISO form. */
  readonly checkedAt?: string;
}

interface ToolOwner {
  readonly name: string;
  readonly toolbox: Toolbox;
}

/** How many checks of runs' own tools go on. The least recently used stops, and starts again with its next run. */
const MAX_ADOPTED = 1000;

/** Knows which of one runtime's tools are healthy. Tools that share a `health` function share its checks. */
export class HealthMonitor {
  /** Rises whenever a status changes, so what is worked out from the statuses can be kept until then. */
  version = 0;
  readonly #agents: readonly ToolOwner[];
  readonly #settings: Settings;
  readonly log: Log;
  readonly #watches = new Map<HealthCheck, HealthWatch>();
  #listed: ReadonlyMap<string, Tool>[] = [];
  #users = new Map<HealthCheck, { agent: string; tool: string }[]>();
  /** The checks of tools that only some runs have, least recently used first. */
  readonly #adopted = new Map<HealthCheck, ToolOwner>();
  #closed = false;

  constructor(agents: readonly ToolOwner[], settings: Settings, log: Log) {
    this.#agents = agents;
    this.#settings = settings;
    this.log = log;
  }

  /** Resolves once each of these tools, or else of all the agents' tools, has had its first check. */
  async checked(tools?: Iterable<Tool>): Promise<void> {
    this.#keepLevel();
    const checks = tools ? Array.from(tools, ({ health }) => health) : [...this.#watches.keys()];
    await Promise.all(checks.map((check) => check && this.#watches.get(check)?.checked));
  }

  /** Watches the tools that one run has been given too, and resolves once they have had their first check. */
  adopt(owner: ToolOwner): Promise<void> {
    const tools = [...owner.toolbox.all.values()];
    for (const { health } of tools) {
      if (!health) continue;
      if (!this.#adopted.delete(health)) this.#listed = [];
      this.#adopted.set(health, owner);
      if (this.#adopted.size > MAX_ADOPTED) this.#adopted.delete(this.#adopted.keys().next().value as HealthCheck);
    }
    return this.checked(tools);
  }

  statusOf({ health }: Tool): HealthStatus {
    return health ? (this.#watches.get(health)?.stage.name ?? "unchecked") : "healthy";
  }

  report(): ToolHealth[] {
    this.#keepLevel();
    return [...this.#watches].flatMap(([check, { stage, error, checkedAt }]) =>
      (this.#users.get(check) ?? []).map((user) => ({
        ...user,
        status: stage.name,
        ...(error !== undefined && { error }),
        ...(checkedAt !== undefined && { checkedAt: new Date(checkedAt).toISOString() }),
      })),
    );
  }

  close(): void {
    this.#closed = true;
    for (const watch of this.#watches.values()) watch.stop();
  }

  /** Begins to watch the tools that sources have added, and stops watching those that they have dropped. */
  #keepLevel(): void {
    if (this.#closed || this.#agents.every(({ toolbox }, index) => toolbox.all === this.#listed[index])) return;
    this.#listed = this.#agents.map(({ toolbox }) => toolbox.all);
    this.#users = new Map();
    for (const { name: agent, toolbox } of new Set([...this.#agents, ...this.#adopted.values()])) {
      for (const { name: tool, health } of toolbox.all.values()) {
        if (!health) continue;
        const users = this.#users.get(health) ?? [];
        if (!users.some((user) => user.agent === agent && user.tool === tool)) users.push({ agent, tool });
        this.#users.set(health, users);
      }
    }
    for (const [check, watch] of this.#watches) {
      if (this.#users.has(check)) continue;
      watch.stop();
      this.#watches.delete(check);
      this.version++;
    }
    for (const check of this.#users.keys()) {
      if (this.#watches.has(check)) continue;
      const watch: HealthWatch = new HealthWatch(check, this.#settings, (before) => this.#heard(check, watch, before));
      this.#watches.set(check, watch);
    }
  }

  #heard(check: HealthCheck, { stage, error }: HealthWatch, before: HealthStage): void {
    this.#keepLevel();
    if (stage === before) return;
    this.version++;
    for (const user of this.#users.get(check) ?? []) {
      if (stage.name === "unhealthy") this.log.warn({ ...user, error }, "tool withdrawn: its health check failed");
      else if (before.name === "unhealthy") this.log.info(user, "tool offered again: its health check passed");
    }
  }
}

/** The wait after a first failure. It doubles up to `healthIntervalMs`, so a blip costs a tool only a moment. */
const FIRST_RECHECK_MS = 1000;

/** Runs one health check again and again, and takes its outcomes through the health machine. */
class HealthWatch {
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
