import type { ConsumerConfig } from "nats";
import type { Delivered } from "./delivery.ts";
import type { Link } from "./link.ts";
import { ensureConsumer } from "./setup.ts";
import type { StoredMessage } from "./stored-message.ts";

/** After so many pulls in a row with no answer, a consumer counts as silent. */
const SILENT_PULLS = 2;

/**
 * A durable consumer that all runtimes share. After a crash of all its servers, a cluster may never answer for one
 * again. So while it is silent, its messages are read straight from the stream. Several runtimes then get the same
 * ones, which costs time and does no harm.
 */
export class SharedConsumer {
  readonly #link: Link;
  readonly #stream: string;
  readonly #name: string;
  readonly #config: Partial<ConsumerConfig> & { readonly filter_subject: string };
  /** Its stream keeps a message only until it is acknowledged. */
  readonly #isQueue: boolean;
  #unanswered = 0;
  #isProbing = false;
  /** Up to which message all were acknowledged, when it last said. */
  #floor = 0;
  /** The last message that was read from the stream. */
  #cursor = 0;
  #checkedAt = 0;

  constructor(link: Link, stream: string, name: string, config: Partial<ConsumerConfig> & { filter_subject: string }) {
    this.#link = link;
    this.#stream = stream;
    this.#name = name;
    this.#config = config;
    this.#isQueue = stream === link.layout.work;
  }

  get isSilent(): boolean {
    return this.#unanswered >= SILENT_PULLS;
  }

  /** Makes it if it is missing. */
  async ensure(): Promise<void> {
    const { ack_floor } = await ensureConsumer(this.#link, this.#stream, this.#name, this.#config);
    this.#floor = ack_floor.stream_seq;
  }

  async pull(most: number): Promise<Delivered[]> {
    const link = this.#link;
    if (performance.now() - this.#checkedAt >= link.checkMs) {
      this.#checkedAt = performance.now();
      // What is still in a queue has not been seen to, and comes round again.
      if (this.#isQueue) this.#cursor = 0;
      else this.#noteFloor();
    }
    if (this.isSilent) {
      this.#probe();
      return this.#read(most);
    }
    try {
      const messages = await link.pull(this.#stream, this.#name, most);
      this.#unanswered = 0;
      return messages;
    } catch (error) {
      // Only a stream that answers shows that the fault is the consumer's.
      await link.manager.streams.info(this.#stream);
      this.#unanswered++;
      throw error;
    }
  }

  #noteFloor(): void {
    this.#link.manager.consumers.info(this.#stream, this.#name).then(({ ack_floor }) => {
      this.#floor = ack_floor.stream_seq;
    }, this.#link.logFailure);
  }

  /** Looks in the background whether it answers again, and makes it anew if it has vanished. */
  #probe(): void {
    if (this.#isProbing) return;
    this.#isProbing = true;
    void this.ensure()
      .then(() => this.#link.pull(this.#stream, this.#name, 1))
      .then((messages) => {
        for (const message of messages) message.nak(0);
        this.#unanswered = 0;
      })
      .catch(this.#link.logFailure)
      .finally(() => (this.#isProbing = false));
  }

  async #read(most: number): Promise<Delivered[]> {
    const messages: Delivered[] = [];
    if (!this.#isQueue) this.#cursor = Math.max(this.#cursor, this.#floor);
    for (let seq = this.#cursor; messages.length < most; ) {
      const message = await this.#link.get(this.#stream, { seq: seq + 1, next_by_subj: this.#config.filter_subject });
      if (!message) break;
      seq = message.seq;
      messages.push(this.#delivered(message));
    }
    this.#cursor = messages.at(-1)?.seq ?? this.#cursor;
    return messages;
  }

  #delivered(message: StoredMessage): Delivered {
    const { manager } = this.#link;
    const { seq, header: headers } = message;
    const remove = (): void => void manager.streams.deleteMessage(this.#stream, seq, false).catch(() => {});
    return {
      seq,
      headers,
      attempts: 1,
      // There may be more.
      pending: 1,
      json: () => message.json(),
      ack: this.#isQueue ? remove : () => {},
      nak() {},
    };
  }
}
