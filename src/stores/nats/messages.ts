import { type Msg, nanos } from "nats";

const VERSION = "NATS/1.0";
const decoder = new TextDecoder();

/** A message's headers, kept as their text. The client's own class checks and copies each name, and is far slower. */
export class Header {
  readonly #text: string;

  constructor(text: string) {
    this.#text = text;
  }

  /** The values are never a user's text, and are not checked. */
  static of(fields: Readonly<Record<string, string | number | undefined>>): Header {
    let text = VERSION;
    for (const name in fields) if (fields[name] !== undefined) text += `\r\n${name}: ${fields[name]}`;
    return new Header(`${text}\r\n\r\n`);
  }

  /** The client gives headers unparsed only as the start of the message's raw bytes, a private field. So its version is pinned. */
  static in(message: Msg): Header {
    const { buffer, byteOffset, length } = (message as Msg & { _rdata: Uint8Array })._rdata;
    return new Header(Buffer.from(buffer, byteOffset, length - message.data.length).toString("latin1"));
  }

  /** Of a message that the server sends in place of an answer. Otherwise 0. */
  get status(): number {
    return this.#text[VERSION.length] === " " ? Number.parseInt(this.#text.slice(VERSION.length), 10) : 0;
  }

  get(name: string): string | undefined {
    const at = this.#text.indexOf(`\n${name}:`);
    return at < 0 ? undefined : this.#text.slice(at + name.length + 2, this.#text.indexOf("\r", at)).trim();
  }

  has(name: string): boolean {
    return this.get(name) !== undefined;
  }

  /** All that the client asks of the headers that it sends. */
  encode(): Uint8Array {
    return Buffer.from(this.#text, "latin1");
  }
}

export interface StreamMsgResponse {
  readonly message: { subject: string; seq: number; time: string; data?: string; hdrs?: string };
}

/** A message in a stream, whether it was asked for or delivered. */
export class StoredMessage {
  readonly subject: string;
  readonly seq: number;
  readonly header: Header;
  readonly data: Uint8Array;
  /** When it was stored, by the server's clock. Known only of one that was asked for. */
  readonly time: string | undefined;

  constructor(subject: string, seq: number, header: Header, data: Uint8Array, time?: string) {
    this.subject = subject;
    this.seq = seq;
    this.header = header;
    this.data = data;
    this.time = time;
  }

  static from({ message: { subject, seq, time, data = "", hdrs = "" } }: StreamMsgResponse): StoredMessage {
    return new StoredMessage(subject, seq, new Header(atob(hdrs)), Buffer.from(data, "base64"), time);
  }

  string(): string {
    return decoder.decode(this.data);
  }

  json<Body>(): Body {
    return JSON.parse(this.string());
  }
}

/** A message that comes again until it is acknowledged. */
export interface Delivered {
  readonly message: StoredMessage;
  /** How many times it has been delivered, this time included. */
  readonly attempts: number;
  /** How many more there are, if that is known. */
  readonly pending?: number;
  ack(): void;
  /** Has it delivered again. */
  nak(delayMs: number): void;
}

/** From a consumer. The client makes its own only inside `fetch`, which `Link.pull` avoids. */
export interface Delivery extends Required<Delivered> {
  readonly consumerSeq: number;
}

export function toDelivery(received: Msg, header: Header, post: (subject: string, body?: string) => void): Delivery {
  const { subject, data, reply = "" } = received;
  // $JS.ACK.[domain.account.]stream.consumer.attempts.seq.consumerSeq.time.pending, as NATS's ADR-15 has it.
  const tokens = reply.split(".");
  const first = tokens.length === 9 ? 4 : 6;
  return {
    message: new StoredMessage(subject, Number(tokens[first + 1]), header, data),
    attempts: Number(tokens[first]),
    consumerSeq: Number(tokens[first + 2]),
    pending: Number(tokens[first + 4]),
    ack: () => post(reply),
    nak: (delayMs) => post(reply, delayMs ? `-NAK ${JSON.stringify({ delay: nanos(delayMs) })}` : "-NAK"),
  };
}
