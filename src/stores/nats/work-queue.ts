import { createHash } from "node:crypto";
import { type DueRun, digestOfName, Poller, type SharedQueue, versionedName } from "../../../actors/index.ts";
import { toTroupeError } from "../../../machines/error.ts";
import { Backlog } from "./backlog.ts";
import { SharedConsumer } from "./consumer.ts";
import type { Delivered } from "./delivery.ts";
import type { Label } from "./headers.ts";
import type { Link } from "./link.ts";
import { REQUEST_TIMEOUT_MS } from "./requests.ts";
import { NO_TENANT, TenantWakeUps, type WakeUp } from "./tenant-wake-ups.ts";

/** Across workers a priority counts only as above zero, zero or below. */
const BANDS = ["high", "begun", "normal", "low"] as const;
/** The most runs that are pulled at once. A worker starts with one, so that a few runs spread over many workers. */
const MAX_PULL = 64;
/** With more than this waiting, it does not start small. */
const FEW = 16;
/** How long a run that this worker could not take is left before it is offered again. */
const DECLINED_MS = 1000;
/** A notice can come before the consumer has its message. So a pull that falls short is made again after each of these. */
const RECHECK_MS = [1, 10, 100];

/** The runs of one version of an agent in one band. */
interface QueueLane {
  readonly band: string;
  /** For the runs with no tenant, which the figures below are about. */
  readonly consumer: SharedConsumer;
  tenants?: TenantWakeUps;
  /** How many to pull next, or 0 while it seems empty. */
  pull: number;
  /** How many the last pull left behind, and the notices since. Other workers may have taken some. */
  waiting: number;
  /** When the latest pull ended, if it brought nothing. */
  dryAt: number | undefined;
  rechecks?: NodeJS.Timeout[];
}

/** Work that has begun goes before new runs. Otherwise every waiting parent would free a slot for one more parent. */
function bandOf({ priority = 0, isChild, status }: Label["summary"]): (typeof BANDS)[number] {
  if (priority !== 0) return priority > 0 ? "high" : "low";
  return isChild || (status !== "READY" && status !== "PENDING") ? "begun" : "normal";
}

/** A version may be any text, which a subject or a consumer's name could not hold. */
function agentToken(versioned: string): string {
  return versioned.replace(/@.*/s, (version) => `@${createHash("sha256").update(version).digest("hex").slice(0, 24)}`);
}

function laneOf(summary: Label["summary"]): string {
  return `${bandOf(summary)}.${agentToken(versionedName(summary))}`;
}

function hasTenants({ tenants }: QueueLane): boolean {
  return tenants?.isEmpty === false;
}

/** Wake-ups for runs that need a worker. They only say where to look: the claim on the journal decides who gets one. */
export class WorkQueue implements SharedQueue {
  readonly #link: Link;
  readonly #onServe: () => void;
  readonly #backlog: Backlog;
  readonly #lanes = new Map<string, QueueLane>();
  /** By id, the lanes of runs that have been waiting although those bring nothing. */
  readonly #strays = new Map<string, QueueLane>();
  /** Runs that have been pulled and have no slot yet. */
  #taking = 0;
  #pulls = 0;
  #polling: Poller | undefined;
  #onWork: (() => void) | undefined;

  /** `onServe` is called once this runtime takes from the queue. */
  constructor(link: Link, onServe: () => void) {
    this.#onServe = onServe;
    this.#link = link;
    this.#backlog = new Backlog(link, this.#heardOfTenant);
  }

  get ahead(): number {
    let ahead = this.#taking;
    for (const { waiting, tenants } of this.#lanes.values()) ahead += waiting + (tenants?.waiting ?? 0);
    return ahead;
  }

  get isEmpty(): boolean {
    return this.#backlog.isEmpty;
  }

  holds(count: number, tenantId: string | undefined): boolean {
    return this.#backlog.holds(count, tenantId);
  }

  expect(id: string, tenantId: string | undefined): void {
    this.#backlog.expect(id, tenantId);
  }

  /** `reason` tells this wake-up from earlier ones for the same summary. */
  async wake({ id, since, summary }: Label, reason = ""): Promise<void> {
    const tenant = summary.tenantId === undefined ? "" : `.${digestOfName(summary.tenantId)}`;
    const subject = `${this.#link.layout.prefix}.work.${laneOf(summary)}${tenant}`;
    await this.#link.publish(subject, id, `wake:${since}:${reason}`);
    this.#backlog.arrived(id);
  }

  /**
   * Hears of a run that is still waiting. If its lane has just brought nothing, this worker takes it without a wake-up:
   * after a crash of all of a cluster's servers, a consumer may skip messages, or never answer again.
   */
  stillWaits({ id, summary }: Label): void {
    const lane = this.#lanes.get(laneOf(summary));
    if (lane && summary.tenantId === undefined && this.#isDry(lane)) this.#strays.set(id, lane);
  }

  count(): Promise<void> {
    return this.#backlog.count();
  }

  async serve(agents: readonly string[], onWork: () => void): Promise<void> {
    const link = this.#link;
    const { prefix, work } = link.layout;
    const lanes = this.#lanes;
    for (const band of BANDS)
      for (const agent of agents.map(agentToken)) {
        const name = `${band}.${agent}`;
        const consumer = new SharedConsumer(link, work, `${band}_${agent}`, {
          filter_subject: `${prefix}.work.${name}`,
        });
        lanes.set(name, { band, consumer, pull: 1, waiting: 0, dryAt: undefined });
      }
    await Promise.all(Array.from(lanes.values(), ({ consumer }) => consumer.ensure())).catch((error) => {
      throw toTroupeError(error, "STORE_FAILED", "Cannot join the queue on NATS");
    });

    this.#onServe();
    this.#onWork = onWork;
    const mark = this.#mark;
    const heardOfTenant = this.#heardOfTenant;
    // A notice can be lost, and a wake-up that is delivered again sends none, so idle workers also poll.
    this.#polling = new Poller(Math.min(link.checkMs / 2, DECLINED_MS), link.logFailure, async () =>
      lanes.forEach(mark),
    );
    link.nats.subscribe(`${prefix}.bell.>`, {
      callback(error, notice) {
        if (error) return;
        const name = notice.subject.slice(`${prefix}.bell.`.length);
        const lane = lanes.get(name);
        if (!lane) return heardOfTenant(name);
        lane.waiting++;
        mark(lane);
      },
    });
    // Tenants' wake-ups that are there already are found by counting.
    if (!this.isEmpty) await this.count();
  }

  /** Up to `limit` runs from the highest band that has any. */
  async pull(limit: number): Promise<DueRun[]> {
    const lanes = this.#lanes;
    const strays = this.#takeStrays(limit);
    if (strays.length > 0) return strays;
    // Each lane once: one whose consumer does not answer is marked again while it is waited for.
    for (const [name, lane, mayGo] of this.#inOrder()) {
      if ((lane.pull === 0 && !hasTenants(lane)) || this.#link.closing) continue;
      // To the back, so that agents in one band take turns.
      lanes.delete(name);
      lanes.set(name, lane);
      const hasOthers = (): boolean => lane.pull > 0 && mayGo(NO_TENANT);
      const pullOther = hasOthers() ? () => this.#pullFrom(lane, 1) : undefined;
      let wakeUps = (hasTenants(lane) && (await lane.tenants?.pull(Math.min(limit, MAX_PULL), mayGo, pullOther))) || [];
      if (wakeUps.length === 0 && hasOthers()) wakeUps = await this.#pullFrom(lane, limit);
      if (wakeUps.length > 0) return wakeUps.map((wakeUp) => this.#toRun(wakeUp.json(), wakeUp));
    }
    return this.#takeStrays(limit);
  }

  async stop(): Promise<void> {
    await Promise.all([this.#backlog.stop(), this.#polling?.stop()]);
  }

  /**
   * The lanes by band, each with the tenants that may go. Work that has begun goes only before its own tenant's new
   * runs, so on every other pull the new runs of tenants with none come first.
   */
  #inOrder(): [name: string, lane: QueueLane, mayGo: (tenant: string) => boolean][] {
    const of = (band: string, mayGo = (_: string): boolean => true): [string, QueueLane, typeof mayGo][] =>
      [...this.#lanes].filter(([, lane]) => lane.band === band).map(([name, lane]) => [name, lane, mayGo]);
    const [high = [], begun = [], normal = [], low = []] = BANDS.map((band) => of(band));
    const hasNoneBegun = (tenant: string): boolean =>
      !begun.some(([, lane]) => (tenant === NO_TENANT ? lane.waiting > 0 : lane.tenants?.has(tenant)));
    const isTheirTurn = [...begun, ...normal].some(([, lane]) => hasTenants(lane)) && this.#pulls++ % 2 === 0;
    return [...high, ...(isTheirTurn ? of("normal", hasNoneBegun) : []), ...begun, ...normal, ...low];
  }

  async #pullFrom(lane: QueueLane, limit: number): Promise<Delivered[]> {
    const link = this.#link;
    const asked = Math.min(limit, MAX_PULL, Math.max(lane.pull, lane.waiting > FEW ? lane.waiting : 0));
    // A notice that comes from here on counts.
    lane.pull = 0;
    const known = lane.waiting;
    const wakeUps = (await lane.consumer.pull(asked).catch(link.logFailure)) ?? [];
    lane.dryAt = wakeUps.length === 0 ? performance.now() : undefined;
    const left = wakeUps.at(-1)?.pending ?? 0;
    lane.waiting += left - known;
    if (left > 0) lane.pull = Math.min(asked * 2, MAX_PULL);
    else if (wakeUps.length < known) {
      lane.rechecks?.forEach(clearTimeout);
      lane.rechecks = RECHECK_MS.map((ms) => setTimeout(this.#mark, ms, lane).unref());
    }
    return wakeUps;
  }

  readonly #mark = (lane: QueueLane): void => {
    lane.pull ||= 1;
    this.#onWork?.();
  };

  readonly #heardOfTenant = (subject: string, count?: number): void => {
    const [band, agent, tenant] = subject.split(".");
    const lane = this.#lanes.get(`${band}.${agent}`);
    if (!lane || !tenant) return;
    lane.tenants ??= new TenantWakeUps(this.#link, `${this.#link.layout.prefix}.work.${band}.${agent}`);
    lane.tenants.heard(tenant, count);
    this.#onWork?.();
  };

  #takeStrays(limit: number): DueRun[] {
    const due: DueRun[] = [];
    for (const [id, lane] of this.#strays) {
      if (due.length === limit) break;
      this.#strays.delete(id);
      if (this.#isDry(lane)) due.push(this.#toRun(id));
    }
    return due;
  }

  #toRun(id: string, wakeUp?: WakeUp): DueRun {
    const link = this.#link;
    this.#taking++;
    const done = (isSeenTo: boolean): void => {
      this.#taking--;
      if (link.nats.isClosed()) return;
      if (isSeenTo) wakeUp?.ack();
      else wakeUp?.nak(link.closing ? 0 : DECLINED_MS);
    };
    return { id, done };
  }

  /** A lane is pulled only when those above it seem empty, so a run from a dry one passes nobody over. */
  #isDry({ dryAt }: QueueLane): boolean {
    return dryAt !== undefined && performance.now() - dryAt < this.#link.checkMs + REQUEST_TIMEOUT_MS;
  }
}
