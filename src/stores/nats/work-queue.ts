import { hash } from "node:crypto";
import {
  type DueRun,
  digestOfName,
  laneFor,
  Poller,
  priorityOf,
  type QueuedRuns,
  type SharedQueue,
  type Summary,
  Turns,
  versionedName,
} from "../../../actors/index.ts";
import { toTroupeError } from "../../../machines/error.ts";
import { QueueReader, SharedConsumer } from "./consumer.ts";
import type { Label } from "./label.ts";
import type { Link } from "./link.ts";
import type { Delivered } from "./messages.ts";
import { REQUEST_TIMEOUT_MS } from "./requests.ts";

/** Each band's priority. Across workers a priority counts only as above zero, zero or below. */
const BANDS = { high: 1, begun: 0, normal: 0, low: -1 } as const;
/** The most runs that are pulled at once. A worker starts with one, so that a few runs spread over many workers. */
const MAX_PULL = 64;
/** With more than this waiting, it does not start small. */
const FEW = 16;
/** How long a run that this worker could not take is left before it is offered again. */
const DECLINED_MS = 1000;
/** A notice can come before the consumer has its message. So a pull that falls short is made again after each of these. */
const RECHECK_MS = [1, 10, 100];

type Band = keyof typeof BANDS;

/** One subject's wake-ups: those of one band, one version of an agent, and one tenant or none. */
interface Source {
  readonly band: Band;
  readonly rank: string;
  /** A consumer for each tenant would not scale. Two workers may read the same wake-up, and the claim decides. */
  readonly reader: SharedConsumer | QueueReader;
  /** How many to pull next, or 0 while it seems empty. */
  nextPull: number;
  /** How many the last pull left behind, and the notices since. Other workers may have taken some. */
  waiting: number;
  /** When the latest pull ended, if it brought nothing. */
  emptyAt?: number | undefined;
  rechecks?: NodeJS.Timeout[];
}

/** What one tenant may have waiting at one priority. The source that was pulled last is last, so agents take turns. */
interface Lane {
  readonly rank: string;
  readonly sources: Set<Source>;
}

/** Work that has begun goes before new runs. Otherwise every waiting parent would free a slot for one more parent. */
function bandOf({ priority = 0, isChild, status }: Summary): Band {
  if (priority !== 0) return priority > 0 ? "high" : "low";
  return isChild || (status !== "READY" && status !== "PENDING") ? "begun" : "normal";
}

/** A version may be any text, which a subject or a consumer's name could not hold. */
function agentToken(versioned: string): string {
  return versioned.replace(/@.*/s, (version) => `@${hash("sha256", version).slice(0, 24)}`);
}

/** Wake-ups for runs that need a worker. They only say where to look: the claim on the journal decides who gets one. */
export class WorkQueue implements SharedQueue {
  /** By the last count. */
  isEmpty = false;
  readonly #link: Link;
  readonly #prefix: string;
  readonly #onServe: () => void;
  /** By subject, those of the runs with no tenant. */
  readonly #sources = new Map<string, Source>();
  readonly #tenantSources = new Map<string, Source>();
  /** By rank. Each is in `#turns`, unless it is being pulled. */
  readonly #lanes = new Map<string, Lane>();
  readonly #turns = new Turns<Lane>([], () => 0, Boolean);
  /** By id, the sources of runs that have been waiting although those bring nothing. */
  readonly #strays = new Map<string, Source>();
  #ahead = 0;
  readonly #pollers: Poller[];
  #onWork: (() => void) | undefined;

  /** `onServe` is called once this runtime takes from the queue. */
  constructor(link: Link, onServe: () => void) {
    this.#link = link;
    this.#prefix = `${link.layout.prefix}.work`;
    this.#onServe = onServe;
    this.#pollers = [new Poller(link.checkMs / 4, link.logFailure, () => this.count())];
  }

  /** Those that wait, and those that have been pulled and have no slot yet. */
  get ahead(): number {
    return this.#ahead;
  }

  /** This is also how a worker finds the tenants whose notices it has missed. */
  async count(): Promise<QueuedRuns[]> {
    const { manager, layout } = this.#link;
    const { state } = await manager.streams.info(layout.work, { subjects_filter: `${this.#prefix}.>` });
    for (const [subject, { emptyAt, nextPull }] of this.#tenantSources)
      if (emptyAt !== undefined && nextPull === 0 && !state.subjects?.[subject]) this.#tenantSources.delete(subject);
    const counts = Object.entries(state.subjects ?? {});
    this.isEmpty = counts.length === 0;
    return counts.flatMap(([subject, count]) => {
      const { band, hasTenant, rank } = this.#parse(subject);
      if (hasTenant) this.#heard(subject, count);
      return band === "begun" ? [] : { rank, count };
    });
  }

  /** `reason` tells this wake-up from earlier ones for the same summary. */
  async wake({ id, since, summary }: Label, reason = ""): Promise<void> {
    await this.#link.publish(this.#subjectOf(summary), id, `wake:${since}:${reason}`);
  }

  /**
   * Hears of a run that is still waiting. If its source has just brought nothing, this worker takes it without a
   * wake-up: after a crash of all of a cluster's servers, a consumer may skip messages, or never answer again.
   */
  stillWaits({ id, summary }: Label): void {
    const source = this.#sources.get(this.#subjectOf(summary));
    if (source && this.#wasJustEmpty(source)) this.#strays.set(id, source);
  }

  async serve(agents: readonly string[], onWork: () => void): Promise<void> {
    const link = this.#link;
    const joining = (Object.keys(BANDS) as Band[]).flatMap((band) =>
      agents.map(agentToken).map(async (agent) => {
        const subject = `${this.#prefix}.${band}.${agent}`;
        const reader = new SharedConsumer(link, link.layout.work, `${band}_${agent}`, { filter_subject: subject });
        this.#sources.set(subject, { band, rank: laneFor(BANDS[band], undefined), reader, nextPull: 0, waiting: 0 });
        await reader.ensure();
      }),
    );
    await Promise.all(joining).catch((error) => {
      throw toTroupeError(error, "STORE_FAILED", "Cannot join the queue on NATS");
    });

    this.#onServe();
    const notices = `${link.layout.prefix}.bell`;
    link.nats.subscribe(`${notices}.>`, {
      callback: (error, notice) => error || this.#heard(this.#prefix + notice.subject.slice(notices.length)),
    });
    // A notice can be lost, and a wake-up that is delivered again sends none, so idle workers also poll.
    const poll = async (): Promise<void> => this.#sources.forEach(this.#mark);
    this.#pollers.push(new Poller(Math.min(link.checkMs / 2, DECLINED_MS), link.logFailure, poll));
    await Promise.all(this.#pollers.map((poller) => poller.now()));
    this.#onWork = onWork;
  }

  /** Up to `limit` runs of the highest priority that has any, from its tenants in turn. */
  async pull(limit: number): Promise<DueRun[]> {
    const strays = this.#takeStrays(limit);
    if (strays.length > 0) return strays;
    const most = Math.min(limit, MAX_PULL);
    // Each lane once: one whose consumer does not answer is marked again while it is waited for.
    const pulled: Lane[] = [];
    let wakeUps: Delivered[] = [];
    while (wakeUps.length === 0 && this.#turns.peek() && !this.#link.closing) {
      const round = this.#nextLanes(most);
      pulled.push(...round);
      wakeUps = (await Promise.all(round.map((lane) => this.#pullLane(lane, Math.floor(most / round.length))))).flat();
    }
    for (const lane of pulled) {
      if (lane.sources.size > 0) this.#turns.push(lane);
      else this.#lanes.delete(lane.rank);
    }
    if (wakeUps.length === 0) return this.#takeStrays(limit);
    return wakeUps.map((wakeUp) => this.#toRun(wakeUp.message.json(), wakeUp));
  }

  async stop(): Promise<void> {
    await Promise.all(this.#pollers.map((poller) => poller.stop()));
  }

  #nextLanes(most: number): Lane[] {
    const nextPriority = (): string => priorityOf(this.#turns.peek()?.rank ?? "");
    const lanes: Lane[] = [];
    for (const priority = nextPriority(); lanes.length < most && nextPriority() === priority; )
      lanes.push(this.#turns.pop() as Lane);
    return lanes;
  }

  async #pullLane({ sources }: Lane, most: number): Promise<Delivered[]> {
    const isBegun = ({ band }: Source): number => Number(band === "begun");
    for (const source of [...sources].sort((a, b) => isBegun(b) - isBegun(a))) {
      const asked = Math.min(most, Math.max(source.nextPull, source.waiting > FEW ? source.waiting : 0));
      // A notice that comes from here on counts.
      sources.delete(source);
      source.nextPull = 0;
      const wakeUps = await this.#pullSource(source, asked);
      if (wakeUps.length > 0 || this.#link.closing) return wakeUps;
    }
    return [];
  }

  async #pullSource(source: Source, asked: number): Promise<Delivered[]> {
    const { reader, waiting: known } = source;
    const wakeUps = (await reader.pull(asked).catch(this.#link.logFailure)) ?? [];
    const last = wakeUps.at(-1);
    source.emptyAt = last ? undefined : performance.now();
    const left = last ? (last.pending ?? Math.max(known - wakeUps.length, 0)) : 0;
    this.#setWaiting(source, Math.max(source.waiting - known, 0) + left);
    if (last && last.pending !== 0) {
      source.nextPull = asked * 2;
      this.#enter(source);
    } else if (wakeUps.length < known && reader instanceof SharedConsumer) {
      source.rechecks?.forEach(clearTimeout);
      source.rechecks = RECHECK_MS.map((ms) => setTimeout(this.#mark, ms, source).unref());
    }
    return wakeUps;
  }

  /** Hears of one more wake-up, or of how many the server has counted. */
  #heard(subject: string, count?: number): void {
    const source = this.#sources.get(subject) ?? this.#tenantSources.get(subject) ?? this.#addTenantSource(subject);
    if (!source) return;
    this.#setWaiting(source, count ?? source.waiting + 1);
    this.#mark(source);
  }

  #addTenantSource(subject: string): Source | undefined {
    if (!this.#sources.has(subject.slice(0, subject.lastIndexOf(".")))) return undefined;
    const { band, rank } = this.#parse(subject);
    const source = { band, rank, reader: new QueueReader(this.#link, subject, DECLINED_MS), nextPull: 0, waiting: 0 };
    this.#tenantSources.set(subject, source);
    return source;
  }

  readonly #mark = (source: Source): void => {
    source.nextPull ||= 1;
    this.#enter(source);
    this.#onWork?.();
  };

  #enter(source: Source): void {
    const { rank } = source;
    if (this.#lanes.get(rank)?.sources.add(source)) return;
    const lane = { rank, sources: new Set([source]) };
    this.#lanes.set(rank, lane);
    this.#turns.push(lane);
  }

  #setWaiting(source: Source, count: number): void {
    this.#ahead += count - source.waiting;
    source.waiting = count;
  }

  #subjectOf(summary: Summary): string {
    const tenant = summary.tenantId === undefined ? "" : `.${digestOfName(summary.tenantId)}`;
    return `${this.#prefix}.${bandOf(summary)}.${agentToken(versionedName(summary))}${tenant}`;
  }

  #parse(subject: string): { band: Band; hasTenant: boolean; rank: string } {
    const [band, , tenant] = subject.slice(this.#prefix.length + 1).split(".") as [Band, string, string?];
    return { band, hasTenant: tenant !== undefined, rank: laneFor(BANDS[band], tenant) };
  }

  #takeStrays(limit: number): DueRun[] {
    const due: DueRun[] = [];
    for (const [id, source] of this.#strays) {
      if (due.length === limit) break;
      this.#strays.delete(id);
      if (this.#wasJustEmpty(source)) due.push(this.#toRun(id));
    }
    return due;
  }

  #toRun(id: string, wakeUp?: Delivered): DueRun {
    this.#ahead++;
    const done = (isSeenTo: boolean): void => {
      this.#ahead--;
      if (isSeenTo) wakeUp?.ack();
      else wakeUp?.nak(this.#link.closing ? 0 : DECLINED_MS);
    };
    return { id, done };
  }

  /** A source is pulled only when those before it seem empty, so a run from an empty one passes nobody over. */
  #wasJustEmpty({ emptyAt }: Source): boolean {
    return emptyAt !== undefined && performance.now() - emptyAt < this.#link.checkMs + REQUEST_TIMEOUT_MS;
  }
}
