import { setTimeout as sleep } from "node:timers/promises";
import {
  type ConnectionOptions,
  createInbox,
  ErrorCode,
  Events,
  type JetStreamClient,
  type JetStreamManager,
  type JetStreamPublishOptions,
  type MsgRequest,
  type NatsConnection,
  NatsError,
  type StoredMsg,
} from "nats";
import { type Log, type StoreOptions, yieldIfOverdue } from "../../../actors/index.ts";
import { isTroupeError, messageOf } from "../../../machines/error.ts";
import { Delivery } from "./delivery.ts";
import type { Layout } from "./layout.ts";
import { SendWindow } from "./send-window.ts";

/** How long one request may go unanswered before it is made again. */
export const REQUEST_TIMEOUT_MS = 2000;
/** The longest that one is waited for while the connection is still carrying it. */
const MAX_PATIENCE_MS = 60_000;
const RETRY_DELAY_MS = 100;
/** With so many requests under way, more are sent only as the event loop has time. */
const FLOOD = 256;
const NO_MESSAGE = 10037;
/** How a pull ends when the consumer has no messages, or none that others have not asked for. */
const NOTHING_MORE: ReadonlySet<unknown> = new Set([404, 408]);
/**
 * JetStream is between leaders or has not come up yet. Or it has yet to settle a message with the same id (10158) or
 * another append to the journal (10164), or its queue is full (10167).
 */
const UNAVAILABLE: ReadonlySet<unknown> = new Set([10004, 10005, 10008, 10009, 10118, 10158, 10164, 10167]);
const UNANSWERED: ReadonlySet<unknown> = new Set(["TIMEOUT", "503", "DISCONNECT", "408"]);

export function apiCode(error: unknown): number | undefined {
  return (error as NatsError)?.api_error?.err_code;
}

/** For an answer that cannot be the latest, as from a server that has just gained or lost the lead. It is asked for again. */
export function staleAnswer(): Error {
  return new NatsError("JetStream's answer is out of date", ErrorCode.Timeout);
}

function isPassing(error: unknown): boolean {
  if (isTroupeError(error)) return false;
  return apiCode(error) === undefined ? UNANSWERED.has((error as NatsError)?.code) : UNAVAILABLE.has(apiCode(error));
}

interface Managers {
  readonly quick: JetStreamManager;
  /** For answers that may be large, which `Link` times by itself. */
  readonly patient: JetStreamManager;
}

type MessageQuery = MsgRequest | { readonly seq: number; readonly next_by_subj: string };

/** One runtime's connection to JetStream, which rides out elections and restarts. */
export class Link {
  readonly nats: NatsConnection;
  readonly manager: JetStreamManager;
  readonly layout: Layout;
  readonly owner: string;
  readonly log: Log;
  /** How often a run's owner is checked on: a third of `leaseMs`. */
  readonly checkMs: number;
  /** No more work is taken, and nothing is tried twice. */
  closing = false;
  /** How long a request is made again for. */
  outageMs: number;
  /** Called when the connection is back. What was published meanwhile has been missed. */
  onReconnect: (() => void) | undefined;
  readonly #client: JetStreamClient;
  readonly #patient: JetStreamManager;
  readonly #window = new SendWindow();
  #isDown = false;
  #underWay = 0;

  static async over(nats: NatsConnection, layout: Layout, outageMs: number, options: StoreOptions): Promise<Link> {
    const quick = await nats.jetstreamManager({ timeout: REQUEST_TIMEOUT_MS, checkAPI: false });
    const patient = await nats.jetstreamManager({ timeout: MAX_PATIENCE_MS, checkAPI: false });
    return new Link(nats, { quick, patient }, layout, outageMs, options);
  }

  private constructor(
    nats: NatsConnection,
    { quick, patient }: Managers,
    layout: Layout,
    outageMs: number,
    { owner, log, leaseMs }: StoreOptions,
  ) {
    this.nats = nats;
    this.#client = nats.jetstream({ timeout: MAX_PATIENCE_MS });
    this.manager = quick;
    this.#patient = patient;
    this.layout = layout;
    this.owner = owner;
    this.log = log;
    this.checkMs = Math.ceil(leaseMs / 3);
    this.outageMs = outageMs;
    void this.#followStatus();
  }

  /** Makes a request again until it is answered, or the outage has gone on too long. */
  async persist<Result>(request: (isRepeat: boolean) => Promise<Result>): Promise<Result> {
    for (let since: number | undefined; ; await sleep(RETRY_DELAY_MS * (1 + Math.random()))) {
      const pause = this.#underWay >= FLOOD && yieldIfOverdue();
      if (pause) await pause;
      this.#underWay++;
      try {
        this.#checkUp();
        return await request(since !== undefined);
      } catch (error) {
        since ??= Date.now();
        if (!isPassing(error) || this.closing || Date.now() - since >= this.outageMs) throw error;
      } finally {
        this.#underWay--;
      }
    }
  }

  /** A message as the stream's leader has it. */
  get(stream: string, query: MessageQuery): Promise<StoredMsg | undefined> {
    return this.persist(() =>
      this.#patiently(this.#patient.streams.getMessage(stream, query)).catch((error) => {
        if (apiCode(error) !== NO_MESSAGE) throw error;
        return undefined;
      }),
    );
  }

  /** With `id`, a repeat within the stream's duplicate window adds nothing. Gives the message's sequence number. */
  publish(subject: string, body: unknown, id?: string): Promise<number> {
    return this.persist(() => this.send(subject, JSON.stringify(body), { msgID: id }));
  }

  /** One try at storing a message. Gives its sequence number. */
  send(subject: string, body: string | Uint8Array, options?: Partial<JetStreamPublishOptions>): Promise<number> {
    const publish = async (): Promise<number> => {
      this.#checkUp();
      return (await this.#patiently(this.#client.publish(subject, body, options))).seq;
    };
    // Texts are leases, hints and wake-ups, which are small and must not wait their turn.
    return typeof body === "string" ? publish() : this.#window.send(body.length, publish);
  }

  /**
   * Up to `most` of the messages that a consumer has right now. This reads on until the server says that it is done.
   * The client's `fetch` stops at the first message with none behind it, and drops any that the server then adds:
   * nobody would see those until their acknowledgement was overdue.
   */
  async pull(stream: string, consumer: string, most: number, maxBytes?: number): Promise<Delivery[]> {
    this.#checkUp();
    const messages: Delivery[] = [];
    const reply = createInbox((this.nats as { options?: ConnectionOptions }).options?.inboxPrefix);
    const inbox = this.nats.subscribe(reply, { max: most });
    let status: number | undefined;
    const read = async (): Promise<void> => {
      for await (const message of inbox) {
        status = message.headers?.code;
        if (status) break;
        messages.push(new Delivery(message));
      }
    };
    try {
      const request = JSON.stringify({ batch: most, max_bytes: maxBytes, no_wait: true });
      this.nats.publish(`$JS.API.CONSUMER.MSG.NEXT.${stream}.${consumer}`, request, { reply });
      await this.#patiently(read());
    } catch (error) {
      if (!isPassing(error)) throw error;
    } finally {
      inbox.unsubscribe();
    }
    if (messages.length > 0 || NOTHING_MORE.has(status)) return messages;
    throw new NatsError(`Consumer ${consumer} did not answer (${status ?? "no status"})`, ErrorCode.Timeout);
  }

  /** For work in the background, which is tried again anyway. */
  readonly logFailure = (error: unknown): void => {
    if (this.closing) return;
    this.log[isPassing(error) ? "debug" : "warn"](
      { error: messageOf(error) },
      "background work on NATS failed, and will be tried again",
    );
  };

  /**
   * Times a request from when the connection has carried it, since on a slow link a repeat would only queue behind it.
   * A ping sent after the request shows that, and its answer comes behind whatever the server is sending.
   */
  #patiently<Result>(answer: Promise<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      const tickMs = REQUEST_TIMEOUT_MS / 2;
      let waitedMs = 0;
      let givesUpAt = Number.POSITIVE_INFINITY;
      const carried = (): void => {
        givesUpAt = performance.now() + tickMs / 2;
      };
      const timer = setInterval(() => {
        waitedMs += tickMs;
        if (waitedMs === tickMs) this.nats.flush().then(carried, carried);
        else if (performance.now() >= givesUpAt || waitedMs >= this.outageMs || this.closing || this.#isDown) {
          clearInterval(timer);
          reject(NatsError.errorForCode(ErrorCode.Timeout));
        }
      }, tickMs);
      answer.then(resolve, reject).finally(() => clearInterval(timer));
    });
  }

  /** The client drops what is sent while it reconnects, so such a request could only time out. */
  #checkUp(): void {
    if (this.#isDown) throw new NatsError("no connection to NATS", ErrorCode.Disconnect);
  }

  async #followStatus(): Promise<void> {
    for await (const { type } of this.nats.status()) {
      if (type === Events.Disconnect) this.#isDown = true;
      if (type !== Events.Reconnect) continue;
      this.#isDown = false;
      this.onReconnect?.();
    }
  }
}
