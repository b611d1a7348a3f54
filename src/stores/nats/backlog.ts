import { digestOfName, Poller } from "../../../actors/index.ts";
import type { Link } from "./link.ts";

/** How often the queue is counted while new runs find it near its limit. */
const CLOSE_COUNT_MS = 25;
/** How long a run is expected in the queue. One that joins an existing run never comes. */
const EXPECTED_MS = 1000;

/** About how many runs wait in the shared queue: the server's last count, and this process's own runs since. */
export class Backlog {
  readonly #link: Link;
  readonly #counting: Poller;
  /** Since when each run has been on its way to the queue. */
  readonly #expected = new Map<string, { since: number; tenant: string | undefined }>();
  readonly #onTenant: (subject: string, count: number) => void;
  /** By a tenant's digest, how many of those that are queued or expected are its. */
  readonly #ofTenant = new Map<string, number>();
  #queued = 0;
  #countedAt = 0;
  #nearLimitAt = 0;

  /** `onTenant` hears each count of a tenant's subject, given without its prefix. */
  constructor(link: Link, onTenant: (subject: string, count: number) => void) {
    this.#onTenant = onTenant;
    this.#link = link;
    this.#counting = new Poller(CLOSE_COUNT_MS, link.logFailure, () => this.#countIfDue());
  }

  count(): Promise<void> {
    this.#countedAt = 0;
    return this.#counting.now();
  }

  get isEmpty(): boolean {
    return this.#queued <= 0;
  }

  holds(count: number, tenantId: string | undefined): boolean {
    const own = tenantId === undefined ? 0 : (this.#ofTenant.get(digestOfName(tenantId)) ?? 0);
    const waiting = this.#queued + this.#expected.size + own;
    // An old count would turn runs away from a queue that the workers have emptied.
    if (waiting + 1 >= count / 2) {
      this.#nearLimitAt = Date.now();
      void this.#counting.now();
    }
    return waiting >= count;
  }

  expect(id: string, tenantId: string | undefined): void {
    const tenant = tenantId === undefined ? undefined : digestOfName(tenantId);
    this.#expected.set(id, { since: Date.now(), tenant });
    this.#add(tenant, 1);
  }

  arrived(id: string): void {
    if (this.#expected.delete(id)) this.#queued++;
  }

  stop(): Promise<void> {
    return this.#counting.stop();
  }

  async #countIfDue(): Promise<void> {
    const { manager, layout, checkMs } = this.#link;
    const now = Date.now();
    if (now - this.#countedAt < checkMs / 4 && now - this.#nearLimitAt > checkMs / 4) return;
    this.#countedAt = now;
    for (const [id, { since }] of this.#expected) if (now - since > EXPECTED_MS) this.#expected.delete(id);
    const before = this.#queued;
    const expected = [...this.#expected.values()];
    const known = new Map(this.#ofTenant);
    const prefix = `${layout.prefix}.work.`;
    const { state } = await manager.streams.info(layout.work, { subjects_filter: `${prefix}>` });
    this.#queued += Object.values(state.subjects ?? {}).reduce((sum, count) => sum + count, 0) - before;
    for (const { tenant } of expected) this.#add(tenant, 1);
    for (const [subject, count] of Object.entries(state.subjects ?? {})) {
      const name = subject.slice(prefix.length);
      const [, , tenant] = name.split(".");
      this.#add(tenant, count);
      if (tenant) this.#onTenant(name, count);
    }
    for (const [tenant, count] of known) this.#add(tenant, -count);
  }

  #add(tenant: string | undefined, count: number): void {
    if (tenant === undefined) return;
    const total = (this.#ofTenant.get(tenant) ?? 0) + count;
    if (total > 0) this.#ofTenant.set(tenant, total);
    else this.#ofTenant.delete(tenant);
  }
}
