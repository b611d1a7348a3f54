import { readFileSync, readlinkSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Presence } from "../../../actors/journal/store.ts";
import { tokenOf } from "../connect.ts";
import { Chore } from "./chore.ts";
import type { Link } from "./link.ts";

/** How long a closed runtime keeps its connection, to say that its last effects are over. */
const LINGER_MS = 2000;

interface Lease {
  readonly until: number;
  readonly gone?: boolean;
  readonly pid: number;
  /** Processes that have the same one can see each other. */
  readonly pidSpace: string | undefined;
}

/**
 * Each owner's lease, renewed four times within its length. That length is two thirds of `leaseMs`, and owners are
 * checked on every third, so the runs of one that has fallen silent move on within `leaseMs`.
 */
export class Leases {
  leasedUntil = 0;
  readonly #link: Link;
  readonly #lengthMs: number;
  readonly #pidSpace = pidSpace();
  readonly #heartbeat: Chore;
  /** Since when this owner's own lease has been unbroken. */
  #heldSince = 0;
  /** Until when others are known to be live, which saves asking once for each of their runs. */
  readonly #liveUntil = new Map<string, number>();

  constructor(link: Link) {
    this.#link = link;
    this.#lengthMs = link.checkMs * 2;
    this.#heartbeat = new Chore(link, this.#lengthMs / 4, () => this.renew());
  }

  async renew(): Promise<void> {
    const until = await this.#link.persist(async () => {
      const asked = Date.now() + this.#lengthMs;
      await this.#write({ until: asked });
      return asked;
    });
    if (this.leasedUntil > 0 && Date.now() > this.leasedUntil) this.#heldSince = Date.now();
    this.leasedUntil = Math.max(this.leasedUntil, until);
  }

  async presenceOf(owner: string): Promise<Presence> {
    const link = this.#link;
    if (owner === link.owner || (this.#liveUntil.get(owner) ?? 0) > Date.now()) return "live";
    this.#liveUntil.delete(owner);
    const lease = (await link.get(link.layout.leases, { last_by_subj: this.#subjectOf(owner) }))?.json<Lease>();
    if (lease?.gone || (lease?.pidSpace && lease.pidSpace === this.#pidSpace && isDead(lease.pid))) return "gone";
    const now = Date.now();
    if (lease && lease.until > now) {
      this.#liveUntil.set(owner, Math.min(lease.until, now + link.checkMs / 10));
      return "live";
    }
    // After an outage every lease has run out. Others get as long to come back as this owner has had.
    const wasCutOff = now > this.leasedUntil || now - this.#heldSince < this.#lengthMs;
    return wasCutOff && lease?.until !== 0 ? "live" : "silent";
  }

  /** Effects that are still under way get a moment to end. After that this owner is only ever silent. */
  async leave(effects: Promise<unknown> | undefined): Promise<void> {
    await this.#heartbeat.stop();
    await this.#link.persist(() => this.#write({ until: 0, gone: !effects }));
    if (!effects) return;
    const ended = await Promise.race([effects.then(() => true), sleep(LINGER_MS, false, { ref: false })]);
    if (ended) await this.#write({ until: 0, gone: true });
  }

  #write(lease: Pick<Lease, "until" | "gone">): Promise<unknown> {
    const body: Lease = { ...lease, pid: process.pid, pidSpace: this.#pidSpace };
    return this.#link.client.publish(this.#subjectOf(this.#link.owner), JSON.stringify(body));
  }

  #subjectOf(owner: string): string {
    return `${this.#link.layout.prefix}.lease.${tokenOf(owner)}`;
  }
}

/** Only Linux says. Elsewhere an owner that has died is never known to be more than silent. */
function pidSpace(): string | undefined {
  try {
    return readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim() + readlinkSync("/proc/self/ns/pid");
  } catch {
    return undefined;
  }
}

function isDead(pid: number): boolean {
  try {
    process.kill(pid, 0);
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ESRCH";
  }
}
