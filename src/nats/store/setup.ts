import { AckPolicy, type ConsumerConfig, nanos, RetentionPolicy, type StreamConfig } from "nats";
import { FORMAT_VERSION } from "../../../actors/entries.ts";
import { TroupeError } from "../../../machines/error.ts";
import { apiCode, type Link } from "./link.ts";

/** How long the record of an owner that has stopped is kept. */
const LEASE_RECORD_MS = 30 * 86_400_000;
const DESCRIPTION = `Troupe, format version ${FORMAT_VERSION}`;
const STREAM_NOT_FOUND = 10059;
const CONSUMER_NOT_FOUND = 10014;

/** Makes the streams that are missing. One that exists is left as its operator has set it up. */
export async function ensureStreams(link: Link, replicas: number): Promise<void> {
  const { prefix, journals, index, work, leases } = link.layout;
  const ensure = (config: Partial<StreamConfig> & { name: string }): Promise<void> =>
    link.persist(async () => {
      const { config: found } = await link.manager.streams.info(config.name).catch((error) => {
        if (apiCode(error) !== STREAM_NOT_FOUND) throw error;
        return link.manager.streams.add({ ...config, description: DESCRIPTION, num_replicas: replicas });
      });
      if (found.description === DESCRIPTION) return;
      throw new TroupeError(
        "STORE_FORMAT",
        `The stream ${config.name} is marked "${found.description ?? ""}", and this Troupe reads "${DESCRIPTION}".`,
      );
    });

  // First and alone, so that a store of another format is refused untouched.
  await ensure({
    name: journals,
    subjects: [`${prefix}.journal.*`, `${prefix}.part.>`],
    allow_rollup_hdrs: true,
    republish: { src: `${prefix}.journal.*`, dest: `${prefix}.changed.{{wildcard(1)}}`, headers_only: true },
  });
  await Promise.all([
    ensure({ name: index, subjects: [`${prefix}.index.>`] }),
    ensure({
      name: work,
      subjects: [`${prefix}.work.>`, `${prefix}.remind`],
      retention: RetentionPolicy.Workqueue,
      republish: { src: `${prefix}.work.>`, dest: `${prefix}.bell.>`, headers_only: true },
    }),
    ensure({ name: leases, subjects: [`${prefix}.lease.*`], max_msgs_per_subject: 1, max_age: nanos(LEASE_RECORD_MS) }),
  ]);
}

/** A durable consumer that all workers share. What one takes and does not acknowledge goes to another. */
export function ensureConsumer(
  link: Link,
  stream: string,
  name: string,
  config: Partial<ConsumerConfig>,
): Promise<unknown> {
  return link.persist(() =>
    link.manager.consumers.info(stream, name).catch((error) => {
      if (apiCode(error) !== CONSUMER_NOT_FOUND) throw error;
      const shared = {
        durable_name: name,
        ack_policy: AckPolicy.Explicit,
        ack_wait: nanos(link.checkMs * 2),
        max_ack_pending: -1,
      };
      return link.manager.consumers.add(stream, { ...shared, ...config });
    }),
  );
}
