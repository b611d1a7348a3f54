import {
  type ApiError,
  type ConnectionOptions,
  createInbox,
  ErrorCode,
  type Msg,
  type MsgHdrs,
  type NatsConnection,
  NatsError,
} from "nats";
import type { Header } from "./messages.ts";

/** How long one request may go unanswered before it is made again. */
export const REQUEST_TIMEOUT_MS = 2000;
const TICK_MS = REQUEST_TIMEOUT_MS / 4;
const NO_RESPONDERS = 503;

interface Unsent {
  readonly subject: string;
  readonly body?: string | Uint8Array | undefined;
  readonly reply?: string;
  readonly header?: Header | undefined;
}

interface Waiting {
  /** Says whether that was the last reply. */
  readonly onReply: (reply: Msg) => boolean;
  readonly onEnd: (error?: Error) => void;
  waitedMs: number;
  givesUpAt: number;
}

/** Requests that share one subscription and one timer. The client's own make a timer and a stack trace for each. */
export class Requests {
  readonly #nats: NatsConnection;
  readonly #inbox: string;
  readonly #isHopeless: (waitedMs: number) => boolean;
  readonly #waiting = new Map<string, Waiting>();
  readonly #unsent: Unsent[] = [];
  #count = 0;

  constructor(nats: NatsConnection, isHopeless: (waitedMs: number) => boolean) {
    this.#nats = nats;
    this.#isHopeless = isHopeless;
    this.#inbox = newInbox(nats);
    nats.subscribe(`${this.#inbox}.*`, { callback: (error, reply) => error || this.#hear(reply.subject, reply) });
    const timer = setInterval(() => this.#tick(), TICK_MS).unref();
    void nats.closed().then(() => {
      clearInterval(timer);
      this.failAll(ErrorCode.ConnectionClosed);
    });
  }

  /** JetStream's answer to a request or to a message that it is to store. */
  ask<Answer>(subject: string, body: string | Uint8Array, header?: Header): Promise<Answer> {
    return new Promise((resolve, reject) => {
      const reply = `${this.#inbox}.${++this.#count}`;
      this.#send({ subject, body, reply, header });
      const onReply = (message: Msg): boolean => {
        if (message.headers?.code === NO_RESPONDERS) throw NatsError.errorForCode(ErrorCode.NoResponders);
        const answer = message.json<Answer & { error?: ApiError }>();
        if (answer.error) throw refusal(answer.error);
        resolve(answer);
        return true;
      };
      this.#wait(reply, onReply, (error) => error && reject(error));
    });
  }

  /** A message that has no answer. If it cannot be sent, it is dropped. */
  readonly post = (subject: string, body?: string): void => this.#send({ subject, body });

  /** A request with many replies, until `onReply` says that it has had the last. They keep their own subjects. */
  askMany(subject: string, body: string, onReply: (reply: Msg) => boolean): Promise<void> {
    return new Promise((resolve, reject) => {
      const reply = newInbox(this.#nats);
      const inbox = this.#nats.subscribe(reply, { callback: (error, message) => error || this.#hear(reply, message) });
      this.#nats.publish(subject, body, { reply });
      this.#wait(reply, onReply, (error) => {
        inbox.unsubscribe();
        if (error) reject(error);
        else resolve();
      });
    });
  }

  failAll(code: ErrorCode): void {
    for (const reply of this.#waiting.keys()) this.#end(reply, NatsError.errorForCode(code));
  }

  /** After the microtasks that one read has set off, so that all of their messages share one write to the socket. */
  #send(message: Unsent): void {
    if (this.#unsent.push(message) === 1) process.nextTick(this.#sendAll);
  }

  readonly #sendAll = (): void => {
    for (const { subject, body, reply, header } of this.#unsent.splice(0)) {
      if (reply !== undefined && !this.#waiting.has(reply)) continue;
      try {
        const bytes = typeof body === "string" ? Buffer.from(body) : body;
        this.#nats.publish(subject, bytes, { reply, headers: header as unknown as MsgHdrs | undefined });
      } catch (error) {
        if (reply !== undefined) this.#end(reply, error as Error);
      }
    }
  };

  #wait(reply: string, onReply: Waiting["onReply"], onEnd: Waiting["onEnd"]): void {
    this.#waiting.set(reply, { onReply, onEnd, waitedMs: 0, givesUpAt: Number.POSITIVE_INFINITY });
  }

  #hear(reply: string, message: Msg): void {
    try {
      if (this.#waiting.get(reply)?.onReply(message)) this.#end(reply);
    } catch (error) {
      this.#end(reply, error as Error);
    }
  }

  #end(reply: string, error?: Error): void {
    this.#waiting.get(reply)?.onEnd(error);
    this.#waiting.delete(reply);
  }

  /**
   * Times a request from when the connection has carried it, since on a slow link a repeat would only queue behind it.
   * A ping sent after the request shows that, and its answer comes behind whatever the server is sending.
   */
  #tick(): void {
    const slow: Waiting[] = [];
    for (const [reply, waiting] of this.#waiting) {
      waiting.waitedMs += TICK_MS;
      if (waiting.waitedMs === REQUEST_TIMEOUT_MS - TICK_MS) slow.push(waiting);
      if (waiting.waitedMs < REQUEST_TIMEOUT_MS) continue;
      if (performance.now() >= waiting.givesUpAt || this.#isHopeless(waiting.waitedMs))
        this.#end(reply, NatsError.errorForCode(ErrorCode.Timeout));
    }
    const carried = (): void => {
      for (const waiting of slow) waiting.givesUpAt = performance.now() + TICK_MS;
    };
    if (slow.length > 0) this.#nats.flush().then(carried, carried);
  }
}

function newInbox(nats: NatsConnection): string {
  return createInbox((nats as { options?: ConnectionOptions }).options?.inboxPrefix);
}

function refusal(error: ApiError): NatsError {
  return Object.assign(new NatsError(error.description, String(error.code)), { api_error: error });
}
