import { setTimeout as sleep } from "node:timers/promises";
import type { StoredMsg } from "nats";
import { FORMAT_VERSION, type Presence } from "../../../actors/index.ts";
import { fateOf, type ProcessMark, thisProcess } from "../processes.ts";
import { tokenOf } from "./connect.ts";
import type { Link } from "./link.ts";
import { Poller } from "./poller.ts";
import { readRange } from "./range.ts";

/** How long a closed runtime keeps its connection, to say that its last effects are over. */
const LINGER_MS = 2000;

interface Lease extends ProcessMark {
  readonly until: number;
  readonly gone?: boolean;
  readonly lengthMs?: number;
  /** The version of the format that its owner writes. 0.1.0 gives none. */
  readonly format?: number;
}

/**
 * Each owner's lease, renewed four times within its length. That length is two thirds of `leaseMs`, and owners are
 * checked on every third, so the runs of one that has fallen silent move on within `leaseMs`.
 */
export class Leases {
  leasedUntil = 0;
  readonly #link: Link;
  readonly #lengthMs: number;
  readonly #heartbeat: Poller;
  /** Since when this owner's own lease has been unbroken. */
  #heldSince = 0;
  /** When it was last renewed, by `performance.now`. */
  #renewedAt = 0;
  /** Until when others are known to be live, which saves asking once for each of their runs. */
  readonly #liveUntil = new Map<string, number>();

  constructor(link: Link) {
    this.#link = link;
    this.#lengthMs = link.checkMs * 2;
    this.#heartbeat = new Poller(link, this.#lengthMs / 4, () => this.renew());
  }

  async renew(): Promise<void> {
    const until = await this.#link.persist(async () => {
      const asked = Date.now() + this.#lengthMs;
      await this.#write({ until: asked });
      return asked;
    });
    this.#renewedAt = performance.now();
    if (this.leasedUntil > 0 && Date.now() > this.leasedUntil) this.#heldSince = Date.now();
    this.leasedUntil = Math.max(this.leasedUntil, until);
  }

  async presenceOf(owner: string): Promise<Presence> {
    const link = this.#link;
    if (owner === link.owner || (this.#liveUntil.get(owner) ?? 0) > Date.now()) return "live";
    this.#liveUntil.delete(owner);
    const message = await this.#latestOf(owner);
    const lease = message?.json<Lease>();
    if (lease && isGone(lease)) return "gone";
    const now = Date.now();
    if (lease && lease.until > now) {
      this.#liveUntil.set(owner, Math.min(lease.until, now + link.checkMs / 10));
      return "live";
    }
    // After an outage every lease has run out. Others get as long to come back as this owner has had.
    const wasCutOff = now > this.leasedUntil || now - this.#heldSince < this.#lengthMs;
    if (lease?.until === 0) return "silent";
    return wasCutOff || (message && (await this.#isFresh(message))) ? "live" : "silent";
  }

  /** Effects that are still under way get a moment to end. After that this owner is only ever silent. */
  async leave(effects: Promise<unknown> | undefined): Promise<void> {
    await this.#heartbeat.stop();
    await this.#link.persist(() => this.#write({ until: 0, gone: !effects }));
    if (!effects) return;
    const ended = await Promise.race([effects.then(() => true), sleep(LINGER_MS, false, { ref: false })]);
    if (ended) await this.#write({ until: 0, gone: true });
  }

  /** Whether a lease is in force by the server's clock, which this owner reads off its own. Workers' clocks may differ. */
  async #isFresh(message: StoredMsg): Promise<boolean> {
    const own = await this.#latestOf(this.#link.owner);
    if (!own) return false;
    const ageMs = own.time.getTime() + (performance.now() - this.#renewedAt) - message.time.getTime();
    return Math.abs(ageMs) < (message.json<Lease>().lengthMs ?? 0);
  }

  #latestOf(owner: string): Promise<StoredMsg | undefined> {
    return this.#link.get(this.#link.layout.leases, { last_by_subj: this.#subjectOf(owner) });
  }

  #write(lease: Pick<Lease, "until" | "gone">): Promise<unknown> {
    const body: Lease = { ...lease, ...thisProcess(), lengthMs: this.#lengthMs, format: FORMAT_VERSION };
    return this.#link.send(this.#subjectOf(this.#link.owner), JSON.stringify(body));
  }

  #subjectOf(owner: string): string {
    return `${this.#link.layout.prefix}.lease.${tokenOf(owner)}`;
  }
}

/** How many runtimes that write an older format have a lease in force. */
export async function countOlderRuntimes(link: Link): Promise<number> {
  const { leases: stream, prefix } = link.layout;
  // With no end, since a lease that is renewed meanwhile moves there.
  const all = { stream, filter: `${prefix}.lease.*`, start: 1, end: Number.POSITIVE_INFINITY };
  const began = Date.now();
  const messages = (await link.persist(() => readRange(link, all))) ?? [];
  const latest = new Map(messages.map((message) => [message.subject, message.json<Lease>()]));
  const isAtWork = (lease: Lease): boolean => lease.format !== FORMAT_VERSION && lease.until > began && !isGone(lease);
  return [...latest.values()].filter(isAtWork).length;
}

/** Only Linux says whether a process is on this machine. Elsewhere one that has died is never more than silent. */
function isGone(lease: Lease): boolean {
  return lease.gone === true || (lease.pidSpace !== undefined && fateOf(lease) === "dead");
}
