import { setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { FORMAT_VERSION, type Presence } from "../../../actors/index.ts";
import { fateOf, type ProcessMark, thisProcess } from "../processes.ts";
import { tokenOf } from "./connect.ts";
import type { Link } from "./link.ts";
import type { StoredMessage } from "./messages.ts";
import type { Peers } from "./peers.ts";
import { readRange } from "./range.ts";

/** How long a closed runtime keeps its connection, to say that its last effects are over. */
const LINGER_MS = 2000;
const MAX_OWNERS_KEPT = 1000;
/** How long an owner on another server, or on this one before it was restarted, is given to connect again. */
const RECONNECT_MS = 1500;

interface StoredLease extends ProcessMark {
  readonly until: number;
  readonly gone?: boolean;
  readonly lengthMs?: number;
  /** The version of the format that its owner writes. 0.1.0 gives none. */
  readonly format?: number;
  /** The id of the server that its owner was connected to, which changes at each restart. 0.1.0 gives none. */
  readonly server?: string | undefined;
}

/**
 * Each owner's lease. Its length is two thirds of `leaseMs`, and owners are checked on every third, so the runs of one
 * that has fallen silent move on within `leaseMs`.
 */
export class Leases {
  readonly #link: Link;
  readonly #peers: Peers;
  readonly #lengthMs: number;
  #renewal: Promise<number> | undefined;
  #hasLeft = false;
  /** When it was last renewed, by `performance.now`. */
  #renewedAt = 0;
  /** Leases that were in force a moment ago, which saves asking once for each of their owners' runs. */
  readonly #inForce = new LRUCache<string, StoredLease>({ max: MAX_OWNERS_KEPT });
  /** By owner, when its connection was first and last found missing, with no sign of it in between. */
  readonly #missing = new LRUCache<string, { first: number; last: number }>({ max: MAX_OWNERS_KEPT });

  constructor(link: Link, peers: Peers) {
    this.#peers = peers;
    this.#link = link;
    this.#lengthMs = link.checkMs * 2;
  }

  async renew(): Promise<number> {
    if (this.#hasLeft) return 0;
    this.#renewal = this.#link.persist(async () => {
      const until = Date.now() + this.#lengthMs;
      await this.#write({ until });
      this.#renewedAt = performance.now();
      return until;
    });
    return this.#renewal;
  }

  async presenceOf(owner: string, hasGrace = false): Promise<Presence> {
    const link = this.#link;
    if (owner === link.owner) return "live";
    const known = this.#inForce.get(owner);
    if (known && !(await this.#isDisconnected(owner, known))) return "live";
    const message = await this.#latestOf(owner);
    const lease = message?.json<StoredLease>();
    if (lease && isGone(lease)) return "gone";
    const leftMs = (lease?.until ?? 0) - Date.now();
    if (lease && leftMs > 0) {
      this.#inForce.set(owner, lease, { ttl: Math.ceil(Math.min(leftMs, link.checkMs / 10)) });
      return (await this.#isDisconnected(owner, lease)) ? "disconnected" : "live";
    }
    if (lease?.until === 0) return "silent";
    return hasGrace || (message && (await this.#isFresh(message))) ? "live" : "silent";
  }

  /** Effects that are still under way get a moment to end. After that this owner is only ever silent. */
  async leave(effects: Promise<unknown> | undefined): Promise<void> {
    this.#hasLeft = true;
    await this.#renewal?.catch(() => {});
    await this.#link.persist(() => this.#write({ until: 0, gone: !effects }));
    if (!effects) return;
    const ended = await Promise.race([effects.then(() => true), sleep(LINGER_MS, false, { ref: false })]);
    if (ended) await this.#write({ until: 0, gone: true });
  }

  async #isDisconnected(owner: string, { server }: StoredLease): Promise<boolean> {
    if (server === undefined || (await this.#peers.isConnected(owner))) {
      this.#missing.delete(owner);
      return false;
    }
    const now = Date.now();
    const known = this.#missing.get(owner);
    const first = known && now - known.last < this.#lengthMs ? known.first : now;
    this.#missing.set(owner, { first, last: now });
    return server === this.#link.nats.info?.server_id || now - first >= RECONNECT_MS;
  }

  /** Whether a lease is in force by the server's clock, which this owner reads off its own. Workers' clocks may differ. */
  async #isFresh(message: StoredMessage): Promise<boolean> {
    const own = await this.#latestOf(this.#link.owner);
    if (!own) return false;
    const ageMs = Date.parse(own.time ?? "") + (performance.now() - this.#renewedAt) - Date.parse(message.time ?? "");
    return Math.abs(ageMs) < (message.json<StoredLease>().lengthMs ?? 0);
  }

  #latestOf(owner: string): Promise<StoredMessage | undefined> {
    return this.#link.get(this.#link.layout.leases, { last_by_subj: this.#subjectOf(owner) });
  }

  #write(lease: Pick<StoredLease, "until" | "gone">): Promise<unknown> {
    const body: StoredLease = {
      ...lease,
      ...thisProcess(),
      lengthMs: this.#lengthMs,
      format: FORMAT_VERSION,
      server: this.#link.nats.info?.server_id,
    };
    return this.#link.send(this.#subjectOf(this.#link.owner), JSON.stringify(body));
  }

  #subjectOf(owner: string): string {
    return `${this.#link.layout.prefix}.lease.${tokenOf(owner)}`;
  }
}

/** The format that each other runtime writes whose lease is in force. */
export async function formatsAtWork(link: Link): Promise<number[]> {
  const { leases: stream, prefix } = link.layout;
  const began = Date.now();
  // With no end, since a lease that is renewed meanwhile moves there.
  const messages = await readRange(link, { stream, filter: `${prefix}.lease.*`, start: 1, end: Infinity });
  const latest = new Map(messages.map((message) => [message.subject, message.json<StoredLease>()]));
  latest.delete(`${prefix}.lease.${tokenOf(link.owner)}`);
  return [...latest.values()].filter((lease) => lease.until > began && !isGone(lease)).map(({ format = 1 }) => format);
}

/** Only Linux says whether a process is on this machine. Elsewhere one that has died is never more than silent. */
function isGone(lease: StoredLease): boolean {
  return lease.gone === true || (lease.pidSpace !== undefined && fateOf(lease) === "dead");
}
