import type { ConsumerConfig } from "nats";
import type { Link } from "./link.ts";
import type { Delivered, StoredMessage } from "./messages.ts";
import { ensureConsumer } from "./setup.ts";

/** After so many pulls in a row with no answer, a consumer counts as silent. */
const SILENT_PULLS = 2;

/** Reads a subject straight from its stream, with no consumer. Other runtimes may get the same messages. */
export class StreamReader {
  /** The last message that was read. */
  cursor = 0;
  readonly #link: Link;
  readonly #stream: string;
  readonly #subject: string;
  readonly #rewindMs: number | undefined;
  #rewoundAt = performance.now();
  /** How many messages are asked for at once. */
  #width = 1;

  /** `rewindMs` is for a queue: a message is deleted when it is acknowledged, and those that are left come round again. */
  constructor(link: Link, stream: string, subject: string, rewindMs: number | undefined) {
    this.#link = link;
    this.#stream = stream;
    this.#subject = subject;
    this.#rewindMs = rewindMs;
  }

  /** Each request gives the first message from some place on, so those for places side by side skip none. */
  async pull(most: number): Promise<Delivered[]> {
    if (performance.now() - this.#rewoundAt > (this.#rewindMs ?? Number.POSITIVE_INFINITY)) {
      this.cursor = 0;
      this.#rewoundAt = performance.now();
    }
    const requests = Array.from({ length: Math.min(most, this.#width) }, (_, n) =>
      this.#link.get(this.#stream, { seq: this.cursor + 1 + n, next_by_subj: this.#subject }),
    );
    const found: Delivered[] = [];
    for (const message of await Promise.all(requests)) {
      if (!message) break;
      if (message.seq <= this.cursor) continue;
      this.cursor = message.seq;
      found.push({ message, attempts: 1, ack: () => this.#acknowledge(message), nak() {} });
    }
    this.#width = found.length * 2 || 1;
    return found;
  }

  #acknowledge({ seq }: StoredMessage): void {
    if (this.#rewindMs !== undefined) void this.#link.discard(this.#stream, seq);
  }
}

/**
 * A durable consumer that all runtimes share. After a crash of all its servers, a cluster may never answer for one
 * again. So while it is silent, its messages are read straight from the stream.
 */
export class SharedConsumer {
  readonly #link: Link;
  readonly #stream: string;
  readonly #name: string;
  readonly #config: Partial<ConsumerConfig>;
  readonly #isQueue: boolean;
  readonly #reader: StreamReader;
  #unanswered = 0;
  #isProbing = false;
  #askedAt = performance.now();

  constructor(link: Link, stream: string, name: string, config: Partial<ConsumerConfig> & { filter_subject: string }) {
    this.#link = link;
    this.#stream = stream;
    this.#name = name;
    this.#config = config;
    this.#isQueue = stream === link.layout.work;
    this.#reader = new StreamReader(link, stream, config.filter_subject, this.#isQueue ? link.checkMs : undefined);
  }

  get isSilent(): boolean {
    return this.#unanswered >= SILENT_PULLS;
  }

  /** Makes it if it is missing. A stream that keeps its messages need not be read from before those that were acknowledged. */
  async ensure(): Promise<void> {
    const { ack_floor } = await ensureConsumer(this.#link, this.#stream, this.#name, this.#config);
    if (!this.#isQueue) this.#reader.cursor = Math.max(this.#reader.cursor, ack_floor.stream_seq);
  }

  async pull(most: number): Promise<Delivered[]> {
    const link = this.#link;
    if (this.isSilent) {
      this.#probe();
      return this.#read(most);
    }
    try {
      const messages = await link.pull(this.#stream, this.#name, most);
      this.#unanswered = 0;
      if (!this.#isQueue && performance.now() - this.#askedAt >= link.checkMs) {
        this.#askedAt = performance.now();
        this.ensure().catch(link.logFailure);
      }
      return messages;
    } catch (error) {
      // Only a stream that answers shows that the fault is the consumer's.
      await link.manager.streams.info(this.#stream);
      this.#unanswered++;
      throw error;
    }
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
    const all: Delivered[] = [];
    while (all.length < most) {
      const some = await this.#reader.pull(most - all.length);
      if (some.length === 0) break;
      all.push(...some);
    }
    return all;
  }
}
