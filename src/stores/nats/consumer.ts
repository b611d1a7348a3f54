import type { ConsumerConfig, ConsumerInfo } from "nats";
import type { Link } from "./link.ts";
import type { Delivered } from "./messages.ts";
import { ensureConsumer } from "./setup.ts";

/** Reads one of the queue's subjects with no consumer. Other runtimes may get the same messages, which does no harm. */
export class QueueReader {
  readonly #link: Link;
  readonly #subject: string;
  readonly #rewindMs: number;
  /** The last message that was read. */
  #cursor = 0;
  #rewoundAt = performance.now();
  /** How many messages are asked for at once. */
  #width = 1;

  /** Messages that have not been acknowledged come round again every `rewindMs`. */
  constructor(link: Link, subject: string, rewindMs: number) {
    this.#link = link;
    this.#subject = subject;
    this.#rewindMs = rewindMs;
  }

  /** Each request gives the first message from some place on, so those for places side by side skip none. */
  async pull(most: number): Promise<Delivered[]> {
    const link = this.#link;
    if (performance.now() - this.#rewoundAt > this.#rewindMs) [this.#cursor, this.#rewoundAt] = [0, performance.now()];
    const requests = Array.from({ length: Math.min(most, this.#width) }, (_, n) =>
      link.get(link.layout.work, { seq: this.#cursor + 1 + n, next_by_subj: this.#subject }),
    );
    const found: Delivered[] = [];
    for (const message of await Promise.all(requests)) {
      if (!message) break;
      if (message.seq <= this.#cursor) continue;
      this.#cursor = message.seq;
      found.push({ message, attempts: 1, ack: () => link.discard(link.layout.work, message.seq), nak() {} });
    }
    this.#width = found.length * 2 || 1;
    return found;
  }
}

/** A durable consumer that all runtimes share. After a crash of all its servers, a cluster may never answer for one again. */
export class SharedConsumer {
  /** It has left a pull unanswered. Until it answers again, a queue is read without it, and another stream gives nothing. */
  isSilent = false;
  readonly #link: Link;
  readonly #stream: string;
  readonly #name: string;
  readonly #config: Partial<ConsumerConfig>;
  readonly #reader: QueueReader | undefined;
  #probing: Promise<void> | undefined;

  constructor(link: Link, stream: string, name: string, config: Partial<ConsumerConfig> & { filter_subject: string }) {
    this.#link = link;
    this.#stream = stream;
    this.#name = name;
    this.#config = config;
    if (stream === link.layout.work) this.#reader = new QueueReader(link, config.filter_subject, link.checkMs);
  }

  /** Makes it if it is missing. */
  ensure(): Promise<ConsumerInfo> {
    return ensureConsumer(this.#link, this.#stream, this.#name, this.#config);
  }

  async pull(most: number): Promise<Delivered[]> {
    const link = this.#link;
    if (!this.isSilent) {
      const messages = await link.pull(this.#stream, this.#name, most).catch(link.logFailure);
      if (messages || link.closing) return messages ?? [];
      // Only a stream that answers shows that the fault is the consumer's.
      await link.manager.streams.info(this.#stream);
      this.isSilent = true;
    }
    this.#probing ??= this.#probe()
      .catch(link.logFailure)
      .finally(() => (this.#probing = undefined));
    const all: Delivered[] = [];
    while (all.length < most) {
      const some = await this.#reader?.pull(most - all.length);
      if (!some?.length) break;
      all.push(...some);
    }
    return all;
  }

  async #probe(): Promise<void> {
    await this.ensure();
    for (const message of await this.#link.pull(this.#stream, this.#name, 1)) message.nak(0);
    this.isSilent = false;
  }
}
