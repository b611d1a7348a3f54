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
  readonly #onCount: (bySubject: Readonly<Record<string, number>>) => void;
  /** This process's runs, each until a count begins that need not add it. */
  readonly #own = new Map<string, { until: number; readonly tenant: string | undefined }>();
  /** By a tenant's digest. */
  readonly #ofTenant = new Map<string, number>();
  #total = 0;
  #countedAt = 0;
  #nearLimitAt = 0;

  constructor(link: Link, onCount: (bySubject: Readonly<Record<string, number>>) => void) {
    this.#link = link;
    this.#onCount = onCount;
    this.#counting = new Poller(CLOSE_COUNT_MS, link.logFailure, () => this.#countIfDue());
  }

  count(): Promise<void> {
    this.#countedAt = 0;
    return this.#counting.now();
  }

  get isEmpty(): boolean {
    return this.#total === 0;
  }

  holds(count: number, tenantId: string | undefined): boolean {
    const waiting = this.#total + (tenantId === undefined ? 0 : (this.#ofTenant.get(digestOfName(tenantId)) ?? 0));
    // An old count would turn runs away from a queue that the workers have emptied.
    if (waiting + 1 >= count / 2) {
      this.#nearLimitAt = Date.now();
      void this.#counting.now();
    }
    return waiting >= count;
  }

  expect(id: string, tenantId: string | undefined): void {
    const tenant = tenantId === undefined ? undefined : digestOfName(tenantId);
    if (!this.#own.has(id)) this.#add(tenant, 1);
    this.#own.set(id, { until: Date.now() + EXPECTED_MS, tenant });
  }

  arrived(id: string): void {
    const own = this.#own.get(id);
    if (own) own.until = 0;
  }

  stop(): Promise<void> {
    return this.#counting.stop();
  }

  async #countIfDue(): Promise<void> {
    const { manager, layout, checkMs } = this.#link;
    const now = Date.now();
    if (now - this.#countedAt < checkMs / 4 && now - this.#nearLimitAt > checkMs / 4) return;
    this.#countedAt = now;
    for (const [id, { until }] of this.#own) if (until < now) this.#own.delete(id);
    const { state } = await manager.streams.info(layout.work, { subjects_filter: `${layout.prefix}.work.>` });
    const { subjects = {} } = state;
    this.#total = 0;
    this.#ofTenant.clear();
    for (const { tenant } of this.#own.values()) this.#add(tenant, 1);
    for (const [subject, count] of Object.entries(subjects)) this.#add(tenantIn(subject), count);
    this.#onCount(subjects);
  }

  #add(tenant: string | undefined, count: number): void {
    this.#total += count;
    if (tenant !== undefined) this.#ofTenant.set(tenant, (this.#ofTenant.get(tenant) ?? 0) + count);
  }
}

/** `troupe.NAMESPACE.store.work.BAND.AGENT.TENANT` */
export function tenantIn(subject: string): string | undefined {
  return subject.split(".")[6];
}
