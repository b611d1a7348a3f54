import { Empty, type Msg, type NatsConnection } from "nats";
import type { Log } from "../../../actors/index.ts";
import { messageOf, TroupeError } from "../../../machines/error.ts";
import { toJson } from "../../base/json.ts";
import { validate } from "../../base/validate.ts";
import { fromHeader } from "../../runtime/telemetry/traceparent.ts";
import { checkBodyBytes, checkIntegers, encodeLossless, readRequest, type WireFormat } from "../protocol/bodies.ts";
import type { EventReading, Gateway, RemoteCaller } from "../protocol/gateway.ts";
import { toErrorReply } from "../protocol/replies.ts";
import type { Operation } from "../protocol/requests.ts";
import type { OpenExchanges } from "./exchanges.ts";
import type { TransportSettings } from "./options.ts";
import { type EventPage, moreSchema, Pager } from "./pager.ts";
import { formatOf, headersFor, isFromTroupe, MORE, maxPayloadOf, partBytesOf, SIZE, subjectOf } from "./wire.ts";

/** What the endpoints of one runtime share. */
export interface EndpointHost {
  readonly connection: NatsConnection;
  readonly settings: TransportSettings;
  readonly gateway: Gateway;
  readonly exchanges: OpenExchanges;
  readonly log: Log;
  isClosing: boolean;
}

/** What an open event stream counts for among the held bytes. */
const STREAM_BYTES = 16_384;
/** JSON may take six bytes for one character, and a page must fit in one message for clients that take no parts. */
const PAGE_SHARE = 1 / 6;

/** Turns the messages on one agent's subjects into requests, and their outcomes into replies. */
export class AgentEndpoint {
  readonly subject: string;
  readonly #host: EndpointHost;
  readonly #caller: RemoteCaller;

  constructor(agent: string, host: EndpointHost) {
    this.subject = subjectOf(host.settings.namespace, agent);
    this.#host = host;
    this.#caller = { source: "nats", agent, scopes: host.settings.scopes };
  }

  receive(operation: Operation | "more", message: Msg): void {
    // A caller can name any subject for its reply. Were replies taken for requests, it could borrow our permissions.
    if (!message.reply) return;
    const { exchanges, log } = this.#host;
    const serve = async (): Promise<void> => {
      if (operation === "more") return exchanges.receive(message);
      if (message.headers?.has(SIZE)) return this.#takeInParts(operation, message);
      return this.#handle(operation, message.data, message);
    };
    serve()
      .catch((error) => this.#reply(message, toErrorReply(error, log)))
      .catch((error) => log.debug({ subject: message.subject, error: messageOf(error) }, "cannot reply"));
  }

  async #handle(operation: Operation, body: Uint8Array, message: Msg): Promise<void> {
    const { gateway, settings, isClosing } = this.#host;
    if (isClosing) throw new TroupeError("RUNTIME_CLOSED", "This replica is closing. Send the request again.");
    const caller = { ...this.#caller, traceparent: fromHeader(message.headers?.get("traceparent")) };
    const format = formatOf(message);
    const request = readRequest(body, format, settings);
    if (format === "json") checkIntegers(body, "the request");
    const outcome = await gateway.handle(operation, request, caller);
    return "queue" in outcome ? this.#stream(outcome, message) : this.#reply(message, outcome);
  }

  #stream(reading: EventReading, first: Msg): Promise<void> {
    const { exchanges, settings, connection } = this.#host;
    const { id } = reading;
    // A page must leave before its own stream is taken for abandoned.
    const waitMs = Math.min(reading.waitMs ?? settings.pollMs, settings.holdMs / 2);
    const more = exchanges.newSubject(this.subject);
    const pager = new Pager(reading);
    let isDropped = false;

    const sendPage = async (message: Msg): Promise<void> => {
      try {
        const { events, isLast } = await pager.read(waitMs, partBytesOf(connection) * PAGE_SHARE);
        // A stream that has had to make way ends too, but the run has not.
        const page: EventPage = isLast && !isDropped ? { id, events } : { id, events, more };
        if (isLast) exchanges.end(more);
        this.#reply(message, page);
      } catch (error) {
        exchanges.end(more);
        throw error;
      }
    };
    const receive = async (message: Msg): Promise<void> => {
      const body = message.data.length > 0 ? readRequest(message.data, formatOf(message), settings) : {};
      const { mark, stop } = validate(moreSchema, body, "INVALID_REQUEST", "The request for more events");
      if (stop) exchanges.end(more);
      else if (mark !== undefined) await pager.mark(mark);
      else return sendPage(message);
      this.#reply(message, { id, events: [] });
    };
    const drop = (): void => {
      isDropped = true;
      void reading.queue.return();
    };
    exchanges.keep(more, { bytes: STREAM_BYTES, receive, drop });
    return sendPage(first);
  }

  /** The first part came on the operation's own subject, so it is that subject's permissions that count. */
  #takeInParts(operation: Operation, first: Msg): void {
    const { exchanges, settings } = this.#host;
    const bytes = Number(first.headers?.get(SIZE));
    if (!Number.isInteger(bytes) || bytes <= first.data.length)
      throw new TroupeError(
        "INVALID_REQUEST",
        `${SIZE} must be the bytes of the whole request, more than its first part.`,
      );
    checkBodyBytes(bytes, settings);
    const more = exchanges.newSubject(this.subject);
    const parts: Uint8Array[] = [];
    let missing = bytes;
    const receive = (message: Msg): Promise<void> | undefined => {
      parts.push(message.data);
      missing -= message.data.length;
      if (missing > 0) return void message.respond(Empty, { headers: headersFor("rich", { [MORE]: more }) });
      exchanges.end(more);
      return this.#handle(operation, Buffer.concat(parts), message);
    };
    exchanges.keep(more, { bytes, receive });
    receive(first);
  }

  #reply(message: Msg, reply: object): void {
    const { connection, settings } = this.#host;
    const isOurs = isFromTroupe(message);
    const [body, format] = encodeReply(reply, isOurs);
    const limit = isOurs ? settings.maxHeldBytes : maxPayloadOf(connection);
    if (body.length > limit) {
      const which = "id" in reply ? ` about run "${reply.id}"` : "";
      const remedy = isOurs ? "Raise maxHeldBytes" : "Raise the NATS server's max_payload, or call from Troupe";
      const text = `The request was carried out, but the reply${which} has ${body.length} bytes, over ${limit}. ${remedy}.`;
      throw new TroupeError("REPLY_TOO_LARGE", text);
    }
    if (isOurs && body.length > partBytesOf(connection)) this.#replyInParts(message, body, format);
    else message.respond(body, format === "rich" ? { headers: headersFor(format) } : {});
  }

  #replyInParts(first: Msg, body: Uint8Array, format: WireFormat): void {
    const { exchanges, connection } = this.#host;
    const more = exchanges.newSubject(this.subject);
    const headers = headersFor(format, { [SIZE]: String(body.length), [MORE]: more });
    let sent = 0;
    const receive = (message: Msg): void => {
      const part = body.subarray(sent, sent + partBytesOf(connection));
      sent += part.length;
      if (sent === body.length) exchanges.end(more);
      message.respond(part, { headers });
    };
    exchanges.keep(more, { bytes: body.length, receive });
    receive(first);
  }
}

function encodeReply(reply: object, isOurs: boolean): [Uint8Array, WireFormat] {
  try {
    if (isOurs) return encodeLossless(reply);
  } catch {
    // A model's or a tool's JSON may have a key such as `__proto__`, which only plain JSON carries.
  }
  return [Buffer.from(toJson(reply)), "json"];
}
