import { headers, type MsgHdrs, MsgHdrsImpl } from "nats";

export interface StreamMsgResponse {
  readonly message: { subject: string; seq: number; time: string; data?: string; hdrs?: string };
}

const decoder = new TextDecoder();

/** A message in a stream, whether it was asked for, delivered or republished. */
export class StoredMessage {
  readonly subject: string;
  readonly seq: number;
  readonly header: MsgHdrs;
  readonly data: Uint8Array;
  /** When it was stored, by the server's clock. Known only of one that was asked for. */
  readonly time: string | undefined;

  constructor(subject: string, seq: number, header: MsgHdrs, data: Uint8Array, time?: string) {
    this.subject = subject;
    this.seq = seq;
    this.header = header;
    this.data = data;
    this.time = time;
  }

  static from({ message: { subject, seq, time, data = "", hdrs } }: StreamMsgResponse): StoredMessage {
    const header = hdrs ? MsgHdrsImpl.decode(Buffer.from(hdrs, "base64")) : headers();
    return new StoredMessage(subject, seq, header, Buffer.from(data, "base64"), time);
  }

  string(): string {
    return decoder.decode(this.data);
  }

  json<Body>(): Body {
    return JSON.parse(this.string());
  }
}
