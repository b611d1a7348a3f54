import { type Msg, type MsgHdrs, nanos } from "nats";

export type Delivered = Pick<Delivery, "seq" | "headers" | "attempts" | "pending" | "json" | "ack" | "nak">;

/** A message that a consumer has delivered. The client makes its own only inside `fetch`, which `Link.pull` avoids. */
export class Delivery {
  readonly subject: string;
  readonly headers: MsgHdrs | undefined;
  readonly data: Uint8Array;
  /** How many times it has been delivered, this time included. */
  readonly attempts: number;
  /** Its sequence number in the stream. */
  readonly seq: number;
  readonly consumerSeq: number;
  /** How many more the consumer has. */
  readonly pending: number;
  readonly #message: Msg;

  constructor(message: Msg) {
    // $JS.ACK.[domain.account.]stream.consumer.attempts.seq.consumerSeq.time.pending, as NATS's ADR-15 has it.
    const tokens = (message.reply ?? "").split(".");
    const first = tokens.length === 9 ? 4 : 6;
    this.attempts = Number(tokens[first]);
    this.seq = Number(tokens[first + 1]);
    this.consumerSeq = Number(tokens[first + 2]);
    this.pending = Number(tokens[first + 4]);
    this.subject = message.subject;
    this.headers = message.headers;
    this.data = message.data;
    this.#message = message;
  }

  json<Body>(): Body {
    return this.#message.json();
  }

  string(): string {
    return this.#message.string();
  }

  ack(): void {
    this.#message.respond("+ACK");
  }

  /** Has it delivered again. */
  nak(delayMs: number): void {
    this.#message.respond(delayMs ? `-NAK ${JSON.stringify({ delay: nanos(delayMs) })}` : "-NAK");
  }
}
