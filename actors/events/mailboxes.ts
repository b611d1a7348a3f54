import { messageOf } from "../../machines/error.ts";
import type { Lease } from "../dispatch/lease.ts";
import type { Log } from "../journal/log.ts";
import { addressOf, SharedLog } from "../journal/shared-log.ts";
import type { Messenger, StoreConnection, Written } from "../journal/store.ts";

/** How long after it was read a message is erased. */
const KEPT_MS = 1000;
const PAGE_SIZE = 100;

type Inbox = SharedLog<Written, { count: number; apply(message: Written): void }>;

/** The messages that will be appended together, once the batch before them is stored. */
interface Batch {
  readonly messages: Written[];
  readonly sent: Promise<void>;
}

export interface MailboxesHost {
  readonly owner: string;
  readonly store: StoreConnection;
  readonly lease: Lease;
  readonly log: Log;
}

/** Messages between runtimes on a store that has only journals: each has one as its inbox, made when it is first written to. */
export class Mailboxes implements Messenger {
  readonly #host: MailboxesHost;
  readonly #own: Inbox;
  /** By recipient, for as long as something is on its way there. */
  readonly #outboxes = new Map<string, { readonly inbox: Inbox; next?: Batch; last?: Promise<void> }>();
  #listener: ((message: Written) => void) | undefined;
  #unwatch: (() => void) | undefined;
  #erasing: NodeJS.Timeout | undefined;

  constructor(host: MailboxesHost) {
    this.#host = host;
    this.#own = this.#inboxOf(host.owner, (message) => {
      this.#erasing ??= setTimeout(() => this.#eraseOwn(), KEPT_MS).unref();
      this.#listener?.(message);
    });
  }

  listen(listener: (message: Written) => void): void {
    this.#listener = listener;
    this.#unwatch = this.#host.store.watch(this.#own.id, () => this.collect());
  }

  send(to: string, message: Written): Promise<void> {
    const outbox = this.#outboxes.get(to) ?? { inbox: this.#inboxOf(to) };
    this.#outboxes.set(to, outbox);
    if (!outbox.next) {
      const messages: Written[] = [];
      const sent: Promise<void> = Promise.resolve(outbox.last)
        .then(async () => {
          const isThere = await this.#isThere(to).finally(() => (outbox.next = undefined));
          if (isThere) await outbox.inbox.decide(() => messages);
        })
        .catch(this.#logFailure)
        .then(() => void (outbox.last === sent && this.#outboxes.delete(to)));
      outbox.next = { messages, sent };
      outbox.last = sent;
    }
    outbox.next.messages.push(message);
    return outbox.next.sent;
  }

  /** Resolves once every message that has been sent here has been heard. Never rejects. */
  async collect(): Promise<void> {
    await this.#own.refresh().catch(this.#logFailure);
  }

  /** Erases what has been read here, and what runtimes that died have left unread. */
  async sweep(): Promise<void> {
    await this.#eraseOwn();
    let cursor: string | undefined;
    do {
      const page = await this.#host.store.list({ kind: "inbox", limit: PAGE_SIZE, cursor });
      for (const id of page.ids) {
        const [owner = ""] = addressOf(id).key;
        const inbox = this.#inboxOf(owner);
        if ((await inbox.refresh()).count > 0 && !(await this.#isThere(owner))) await inbox.replace(() => []);
      }
      cursor = page.cursor;
    } while (cursor !== undefined);
  }

  async close(): Promise<void> {
    this.#unwatch?.();
    await this.#eraseOwn();
  }

  async #eraseOwn(): Promise<void> {
    if (this.#own.state.count > 0) await this.#own.replace(() => []).catch(this.#logFailure);
    clearTimeout(this.#erasing);
    this.#erasing = undefined;
  }

  async #isThere(owner: string): Promise<boolean> {
    const presence = await this.#host.lease.presenceOf(owner);
    return presence === "live" || presence === "disconnected";
  }

  #inboxOf(owner: string, onMessage?: (message: Written) => void): Inbox {
    return new SharedLog(this.#host.store, { kind: "inbox", userId: undefined, key: [owner] }, () => ({
      count: 0,
      apply(message: Written): void {
        this.count++;
        onMessage?.(message);
      },
    }));
  }

  readonly #logFailure = (error: unknown): void =>
    this.#host.log.debug({ error: messageOf(error) }, "cannot pass live events through the store");
}
