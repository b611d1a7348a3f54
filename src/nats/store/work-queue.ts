import type { JsMsg } from "nats";
import type { Taker } from "../../../actors/store.ts";
import { Chore } from "./chore.ts";
import type { Label } from "./journals.ts";
import type { Link } from "./link.ts";
import { ensureConsumer } from "./setup.ts";

/** Across workers a priority counts only as above zero, zero or below. */
const BANDS = ["high", "normal", "low"] as const;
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
}

/** Wake-ups for runs that need a worker. They only say where to look: the claim on the journal decides who gets one. */
export class WorkQueue {
  /** About how many runs are waiting, in all. */
  queued = 0;
  readonly #link: Link;
  readonly #chores: Chore[] = [];

  constructor(link: Link) {
    this.#link = link;
  }

  /** `reason` tells this wake-up from earlier ones for the same summary. */
  async wake({ id, since, summary: { agent, priority = 0 } }: Label, reason = ""): Promise<void> {
    const band = priority > 0 ? "high" : priority < 0 ? "low" : "normal";
    await this.#link.publish(`${this.#link.layout.prefix}.work.${band}.${agent}`, id, `wake:${since}:${reason}`);
  }

  /** Keeps `queued` near the truth. */
  count(): Promise<void> {
    const link = this.#link;
    const counting = new Chore(link, link.checkMs / 4, async () => {
      const { state } = await link.manager.streams.info(link.layout.work, {
        subjects_filter: `${link.layout.prefix}.work.>`,
      });
      this.queued = Object.values(state.subjects ?? {}).reduce((sum, count) => sum + count, 0);
    });
    this.#chores.push(counting);
    return counting.now();
  }

  /** Pulls for the taker's free slots alone, so that no run waits here while another worker is idle. */
  async serve(taker: Taker): Promise<void> {
    const link = this.#link;
    const { prefix, work } = link.layout;
    const lanes = new Map<string, Lane>();
    for (const band of BANDS)
      for (const agent of taker.agents) lanes.set(`${band}.${agent}`, { band, consumer: `${band}_${agent}`, pull: 1 });
    await Promise.all(
      [...lanes].map(([name, { consumer }]) =>
        ensureConsumer(link, work, consumer, { filter_subject: `${prefix}.work.${name}` }),
      ),
    );

    let taking = 0;
    const take = async (message: JsMsg): Promise<void> => {
      taking++;
      const isSeenTo = await taker.take(message.json());
      taking--;
      if (isSeenTo) message.ack();
      else message.nak(link.closing ? 0 : DECLINED_MS);
      void pulling.now();
    };
    const pulling = new Chore(link, link.checkMs, async () => {
      const free = taker.freeSlots() - taking;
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
      const messages = await link.pull(work, lane.consumer, asked);
      if (messages.at(-1)?.info.pending) lane.pull = Math.min(asked * 2, MAX_PULL);
      for (const message of messages) take(message).catch(link.shrug);
      return true;
    });
    const ring = (lane: Lane | undefined): void => {
      if (!lane) return;
      lane.pull ||= 1;
      void pulling.now();
    };

    // Bells can be lost, and a wake-up that is offered again rings none.
    this.#chores.push(
      pulling,
      new Chore(link, Math.min(link.checkMs / 2, DECLINED_MS), async () => lanes.forEach(ring)),
    );
    link.nats.subscribe(`${prefix}.bell.>`, {
      callback: (error, bell) => error || ring(lanes.get(bell.subject.slice(`${prefix}.bell.`.length))),
    });
    taker.onFreeSlot(() => void pulling.now());
    await pulling.now();
  }

  async stop(): Promise<void> {
    await Promise.all(this.#chores.map((chore) => chore.stop()));
  }
}
