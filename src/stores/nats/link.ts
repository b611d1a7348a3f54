import { setTimeout as sleep } from "node:timers/promises";
import {
  ErrorCode,
  Events,
  type JetStreamManager,
  type MsgRequest,
  type NatsConnection,
  NatsError,
  type PubAck,
  type StreamState,
} from "nats";
import { type Log, type StoreOptions, yieldIfOverdue } from "../../../actors/index.ts";
import { isTroupeError, messageOf } from "../../../machines/error.ts";
import type { Layout } from "./layout.ts";
import { type Delivery, Header, StoredMessage, type StreamMsgResponse, toDelivery } from "./messages.ts";
import { REQUEST_TIMEOUT_MS, Requests } from "./requests.ts";
import { SendWindow } from "./send-window.ts";

/** The longest that a request is waited for while the connection is still carrying it. */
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

/** The headers of a message that is stored once, however often it is sent. */
export function identified(id: string): Header {
  return Header.of({ "Nats-Msg-Id": id });
}

function isPassing(error: unknown): boolean {
  if (isTroupeError(error)) return false;
  return apiCode(error) === undefined ? UNANSWERED.has((error as NatsError)?.code) : UNAVAILABLE.has(apiCode(error));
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
  /** When it last came back. */
  reconnectedAt: number | undefined;
  readonly #requests: Requests;
  readonly #window = new SendWindow();
  #isDown = false;
  #underWay = 0;
  /** Requests that wait for the event loop. No later one may pass them, since lists are in the order of sending. */
  #paused = 0;

  static async over(nats: NatsConnection, layout: Layout, outageMs: number, options: StoreOptions): Promise<Link> {
    const manager = await nats.jetstreamManager({ timeout: REQUEST_TIMEOUT_MS, checkAPI: false });
    return new Link(nats, manager, layout, outageMs, options);
  }

  private constructor(
    nats: NatsConnection,
    manager: JetStreamManager,
    layout: Layout,
    outageMs: number,
    { owner, log, leaseMs }: StoreOptions,
  ) {
    this.nats = nats;
    this.manager = manager;
    this.layout = layout;
    this.owner = owner;
    this.log = log;
    this.checkMs = Math.ceil(leaseMs / 3);
    this.outageMs = outageMs;
    this.#requests = new Requests(
      nats,
      (waitedMs) => waitedMs >= Math.min(this.outageMs, MAX_PATIENCE_MS) || this.closing,
    );
    void this.#followStatus();
  }

  /** Makes a request again until it is answered, or the outage has gone on too long. */
  async persist<Result>(request: (isRepeat: boolean) => Promise<Result>): Promise<Result> {
    for (let since: number | undefined; ; await sleep(RETRY_DELAY_MS * (1 + Math.random()))) {
      const pause = (this.#underWay >= FLOOD || this.#paused > 0) && yieldIfOverdue();
      if (pause) {
        this.#paused++;
        await pause;
        this.#paused--;
      }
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
  get(stream: string, query: MessageQuery): Promise<StoredMessage | undefined> {
    return this.persist(() =>
      this.#requests.ask<StreamMsgResponse>(`$JS.API.STREAM.MSG.GET.${stream}`, JSON.stringify(query)).then(
        (answer) => StoredMessage.from(answer),
        (error) => (apiCode(error) === NO_MESSAGE ? undefined : Promise.reject(error)),
      ),
    );
  }

  /** A repeat with the same `id`, within the stream's duplicate window, adds nothing. Gives the message's sequence number. */
  publish(subject: string, body: unknown, id: string): Promise<number> {
    return this.persist(() => this.send(subject, JSON.stringify(body), identified(id)));
  }

  stateOf(stream: string): Promise<StreamState> {
    return this.persist(async () => (await this.manager.streams.info(stream)).state);
  }

  /** One try. A message that is erased is overwritten in the server's files. */
  delete(stream: string, seq: number, erases: boolean): Promise<unknown> {
    return this.#requests.ask(`$JS.API.STREAM.MSG.DELETE.${stream}`, JSON.stringify({ seq, no_erase: !erases }));
  }

  /** Deletes a message that misleads nobody if it stays. */
  discard(stream: string, seq: number): void {
    this.delete(stream, seq, false).catch(() => {});
  }

  /** One try at storing a message. Gives its sequence number. */
  send(subject: string, body: string | Uint8Array, header?: Header): Promise<number> {
    const publish = async (): Promise<number> => {
      this.#checkUp();
      return (await this.#requests.ask<PubAck>(subject, body, header)).seq;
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
    let status = 0;
    const request = JSON.stringify({ batch: most, max_bytes: maxBytes, no_wait: true });
    await this.#requests
      .askMany(`$JS.API.CONSUMER.MSG.NEXT.${stream}.${consumer}`, request, (message) => {
        const header = Header.in(message);
        status = header.status;
        return status > 0 || messages.push(toDelivery(message, header, this.#requests.post)) === most;
      })
      .catch((error) => (isPassing(error) ? undefined : Promise.reject(error)));
    if (messages.length > 0 || NOTHING_MORE.has(status)) return messages;
    throw new NatsError(`Consumer ${consumer} did not answer (${status || "no status"})`, ErrorCode.Timeout);
  }

  /** For work in the background, which is tried again anyway. */
  readonly logFailure = (error: unknown): void => {
    if (this.closing) return;
    this.log[isPassing(error) ? "debug" : "warn"](
      { error: messageOf(error) },
      "background work on NATS failed, and will be tried again",
    );
  };

  /** The client drops what is sent while it reconnects, so such a request could only time out. */
  #checkUp(): void {
    if (this.#isDown) throw new NatsError("no connection to NATS", ErrorCode.Disconnect);
  }

  async #followStatus(): Promise<void> {
    for await (const { type } of this.nats.status()) {
      if (type === Events.Disconnect) {
        this.#isDown = true;
        this.#requests.failAll(ErrorCode.Disconnect);
      }
      if (type !== Events.Reconnect) continue;
      this.#isDown = false;
      this.reconnectedAt = Date.now();
      this.onReconnect?.();
    }
  }
}
