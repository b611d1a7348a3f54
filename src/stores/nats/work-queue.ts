import type { SharedQueue, Taker } from "../../../actors/index.ts";
import { Backlog } from "./backlog.ts";
import type { Delivery } from "./delivery.ts";
import type { Label } from "./headers.ts";
import { type Link, REQUEST_TIMEOUT_MS } from "./link.ts";
import { Poller } from "./poller.ts";
import { ensureConsumer } from "./setup.ts";

/** Across workers a priority counts only as above zero, zero or below. */
const BANDS = ["high", "begun", "normal", "low"] as const;
/** The most runs that are pulled at once. A worker starts with one, so that a few runs spread over many workers. */
const MAX_PULL = 64;
/** How long a run that this worker could not take is left before it is offered again. */
const DECLINED_MS = 1000;

/** One agent's runs in one band. */
interface Lane {
  readonly band: string;
  readonly consumer: string;
  /** How many to pull next, or 0 while it seems empty. */
  pull: number;
  /** How many the last pull left behind, and the bells since. Other workers may have taken some. */
  waiting: number;
  /** When the latest pull ended, if it brought nothing. */
  dryAt: number | undefined;
}

/** Work that has begun goes before new runs. Otherwise every waiting parent would free a slot for one more parent. */
function bandOf({ priority = 0, isChild, status }: Label["summary"]): (typeof BANDS)[number] {
  if (priority !== 0) return priority > 0 ? "high" : "low";
  return isChild || (status !== "READY" && status !== "PENDING") ? "begun" : "normal";
}

/** Wake-ups for runs that need a worker. They only say where to look: the claim on the journal decides who gets one. */
export class WorkQueue implements SharedQueue {
  readonly #link: Link;
  readonly #backlog: Backlog;
  readonly #pollers: Poller[] = [];
  readonly #lanes = new Map<string, Lane>();
  /** By id, the lanes of runs that have been waiting although those bring nothing. */
  readonly #strays = new Map<string, Lane>();
  /** Runs that have been pulled and have no slot yet. */
  #taking = 0;

  constructor(link: Link) {
    this.#link = link;
    this.#backlog = new Backlog(link);
  }

  get ahead(): number {
    let ahead = this.#taking;
    for (const { waiting } of this.#lanes.values()) ahead += waiting;
    return ahead;
  }

  get isEmpty(): boolean {
    return this.#backlog.isEmpty;
  }

  holds(count: number): boolean {
    return this.#backlog.holds(count);
  }

  expect(id: string): void {
    this.#backlog.expect(id);
  }

  /** `reason` tells this wake-up from earlier ones for the same summary. */
  async wake({ id, since, summary }: Label, reason = ""): Promise<void> {
    const subject = `${this.#link.layout.prefix}.work.${bandOf(summary)}.${summary.agent}`;
    await this.#link.publish(subject, id, `wake:${since}:${reason}`);
    this.#backlog.arrived(id);
  }

  /**
   * Hears of a run that is still waiting. If its lane has just brought nothing, this worker takes it without a wake-up:
   * after a crash of all of a cluster's servers, a consumer may skip messages, or never answer again.
   */
  stillWaits({ id, summary }: Label): void {
    const lane = this.#lanes.get(`${bandOf(summary)}.${summary.agent}`);
    if (lane && this.#isDry(lane)) this.#strays.set(id, lane);
  }

  count(): Promise<void> {
    return this.#backlog.count();
  }

  /** Pulls for the taker's free slots alone, so that no run waits here while another worker is idle. */
  async serve(taker: Taker): Promise<void> {
    const link = this.#link;
    const { prefix, work } = link.layout;
    const lanes = this.#lanes;
    for (const band of BANDS)
      for (const agent of taker.agents)
        lanes.set(`${band}.${agent}`, { band, consumer: `${band}_${agent}`, pull: 1, waiting: 0, dryAt: undefined });
    await Promise.all(
      [...lanes].map(([name, { consumer }]) =>
        ensureConsumer(link, work, consumer, { filter_subject: `${prefix}.work.${name}` }),
      ),
    );

    const take = async (message: Delivery): Promise<void> => {
      if (await this.#take(taker, message.json())) message.ack();
      else message.nak(link.closing ? 0 : DECLINED_MS);
      void pulling.now();
    };
    const pulling = new Poller(link, link.checkMs, async () => {
      const free = taker.freeSlots() - this.#taking;
      const filled = [...lanes].filter(([, lane]) => lane.pull > 0);
      const first = BANDS.flatMap((band) => filled.find(([, lane]) => lane.band === band) ?? []) as [string, Lane] | [];
      const [name, lane] = first;
      if (free <= 0 || !name || !lane) return false;
      // To the back, so that agents in one band take turns.
      lanes.delete(name);
      lanes.set(name, lane);
      const asked = Math.min(free, lane.pull);
      // A bell that rings from here on counts.
      lane.pull = 0;
      const known = lane.waiting;
      const messages = await link.pull(work, lane.consumer, asked).catch((error): Delivery[] => {
        link.logFailure(error);
        return [];
      });
      lane.dryAt = messages.length === 0 ? performance.now() : undefined;
      const left = messages.at(-1)?.pending ?? 0;
      lane.waiting += left - known;
      if (left > 0) lane.pull = Math.min(asked * 2, MAX_PULL);
      for (const message of messages) take(message).catch(link.logFailure);
      return true;
    });
    const ring = (lane: Lane): void => {
      lane.pull ||= 1;
      void pulling.now();
    };

    const straying = new Poller(link, link.checkMs, () => this.#takeStrays(taker));

    // Bells can be lost, and a wake-up that is offered again rings none.
    this.#pollers.push(
      pulling,
      straying,
      new Poller(link, Math.min(link.checkMs / 2, DECLINED_MS), async () => lanes.forEach(ring)),
    );
    link.nats.subscribe(`${prefix}.bell.>`, {
      callback(error, bell) {
        const lane = error ? undefined : lanes.get(bell.subject.slice(`${prefix}.bell.`.length));
        if (!lane) return;
        lane.waiting++;
        ring(lane);
      },
    });
    taker.onFreeSlot(() => {
      void pulling.now();
      if (this.#strays.size > 0) void straying.now();
    });
    await pulling.now();
  }

  async stop(): Promise<void> {
    await Promise.all([this.#backlog, ...this.#pollers].map((poller) => poller.stop()));
  }

  async #take(taker: Taker, id: string): Promise<boolean> {
    this.#taking++;
    const isSeenTo = await taker.take(id);
    this.#taking--;
    return isSeenTo;
  }

  /** Says whether it took any. */
  async #takeStrays(taker: Taker): Promise<boolean> {
    const taken: Promise<boolean>[] = [];
    for (const [id, lane] of this.#strays) {
      if (taker.freeSlots() <= this.#taking) break;
      this.#strays.delete(id);
      if (this.#isDry(lane)) taken.push(this.#take(taker, id));
    }
    return (await Promise.all(taken)).length > 0;
  }

  /** A lane is pulled only when those above it seem empty, so a run from a dry one passes nobody over. */
  #isDry({ dryAt }: Lane): boolean {
    return dryAt !== undefined && performance.now() - dryAt < this.#link.checkMs + REQUEST_TIMEOUT_MS;
  }
}
