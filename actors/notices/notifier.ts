import { randomUUID } from "node:crypto";
import { backoffMs } from "../../machines/backoff.ts";
import { messageOf } from "../../machines/error.ts";
import type { Lease } from "../dispatch/lease.ts";
import { Poller } from "../dispatch/poller.ts";
import { PRUNED, type SettlingAppend } from "../journal/journal.ts";
import type { Log } from "../journal/log.ts";
import type { Presenter } from "../journal/presenter.ts";
import { readJournal } from "../journal/read-run.ts";
import type { Head, StoreConnection } from "../journal/store.ts";
import { type Notify, noticeAfter, questionsForPeople } from "./notice.ts";
import { Outbox, type OwedNotice } from "./outbox.ts";

/** How often the outbox is searched for notices to send again, or to take over. */
const POLL_MS = 250;
/** How many notices one runtime sends at a time. */
const MAX_SENDING = 32;
/** A call of `notify` that takes longer counts as failed, so that calls which hang do not hold up all others. */
const TIMEOUT_MS = 60_000;
const RETRY_MS = 250;
const MAX_RETRY_MS = 60_000;
/** How long an append that has not reached its journal is waited for. Its writer may only be frozen. */
const MAX_APPEND_MS = 86_400_000;

export interface NotifierHost {
  readonly owner: string;
  readonly store: StoreConnection;
  readonly lease: Lease;
  readonly presenter: Presenter;
  readonly log: Log;
}

/**
 * Sees that each notice is sent. No append spans two journals, so a notice goes into the outbox before the pause or
 * ending that it tells of, and leaves once `notify` has returned. A runtime with no `notify` leaves it for one with.
 */
export class Notifier {
  readonly #host: NotifierHost;
  readonly #notify: Notify | undefined;
  readonly #outbox: Outbox;
  /** Notices whose appends are under way here. */
  readonly #appending = new Set<string>();
  readonly #sending = new Set<string>();
  readonly #retries = new Map<string, { readonly failures: number; readonly at: number }>();
  readonly #work = new Set<Promise<unknown>>();
  readonly #searching: Poller | undefined;
  #isFailing = false;

  constructor(host: NotifierHost, notify: Notify | undefined) {
    this.#host = host;
    this.#notify = notify;
    this.#outbox = new Outbox(host.store);
    this.#searching = notify && new Poller(POLL_MS, this.#report, () => this.#search());
  }

  /** What is under way now. More may follow from it. */
  get work(): Promise<unknown>[] {
    return [...this.#work];
  }

  wake(): void {
    if (this.#searching) this.#track(this.#searching.now());
  }

  async stop(): Promise<void> {
    await this.#searching?.stop();
  }

  /** Makes an append that pauses or ends a run whose notices are owed. */
  async around({ state, isEnding, before, after, append }: SettlingAppend): Promise<Head | undefined> {
    if (!isEnding && questionsForPeople(state).length === 0) return append();
    const { owner } = this.#host;
    const id = randomUUID();
    let isRefused = false;
    this.#appending.add(id);
    try {
      await this.#outbox.add({ type: "notice.owed", id, run: state.id, before, after, at: Date.now(), owner });
      const head = await append();
      isRefused = head === undefined;
      return head;
    } finally {
      this.#track(this.#afterAppend(id, isRefused));
    }
  }

  async #afterAppend(id: string, isRefused: boolean): Promise<void> {
    try {
      if (isRefused) await this.#outbox.add({ type: "notice.cleared", id });
      else if (!this.#notify) await this.#outbox.add({ type: "notice.passed", id, from: this.#host.owner });
    } finally {
      this.#appending.delete(id);
      this.wake();
    }
  }

  /** Looks only at each run's oldest notice, which keeps them in order. */
  async #search(): Promise<void> {
    const { owner, lease } = this.#host;
    const { all } = await this.#outbox.log.refresh();
    this.#isFailing = false;
    for (const id of this.#retries.keys()) if (!all.has(id)) this.#retries.delete(id);
    const runs = new Set<string>();
    const isLive = new Map<string, boolean>();
    for (const owed of all.values()) {
      if (this.#sending.size >= MAX_SENDING) return;
      if (runs.has(owed.run)) continue;
      runs.add(owed.run);
      const { id, owner: holder } = owed;
      if (this.#appending.has(id) || this.#sending.has(id) || (this.#retries.get(id)?.at ?? 0) > Date.now()) continue;
      if (holder !== undefined && holder !== owner) {
        if (!isLive.has(holder)) isLive.set(holder, (await lease.presenceOf(holder)) === "live");
        if (isLive.get(holder)) continue;
      }
      this.#track(this.#try(owed));
    }
  }

  async #try(owed: OwedNotice): Promise<void> {
    const { id, run } = owed;
    const failures = this.#retries.get(id)?.failures ?? 0;
    this.#sending.add(id);
    const isOver = await this.#send(owed).catch((error) => {
      this.#host.log.warn({ runId: run, error: messageOf(error) }, "a notice was not sent, and will be tried again");
    });
    const at = Date.now() + backoffMs(failures, RETRY_MS, MAX_RETRY_MS);
    if (!isOver) this.#retries.set(id, { failures: failures + 1, at });
    this.#sending.delete(id);
    this.wake();
  }

  /** Says whether this runtime is done with it. */
  async #send({ id, run, before, after, at, owner: from }: OwedNotice): Promise<boolean> {
    const { owner, store, presenter } = this.#host;
    if (from !== owner) await this.#outbox.add({ type: "notice.passed", id, from, to: owner });
    if (this.#outbox.log.state.all.get(id)?.owner !== owner) return true;
    const { entries } = await readJournal(store, run);
    const isForgotten = entries[0]?.type === PRUNED.type || entries.length < before;
    if (!isForgotten && entries.length === before && Date.now() - at < MAX_APPEND_MS) return false;
    const notice = !isForgotten && entries.length >= after && noticeAfter(run, entries.slice(0, after), presenter);
    if (notice) await inTime(this.#notify?.(notice));
    await this.#outbox.add({ type: "notice.cleared", id });
    return true;
  }

  #track(work: Promise<unknown>): void {
    const tracked: Promise<unknown> = work.catch(this.#report).then(() => this.#work.delete(tracked));
    this.#work.add(tracked);
  }

  readonly #report = (error: unknown): void => {
    if (!this.#isFailing) this.#host.log.error({ error: messageOf(error) }, "cannot reach the notices that are owed");
    this.#isFailing = true;
  };
}

function inTime(call: unknown): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`notify took more than ${TIMEOUT_MS} ms`)), TIMEOUT_MS).unref();
    Promise.resolve(call)
      .then(resolve, reject)
      .finally(() => clearTimeout(timer));
  });
}
