import { setTimeout as sleep } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { type Head, Poller } from "../../../actors/index.ts";
import { SharedConsumer } from "./consumer.ts";
import type { Delivered } from "./delivery.ts";
import type { Eraser } from "./eraser.ts";
import { changeOf, type Label, labelOf, REPLACES } from "./headers.ts";
import type { Journals } from "./journals.ts";
import type { Leases } from "./leases.ts";
import type { Link } from "./link.ts";
import { readRange } from "./range.ts";
import type { RunIndex } from "./run-index.ts";
import type { WorkQueue } from "./work-queue.ts";

const APPENDS = "appends";
const REMINDERS = "reminders";
/** How long appends gather before they are looked at. A run that begins and ends within it needs no reminder. */
const GATHER_MS = 100;
const BATCH = 1000;
/** With so many appends at once, most runs are about to move on, and it pays to wait and follow up only those that have not. */
const BUSY = 64;
const SETTLE_MS = 250;
const MAX_ROUNDS = 8;
/** How often a run that nobody owns is looked at, to see whether its hint is still true. */
const QUEUED_CHECK_MS = 60_000;
const PAUSED_CHECK_MS = 3_600_000;
/** After how many looks a queued run is woken again, although its wake-up may be among those still waiting. */
const REWAKE_CHECKS = 30;
const MAX_REWOKEN_KEPT = 100_000;
/** How long a listing waits for the appends before it to be followed up, before it does that itself. */
const MAX_INDEX_WAIT_MS = 1000;
/** How many sequence numbers it then reads at a time. */
const CATCH_UP_WINDOW = 10_000;

interface Reminder {
  readonly id: string;
  readonly since: Head;
  readonly hint: number;
}

export interface IndexerParts {
  readonly journals: Journals;
  readonly eraser: Eraser;
  readonly index: RunIndex;
  readonly queue: WorkQueue;
  readonly leases: Leases;
}

/**
 * Does all that follows from an append: hints for the index, a wake-up, a reminder that comes round for as long as
 * the summary stands, and erasing what it replaced. Every connection helps. An append is acknowledged only once all
 * that is done, and each part may be done twice, so a worker can die between any two of them.
 */
export class Indexer {
  readonly #link: Link;
  readonly #parts: IndexerParts;
  readonly #appends: SharedConsumer;
  readonly #reminders: SharedConsumer;
  /** By a summary's append, when this indexer first and last woke its run again. */
  readonly #rewoken = new LRUCache<Head, { first: number; last: number }>({
    maxSize: MAX_REWOKEN_KEPT,
    sizeCalculation: () => 1,
  });
  /** Up to which append this connection has caught up by itself. */
  #caughtUpTo: Head = 0;
  /** The batches of appends that are being followed up. */
  readonly #rounds = new Set<Promise<void>>();
  #following: Poller | undefined;
  #checking: Poller | undefined;

  constructor(link: Link, parts: IndexerParts) {
    this.#link = link;
    this.#parts = parts;
    const { prefix, journals, work } = link.layout;
    this.#appends = new SharedConsumer(link, journals, APPENDS, {
      filter_subject: `${prefix}.journal.*`,
      headers_only: true,
    });
    this.#reminders = new SharedConsumer(link, work, REMINDERS, { filter_subject: `${prefix}.remind` });
  }

  async start(): Promise<void> {
    const link = this.#link;
    await Promise.all([this.#appends.ensure(), this.#reminders.ensure()]);
    this.#following = new Poller(GATHER_MS, link.logFailure, async () => {
      const appends = await this.#appends.pull(BATCH);
      const round: Promise<void> = this.#see(appends).finally(() => this.#rounds.delete(round));
      this.#rounds.add(round);
      if (appends.length < BUSY || this.#rounds.size >= MAX_ROUNDS) await round;
      return appends.length === BATCH;
    });
    this.#checking = new Poller(Math.min(GATHER_MS * 2, link.checkMs / 4), link.logFailure, async () => {
      const reminders = await this.#reminders.pull(BATCH);
      await Promise.all(reminders.map((reminder) => this.#check(reminder).catch(link.logFailure)));
      return reminders.length === BATCH;
    });
  }

  /** Resolves once every append made so far has been followed up. */
  async upToDate(maxWaitMs = MAX_INDEX_WAIT_MS): Promise<void> {
    const link = this.#link;
    if (this.#appends.isSilent) {
      await this.#following?.now();
      return void (await Promise.all(this.#rounds));
    }
    const deadline = performance.now() + maxWaitMs;
    const { state } = await link.persist(() => link.manager.streams.info(link.layout.journals));
    for (void this.#following?.now(); this.#caughtUpTo < state.last_seq; await sleep(2)) {
      const { num_pending, num_ack_pending, ack_floor } = await link.persist(() =>
        link.manager.consumers.info(link.layout.journals, APPENDS),
      );
      if (num_pending + num_ack_pending === 0 || ack_floor.stream_seq >= state.last_seq) return;
      if (performance.now() > deadline) return this.#catchUp(ack_floor.stream_seq, state.last_seq);
    }
  }

  /** Wakes the runs of a worker that is missing, without waiting for their reminders. Says whether it was more than a blip. */
  async wakeRunsOf(owner: string): Promise<boolean> {
    const { leases, index, queue } = this.#parts;
    if ((await leases.presenceOf(owner)) === "live") return false;
    const wakeAll = async (): Promise<void> => {
      for (const status of ["RUNNING", "READY", "PENDING"])
        await Promise.all((await index.ownedBy(owner, status)).map((label) => queue.wake(label, "missing")));
    };
    await wakeAll();
    // It may have left with appends that it was following up.
    this.upToDate(0).then(wakeAll).catch(this.#link.logFailure);
    return true;
  }

  async stop(): Promise<void> {
    await Promise.all([this.#following?.stop(), this.#checking?.stop()]);
    await Promise.all(this.#rounds);
  }

  /** Follows up appends that the shared consumer is behind with, or has handed to a worker that then froze or died. */
  async #catchUp(after: Head, last: Head): Promise<void> {
    const link = this.#link;
    const { journals: stream, prefix } = link.layout;
    for (let start = Math.max(after, this.#caughtUpTo) + 1; start <= last; start += CATCH_UP_WINDOW) {
      const end = Math.min(start + CATCH_UP_WINDOW, last + 1);
      const range = { stream, filter: `${prefix}.journal.*`, start, end, headersOnly: true };
      const appends = (await link.persist(() => readRange(link, range))) ?? [];
      await this.#follow(appends);
      for (const { headers, seq } of appends) if (headers?.has(REPLACES)) await this.#parts.eraser.eraseBefore(seq);
      this.#caughtUpTo = Math.max(this.#caughtUpTo, end - 1);
    }
  }

  /** Never rejects: what is not acknowledged comes again. */
  async #see(appends: readonly Delivered[]): Promise<void> {
    const { checkMs, logFailure } = this.#link;
    try {
      await this.#follow(appends, appends.length < BUSY ? 0 : Math.min(SETTLE_MS, checkMs / 4));
      for (const append of appends) {
        if (!append.headers?.has(REPLACES)) append.ack();
        // A long journal takes a while to erase, and must not hold up other runs' wake-ups.
        else
          this.#parts.eraser
            .eraseBefore(append.seq)
            .then(() => append.ack())
            .catch(logFailure);
      }
    } catch (error) {
      logFailure(error);
    }
  }

  async #follow(appends: readonly Delivered[], settleMs = 0): Promise<void> {
    const began: Label[] = [];
    const latest = new Map<string, Label>();
    for (const { headers, seq } of appends) {
      const change = headers && changeOf(headers);
      if (!change) continue;
      const label = labelOf(headers, seq);
      if (change === "began") began.push(label);
      if (label.since > (latest.get(label.id)?.since ?? 0)) latest.set(label.id, label);
    }
    const settled = settleMs > 0 ? sleep(settleMs) : undefined;
    await Promise.all([
      ...began.map((label) => this.#parts.index.addNew(label)),
      ...Array.from(latest.values(), (label) => this.#followUp(label, settled)),
    ]);
  }

  async #followUp(label: Label, settled: Promise<void> | undefined): Promise<void> {
    const { id, since, summary } = label;
    if (summary.status === undefined) return;
    if (settled && !summary.ended) {
      await settled;
      // A later summary is followed up in its own turn.
      if (await this.#parts.journals.hasMovedOn(label)) return;
    }
    const hint = await this.#parts.index.addStatus(label, summary.status);
    if (summary.ended) return;
    if (needsWorker(label)) await this.#parts.queue.wake(label);
    await this.#link.publish(
      `${this.#link.layout.prefix}.remind`,
      { id, since, hint } satisfies Reminder,
      `remind:${since}`,
    );
  }

  async #check(reminder: Delivered): Promise<void> {
    const { journals, index, queue, leases } = this.#parts;
    const { id, since, hint } = reminder.json<Reminder>();
    const label = await journals.labelOf(id);
    // A read from a server that has just lost the lead may be behind.
    if (!label || label.since < since) return reminder.nak(this.#link.checkMs);
    if (label.since > since) {
      await index.remove(hint);
      return reminder.ack();
    }
    const { owner, dueAt } = label.summary;
    const { checkMs } = this.#link;
    if (owner !== undefined) {
      if ((await leases.presenceOf(owner)) === "live") this.#rewoken.delete(since);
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
    await this.#parts.queue.wake(label, String(Math.floor(now / checkMs)));
    this.#rewoken.set(label.since, { first, last: now });
  }
}

export function needsWorker({ summary: { owner, dueAt } }: Label): boolean {
  return owner === undefined && dueAt === 0;
}
