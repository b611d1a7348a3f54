import { setTimeout as sleep } from "node:timers/promises";
import { type Head, Poller } from "../../../actors/index.ts";
import { SharedConsumer } from "./consumer.ts";
import type { Eraser } from "./eraser.ts";
import type { Journals } from "./journals.ts";
import { changeOf, type Label, labelOf, needsWorker, REPLACES } from "./label.ts";
import type { Link } from "./link.ts";
import type { Delivered, StoredMessage } from "./messages.ts";
import { readRange } from "./range.ts";
import type { Reminders } from "./reminders.ts";
import type { RunIndex } from "./run-index.ts";
import type { WorkQueue } from "./work-queue.ts";

const APPENDS = "appends";
/** How long appends gather before they are looked at. A run that begins and ends within it needs no reminder. */
const GATHER_MS = 100;
const BATCH = 1000;
/** With so many appends at once, most runs are about to move on, and it pays to wait and follow up only those that have not. */
const BUSY = 64;
const SETTLE_MS = 250;
const MAX_ROUNDS = 8;
/** How long a listing waits for the appends before it to be followed up, before it does that itself. */
const MAX_INDEX_WAIT_MS = 1000;
/** How many sequence numbers it then reads at a time. */
const CATCH_UP_WINDOW = 10_000;

export interface IndexerParts {
  readonly journals: Journals;
  readonly eraser: Eraser;
  readonly index: RunIndex;
  readonly queue: WorkQueue;
  readonly reminders: Reminders;
}

/**
 * Does all that follows from an append: hints for the index, a wake-up, a reminder, and erasing what it replaced.
 * Every connection helps. An append is acknowledged only once all that is done, and each part may be done twice, so a
 * worker can die between any two of them.
 */
export class Indexer {
  readonly #link: Link;
  readonly #parts: IndexerParts;
  readonly #appends: SharedConsumer;
  /** Up to which append all are known to have been followed up. */
  #doneUpTo: Head = 0;
  /** The batches of appends that are being followed up. */
  readonly #rounds = new Set<Promise<void>>();
  #following: Poller | undefined;
  #asking: Poller | undefined;

  constructor(link: Link, parts: IndexerParts) {
    this.#link = link;
    this.#parts = parts;
    const { prefix, journals } = link.layout;
    this.#appends = new SharedConsumer(link, journals, APPENDS, {
      filter_subject: `${prefix}.journal.*`,
      headers_only: true,
    });
  }

  async start(): Promise<void> {
    const link = this.#link;
    this.#doneUpTo = (await this.#appends.ensure()).ack_floor.stream_seq;
    // For when the consumer falls silent, and can no longer say.
    this.#asking = new Poller(link.checkMs, link.logFailure, async () => void (await this.#askConsumer(0)));
    this.#following = new Poller(GATHER_MS, link.logFailure, async () => {
      const appends = await this.#appends.pull(BATCH);
      if (this.#appends.isSilent) return this.#catchUp((await link.stateOf(link.layout.journals)).last_seq);
      const round: Promise<void> = this.#see(appends).finally(() => this.#rounds.delete(round));
      this.#rounds.add(round);
      if (appends.length < BUSY || this.#rounds.size >= MAX_ROUNDS) await round;
      return appends.length === BATCH;
    });
  }

  /** Resolves once every append made so far has been followed up. */
  async upToDate(maxWaitMs = MAX_INDEX_WAIT_MS): Promise<void> {
    const link = this.#link;
    const deadline = performance.now() + maxWaitMs;
    const { last_seq: last } = await link.stateOf(link.layout.journals);
    for (void this.#following?.now(); this.#doneUpTo < last; await sleep(2)) {
      const keepsUp = !this.#appends.isSilent && (await this.#askConsumer(last).catch(link.logFailure));
      if (!keepsUp || this.#doneUpTo >= last || performance.now() > deadline) return this.#catchUp(last);
    }
  }

  /** Wakes the runs of a worker that is missing, without waiting for their reminders. */
  async wakeRunsOf(owner: string): Promise<void> {
    const { index, queue } = this.#parts;
    const wakeAll = async (): Promise<void> => {
      for (const status of ["RUNNING", "READY", "PENDING"])
        await Promise.all((await index.ownedBy(owner, status)).map((label) => queue.wake(label, "missing")));
    };
    await wakeAll();
    // It may have left with appends that it was following up.
    this.upToDate(0).then(wakeAll).catch(this.#link.logFailure);
  }

  async stop(): Promise<void> {
    void this.#asking?.stop();
    await this.#following?.stop();
    await Promise.all(this.#rounds);
  }

  /** Notes how far the consumer has come, and says whether that is as far as was known. `last` is an append from before. */
  async #askConsumer(last: Head): Promise<boolean> {
    const { manager, layout } = this.#link;
    const { num_pending, num_ack_pending, ack_floor } = await manager.consumers.info(layout.journals, APPENDS);
    const reached = Math.max(ack_floor.stream_seq, num_pending + num_ack_pending === 0 ? last : 0);
    this.#doneUpTo = Math.max(this.#doneUpTo, reached);
    return reached === this.#doneUpTo;
  }

  /** Follows up appends that the shared consumer is behind with, or has handed to a worker that then froze or died. */
  async #catchUp(last: Head): Promise<void> {
    const link = this.#link;
    const { journals: stream, prefix } = link.layout;
    for (let start = this.#doneUpTo + 1; start <= last; start += CATCH_UP_WINDOW) {
      const end = Math.min(start + CATCH_UP_WINDOW, last + 1);
      const range = { stream, filter: `${prefix}.journal.*`, start, end, headersOnly: true };
      const appends = await readRange(link, range);
      await this.#follow(appends);
      for (const { header, seq } of appends) if (header.has(REPLACES)) await this.#parts.eraser.eraseBefore(seq);
      this.#doneUpTo = Math.max(this.#doneUpTo, end - 1);
    }
  }

  /** Never rejects: what is not acknowledged comes again. */
  async #see(appends: readonly Delivered[]): Promise<void> {
    const { checkMs, logFailure } = this.#link;
    try {
      await this.#follow(
        appends.map(({ message }) => message),
        appends.length < BUSY ? 0 : Math.min(SETTLE_MS, checkMs / 4),
      );
      for (const { message, ack } of appends) {
        if (!message.header.has(REPLACES)) ack();
        // A long journal takes a while to erase, and must not hold up other runs' wake-ups.
        else this.#parts.eraser.eraseBefore(message.seq).then(ack, logFailure);
      }
    } catch (error) {
      logFailure(error);
    }
  }

  async #follow(appends: readonly StoredMessage[], settleMs = 0): Promise<void> {
    const began: Label[] = [];
    const latest = new Map<string, StoredMessage>();
    for (const append of appends) {
      const change = changeOf(append);
      if (change === "began") began.push(labelOf(append));
      if (change && append.seq > (latest.get(append.subject)?.seq ?? 0)) latest.set(append.subject, append);
    }
    const settled = settleMs > 0 ? sleep(settleMs) : undefined;
    await Promise.all([
      ...began.map((label) => this.#parts.index.addNew(label)),
      ...Array.from(latest.values(), (append) => this.#followUp(labelOf(append), settled)),
    ]);
  }

  async #followUp(label: Label, settled: Promise<void> | undefined): Promise<void> {
    const { summary } = label;
    if (summary.status === undefined) return;
    if (settled && !summary.ended) {
      await settled;
      // A later summary is followed up in its own turn.
      if (await this.#parts.journals.hasMovedOn(label)) return;
    }
    const hint = await this.#parts.index.addStatus(label, summary.status);
    if (summary.ended) return;
    if (needsWorker(label)) await this.#parts.queue.wake(label);
    await this.#parts.reminders.add(label, hint);
  }
}
