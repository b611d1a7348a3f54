import type { Delivered } from "./delivery.ts";
import type { Link } from "./link.ts";

export type WakeUp = Pick<Delivered, "json" | "ack" | "nak">;

/** Stands in the rotation for the runs with no tenant. */
export const NO_TENANT = "";
/** How often a subject is read from its start again, for wake-ups that were declined. */
const REWIND_MS = 1000;

/** How many tenants that may not go are looked past. With more, there are many turns to wait for anyway. */
const MAX_PASSED = 64;

interface Reading {
  /** The last message that was read. */
  cursor: number;
  rewoundAt: number;
  /** About how many are left. */
  waiting: number;
  /** How many times it has been heard of. */
  notices: number;
}

/**
 * The wake-ups of one band and agent that have tenants, each tenant's under a subject of its own. A consumer for each
 * would not scale, so they are read straight from the stream, one from each tenant in turn. Two workers may get the
 * same one, and the claim decides between them.
 */
export class TenantWakeUps {
  /** About how many there are. */
  waiting = 0;
  readonly #link: Link;
  readonly #subject: string;
  /** By the tenant's digest, the next first. */
  readonly #tenants = new Map<string, Reading>();
  /** Messages that are being seen to, or have just been declined. */
  readonly #given = new Set<number>();

  constructor(link: Link, subject: string) {
    this.#link = link;
    this.#subject = subject;
  }

  get isEmpty(): boolean {
    return this.#tenants.size <= (this.#tenants.has(NO_TENANT) ? 1 : 0);
  }

  has(tenant: string): boolean {
    return this.#tenants.has(tenant);
  }

  /** Hears of one more wake-up, or of how many the server has counted. */
  heard(tenant: string, count?: number): void {
    const reading = this.#tenants.get(tenant) ?? { cursor: 0, rewoundAt: performance.now(), waiting: 0, notices: 0 };
    this.#tenants.set(tenant, reading);
    reading.notices++;
    this.#setWaiting(reading, count ?? reading.waiting + 1);
  }

  /** One from each of the next tenants that may go. `pullOther` takes the turn of the runs with no tenant, if any seem to wait. */
  async pull(
    limit: number,
    mayGo: (tenant: string) => boolean,
    pullOther: (() => Promise<WakeUp[]>) | undefined,
  ): Promise<WakeUp[]> {
    if (pullOther) this.heard(NO_TENANT, 0);
    while (!this.isEmpty && !this.#link.closing) {
      const round: [string, Reading][] = [];
      let passed = 0;
      for (const next of this.#tenants) if (mayGo(next[0]) ? round.push(next) === limit : ++passed > MAX_PASSED) break;
      if (round.length === 0) break;
      const turns = round.map(async ([tenant, reading]) => {
        const { notices } = reading;
        const pulling = tenant === NO_TENANT ? pullOther?.() : this.#next(tenant, reading);
        const wakeUps = (await pulling?.catch(this.#link.logFailure)) ?? [];
        this.#tenants.delete(tenant);
        const mayHaveMore = wakeUps.length > 0 || reading.notices > notices;
        this.#setWaiting(reading, mayHaveMore ? Math.max(reading.waiting - wakeUps.length, 0) : 0);
        if (mayHaveMore) this.#tenants.set(tenant, reading);
        return wakeUps;
      });
      const wakeUps = (await Promise.all(turns)).flat();
      if (wakeUps.length > 0) return wakeUps;
    }
    return [];
  }

  async #next(tenant: string, reading: Reading): Promise<WakeUp[]> {
    const link = this.#link;
    const stream = link.layout.work;
    if (performance.now() - reading.rewoundAt > REWIND_MS)
      Object.assign(reading, { cursor: 0, rewoundAt: performance.now() });
    for (;;) {
      const message = await link.get(stream, { seq: reading.cursor + 1, next_by_subj: `${this.#subject}.${tenant}` });
      if (!message) return [];
      const { seq } = message;
      reading.cursor = seq;
      if (this.#given.has(seq)) continue;
      this.#given.add(seq);
      const forget = (): void => void this.#given.delete(seq);
      return [
        {
          json: () => message.json(),
          // It fails if another worker has been first.
          ack: () => void link.manager.streams.deleteMessage(stream, seq, false).then(forget, forget),
          nak: (delayMs) => void setTimeout(forget, delayMs).unref(),
        },
      ];
    }
  }

  #setWaiting(reading: Reading, count: number): void {
    this.waiting += count - reading.waiting;
    reading.waiting = count;
  }
}
