import { AckPolicy, DeliverPolicy, nanos } from "nats";
import { type Link, staleAnswer } from "./link.ts";
import type { StoredMessage } from "./messages.ts";

const READER_IDLE_MS = 10_000;
/** The most that one pull asks for. A server drops a client that it has 64 MB waiting for. */
const PULL_BYTES = 16 * 2 ** 20;

export interface Range {
  readonly stream: string;
  readonly filter: string;
  readonly start: number;
  /** The first sequence number that is not wanted. */
  readonly end: number;
  readonly headersOnly?: boolean;
}

/** A stream's messages in a few large pulls, through a consumer of its own. */
export async function readRange(link: Link, range: Range): Promise<StoredMessage[]> {
  return (await link.persist(() => tryRange(link, range))) ?? [];
}

/** One try at that. Gives nothing if they are more than `limit`. */
export async function tryRange(
  link: Link,
  { stream, filter, start, end, headersOnly }: Range,
  limit = Number.POSITIVE_INFINITY,
): Promise<StoredMessage[] | undefined> {
  const { name } = await link.manager.consumers.add(stream, {
    filter_subject: filter,
    deliver_policy: DeliverPolicy.StartSequence,
    opt_start_seq: start,
    ack_policy: AckPolicy.None,
    inactive_threshold: nanos(READER_IDLE_MS),
    headers_only: headersOnly,
    mem_storage: true,
    num_replicas: 1,
  });
  try {
    const found: StoredMessage[] = [];
    let received = 0;
    for (let most = 128; found.length <= limit; most *= 2) {
      const messages = await link.pull(stream, name, Math.min(most, end - start), PULL_BYTES);
      for (const { message } of messages) if (message.seq < end) found.push(message);
      const last = messages.at(-1);
      received += messages.length;
      // What a pull that was given up on went on to deliver is not delivered again.
      if (last && last.consumerSeq !== received) throw staleAnswer();
      if (last && last.message.seq >= end - 1) return found;
      if (last && last.pending > 0) continue;
      // The consumer may be on a server that is behind, so only the stream's leader can say that there are no more.
      const next = await link.get(stream, { seq: (found.at(-1)?.seq ?? start - 1) + 1, next_by_subj: filter });
      if (next && next.seq < end) throw staleAnswer();
      return found;
    }
    return undefined;
  } finally {
    link.manager.consumers.delete(stream, name).catch(() => {});
  }
}
