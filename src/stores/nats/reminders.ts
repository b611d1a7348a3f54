import { LRUCache } from "lru-cache";
import { type Head, Poller } from "../../../actors/index.ts";
import { SharedConsumer } from "./consumer.ts";
import type { Journals } from "./journals.ts";
import type { Label } from "./label.ts";
import type { Leases } from "./leases.ts";
import type { Link } from "./link.ts";
import type { Delivered } from "./messages.ts";
import type { WorkQueue } from "./work-queue.ts";

const POLL_MS = 200;
const BATCH = 1000;
/** How often a run that nobody owns is looked at, to see whether its hint is still true. */
const QUEUED_CHECK_MS = 60_000;
const PAUSED_CHECK_MS = 3_600_000;
/** After how many looks a queued run is woken again, although its wake-up may be among those still waiting. */
const REWAKE_CHECKS = 30;
const MAX_REWOKEN_KEPT = 100_000;

interface Reminder {
  readonly id: string;
  readonly since: Head;
  /** The sequence number of the hint that lists the run under its status. */
  readonly hint: number;
}

/** A run that has not ended comes round for as long as its summary stands, and is woken if it is due or its owner is missing. */
export class Reminders {
  readonly #link: Link;
  readonly #journals: Journals;
  readonly #queue: WorkQueue;
  readonly #leases: Leases;
  readonly #subject: string;
  /** By a summary's append, when its run was first and last woken again from here. */
  readonly #rewoken = new LRUCache<Head, { first: number; last: number }>({
    maxSize: MAX_REWOKEN_KEPT,
    sizeCalculation: () => 1,
  });
  #checking: Poller | undefined;

  constructor(link: Link, journals: Journals, queue: WorkQueue, leases: Leases) {
    this.#link = link;
    this.#journals = journals;
    this.#queue = queue;
    this.#leases = leases;
    this.#subject = `${link.layout.prefix}.remind`;
  }

  async start(): Promise<void> {
    const { layout, checkMs, logFailure } = this.#link;
    const consumer = new SharedConsumer(this.#link, layout.work, "reminders", { filter_subject: this.#subject });
    await consumer.ensure();
    this.#checking = new Poller(Math.min(POLL_MS, checkMs / 4), logFailure, async () => {
      const reminders = await consumer.pull(BATCH);
      await Promise.all(reminders.map((reminder) => this.#check(reminder).catch(logFailure)));
      return reminders.length === BATCH;
    });
  }

  async add({ id, since }: Label, hint: number): Promise<void> {
    await this.#link.publish(this.#subject, { id, since, hint } satisfies Reminder, `remind:${since}`);
  }

  async stop(): Promise<void> {
    await this.#checking?.stop();
  }

  async #check(reminder: Delivered): Promise<void> {
    const { checkMs, layout } = this.#link;
    const queue = this.#queue;
    const { id, since, hint } = reminder.message.json<Reminder>();
    const label = await this.#journals.labelOf(id);
    // A read from a server that has just lost the lead may be behind.
    if (!label || label.since < since) return reminder.nak(checkMs);
    if (label.since > since) {
      this.#link.discard(layout.index, hint);
      return reminder.ack();
    }
    const { owner, dueAt } = label.summary;
    if (owner !== undefined) {
      if ((await this.#leases.presenceOf(owner)) === "live") this.#rewoken.delete(since);
      else await this.#wakeAgain(label);
      // The last quarter is for the reminder to be pulled.
      return reminder.nak(Math.ceil(checkMs * 0.75));
    }
    const waitMs = (dueAt ?? Number.POSITIVE_INFINITY) - Date.now();
    if (waitMs > 0) return reminder.nak(Math.min(waitMs + 1, PAUSED_CHECK_MS));
    // A worker that read from a server that was behind may have used up the wake-up without taking the run.
    const checks = reminder.attempts;
    if (checks > 1) queue.stillWaits(label);
    if (dueAt !== 0 || (checks > 1 && (queue.isEmpty || checks % REWAKE_CHECKS === 0))) await this.#wakeAgain(label);
    reminder.nak(Math.min(checkMs * 3 * Math.min(checks, 4), QUEUED_CHECK_MS));
  }

  /** Less and less often, so that the queue does not fill with wake-ups while no worker has the run's agent. */
  async #wakeAgain(label: Label): Promise<void> {
    const { checkMs } = this.#link;
    const now = Date.now();
    const { first = now, last = now } = this.#rewoken.get(label.since) ?? {};
    if (now - last < last - first) return;
    await this.#queue.wake(label, String(Math.floor(now / checkMs)));
    this.#rewoken.set(label.since, { first, last: now });
  }
}
