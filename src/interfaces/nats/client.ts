import { setTimeout as sleep } from "node:timers/promises";
import { Empty, type Msg, type MsgHdrs, ErrorCode as NatsCode, type NatsConnection } from "nats";
import type { Log } from "../../../actors/index.ts";
import { backoffMs } from "../../../machines/backoff.ts";
import { type ErrorCode, messageOf, TroupeError } from "../../../machines/error.ts";
import { checkBodyBytes, decodeBody, encodeLossless } from "../protocol/bodies.ts";
import { isErrorReply } from "../protocol/replies.ts";
import type { Operation } from "../protocol/requests.ts";
import type { TransportSettings } from "./options.ts";
import { formatOf, headersFor, MORE, partBytesOf, SIZE, subjectOf } from "./wire.ts";

/** One call, which may take many requests. */
export interface RemoteCall {
  /** The other side may have heard of it, so silence no longer means that nothing has happened. */
  isUnderWay: boolean;
  /** It never gives up. */
  readonly isPatient?: boolean;
}

/** A request had no answer, or none that is the last word. */
export class NoReply extends Error {
  /** Nobody was listening, so the request certainly went unheard. */
  readonly isUnheard: boolean;

  constructor(reason: string, isUnheard = false) {
    super(reason);
    this.isUnheard = isUnheard;
  }
}

/** Another replica, or the same one at another try, will do better. */
const TRANSIENT: ReadonlySet<string> = new Set(["RUNTIME_CLOSED", "EXCHANGE_EXPIRED", "UNKNOWN_VERSION"]);
/** The wait before the first retry. It doubles, up to `retryDelayMs`. */
const FIRST_RETRY_MS = 25;

/** Carries requests to one remote agent, and sends them again until they are answered. */
export class AgentClient {
  readonly agent: string;
  readonly settings: TransportSettings;
  readonly log: Log;
  readonly #connection: NatsConnection;
  readonly #subject: string;
  readonly #closed: AbortSignal;

  constructor(agent: string, connection: NatsConnection, settings: TransportSettings, log: Log, closed: AbortSignal) {
    this.agent = agent;
    this.settings = settings;
    this.log = log;
    this.#connection = connection;
    this.#subject = subjectOf(settings.namespace, agent);
    this.#closed = closed;
  }

  ask<Reply>(operation: Operation, request: object, call: RemoteCall = { isUnderWay: false }): Promise<Reply> {
    return this.retry(call, () => this.send(operation, request));
  }

  /** Tries until there is a reply. Every request can be repeated, so a lost reply does no harm. */
  async retry<Reply>(call: RemoteCall, attempt: () => Promise<Reply>): Promise<Reply> {
    const { giveUpMs, retryDelayMs } = this.settings;
    const began = Date.now();
    for (let tries = 0; ; tries++) {
      try {
        const reply = await attempt();
        call.isUnderWay = true;
        return reply;
      } catch (error) {
        if (!(error instanceof NoReply)) throw error;
        if (error.isUnheard && !call.isUnderWay)
          throw this.#unreachable("Nothing was sent. Start a runtime that serves it, or check the namespace.", error);
        call.isUnderWay = true;
        if (!call.isPatient && Date.now() - began >= giveUpMs)
          throw this.#unreachable(
            "The request may have been carried out. Repeat it with the same id to join it.",
            error,
          );
        if (tries === 0) this.log.warn({ agent: this.agent, error: error.message }, "waiting for a remote agent");
      }
      const delayMs = backoffMs(tries, Math.min(FIRST_RETRY_MS, retryDelayMs), retryDelayMs);
      await sleep(delayMs, undefined, { signal: this.#closed }).catch(() => this.#checkOpen());
    }
  }

  /** One try. */
  send<Reply>(operation: Operation, request: object): Promise<Reply> {
    return this.#exchange(`${this.#subject}.${operation}`, request);
  }

  /** One try, at a subject that an earlier reply has named. */
  async sendMore<Reply>(subject: string, request: object): Promise<Reply> {
    return this.#exchange(this.#checkMore(subject), request);
  }

  async #exchange<Reply>(subject: string, request: object): Promise<Reply> {
    const [body, format] = encodeLossless(request);
    checkBodyBytes(body.length, this.settings);
    const partBytes = partBytesOf(this.#connection);
    const headers = headersFor(format);
    const opening = body.length > partBytes ? headersFor(format, { [SIZE]: String(body.length) }) : headers;
    let message = await this.#request(subject, body.subarray(0, partBytes), opening, true);
    for (let sent = partBytes; sent < body.length && message.data.length === 0; sent += partBytes)
      message = await this.#request(this.#moreOf(message), body.subarray(sent, sent + partBytes), headers);

    const parts = [message.data];
    for (let missing = Number(message.headers?.get(SIZE)) - message.data.length; missing > 0; ) {
      message = await this.#request(this.#moreOf(message), Empty, headers);
      // In place of a part, that is an error.
      if (!message.headers?.has(SIZE)) return this.#read(message.data, message);
      parts.push(message.data);
      missing -= message.data.length;
    }
    return this.#read(parts.length > 1 ? Buffer.concat(parts) : message.data, message);
  }

  #read<Reply>(body: Uint8Array, message: Msg): Reply {
    let reply: object;
    try {
      reply = decodeBody(body, formatOf(message)) as object;
      if (!isErrorReply(reply) && !("id" in reply)) throw new Error("it has neither an id nor an error");
    } catch (cause) {
      const text = `A reply for the agent "${this.agent}" is not Troupe's (${messageOf(cause)}). See that no stream or other service listens on ${this.#subject}.>`;
      throw new TroupeError("TRANSPORT_FAILED", text, { cause });
    }
    if (!isErrorReply(reply)) return reply as Reply;
    const { code, message: text } = reply.error;
    throw TRANSIENT.has(code) ? new NoReply(text) : new TroupeError(code as ErrorCode, text);
  }

  async #request(subject: string, data: Uint8Array, headers: MsgHdrs, isFirstPart = false): Promise<Msg> {
    this.#checkOpen();
    const timeout = this.settings.pollMs + this.settings.requestTimeoutMs;
    try {
      return await this.#connection.request(subject, data, { timeout, headers });
    } catch (cause) {
      this.#checkOpen();
      const { code } = cause as { code?: string };
      if (code === NatsCode.NoResponders) throw new NoReply("no responder", isFirstPart);
      if (code !== NatsCode.PermissionsViolation) throw new NoReply(messageOf(cause));
      const text = `The NATS server does not let this user publish to ${subject}. Grant that to reach the agent "${this.agent}".`;
      throw new TroupeError("FORBIDDEN", text, { cause });
    }
  }

  #moreOf(message: Msg): string {
    return this.#checkMore(message.headers?.get(MORE) ?? "");
  }

  /** A reply must not be able to send us, with our permissions, to any other subject. */
  #checkMore(subject: string): string {
    const prefix = `${this.#subject}.more.`;
    if (subject.startsWith(prefix) && /^[\w-]+\.[\w-]+$/.test(subject.slice(prefix.length))) return subject;
    throw new TroupeError("TRANSPORT_FAILED", `A reply for the agent "${this.agent}" points outside ${prefix}>`);
  }

  #unreachable(advice: string, cause: NoReply): TroupeError {
    const text = `The agent "${this.agent}" does not answer on ${this.#subject} (${cause.message}). ${advice}`;
    return new TroupeError("AGENT_UNREACHABLE", text, { cause });
  }

  #checkOpen(): void {
    if (!this.#closed.aborted) return;
    const text = `This runtime closed during a call to the agent "${this.agent}". A run that it has started goes on there.`;
    throw new TroupeError("RUNTIME_CLOSED", text);
  }
}
