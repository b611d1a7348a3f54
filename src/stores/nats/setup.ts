import { AckPolicy, type ConsumerConfig, type ConsumerInfo, nanos, RetentionPolicy, type StreamConfig } from "nats";
import { validate } from "../../base/validate.ts";
import { connectTo, type NatsOptions, natsOptionsSchema } from "./connect.ts";
import { layoutOf } from "./layout.ts";
import { apiCode, type Link, staleAnswer } from "./link.ts";
import { checkFormat, DESCRIPTION } from "./migrate.ts";

/** How long the record of an owner that has stopped is kept. */
const LEASE_RECORD_MS = 30 * 86_400_000;
/** No such stream, and no such consumer. */
const NOT_FOUND: ReadonlySet<unknown> = new Set([10059, 10014]);
/** How many refusals to make something are put down to another worker's making it. */
const MAX_REFUSALS = 5;

/** Makes the streams that are missing. One that exists is left as its operator has set it up. Gives those of an older format. */
export async function ensureStreams(link: Link, replicas: number): Promise<StreamConfig[]> {
  const older: StreamConfig[] = [];
  const { prefix, journals, index, work, leases } = link.layout;
  const ensure = async (config: Partial<StreamConfig> & { name: string }): Promise<void> => {
    const { config: found } = await findOrMake(
      link,
      () => link.manager.streams.info(config.name),
      () => link.manager.streams.add({ ...config, description: DESCRIPTION, num_replicas: replicas }),
    );
    checkFormat(found);
    if (found.description !== DESCRIPTION) older.push(found);
  };

  // First and alone, so that a store of another format is refused untouched.
  await ensure({
    name: journals,
    subjects: [`${prefix}.journal.*`, `${prefix}.part.>`],
    republish: { src: `${prefix}.journal.*`, dest: `${prefix}.changed.{{wildcard(1)}}` },
  });
  await Promise.all([
    ensure({ name: index, subjects: [`${prefix}.index.>`] }),
    ensure({
      name: work,
      subjects: [`${prefix}.work.>`, `${prefix}.remind`],
      retention: RetentionPolicy.Workqueue,
      // Wake-up notices. Stores of format 1 have this subject, and a stream's `republish` cannot be changed.
      republish: { src: `${prefix}.work.>`, dest: `${prefix}.bell.>`, headers_only: true },
    }),
    ensure({ name: leases, subjects: [`${prefix}.lease.*`], max_msgs_per_subject: 1, max_age: nanos(LEASE_RECORD_MS) }),
  ]);
  return older;
}

/** Whether the server says that a namespace holds no store. Any other failure is left for opening it to explain. */
export async function isNamespaceUnused(given: NatsOptions): Promise<boolean> {
  const options = validate(natsOptionsSchema, given, "INVALID_OPTION", "natsStore");
  const nats = await connectTo(options).catch(() => undefined);
  try {
    const manager = await nats?.jetstreamManager({ checkAPI: false });
    await manager?.streams.info(layoutOf(options.namespace).journals);
    return false;
  } catch (error) {
    return NOT_FOUND.has(apiCode(error));
  } finally {
    await nats?.close();
  }
}

/** A durable consumer that all workers share. What one takes and does not acknowledge goes to another. */
export function ensureConsumer(
  link: Link,
  stream: string,
  name: string,
  config: Partial<ConsumerConfig>,
): Promise<ConsumerInfo> {
  const shared = {
    durable_name: name,
    ack_policy: AckPolicy.Explicit,
    ack_wait: nanos(link.checkMs * 2),
    max_ack_pending: -1,
  };
  return findOrMake(
    link,
    () => link.manager.consumers.info(stream, name),
    () => link.manager.consumers.add(stream, { ...shared, ...config }),
  );
}

/** When workers make the same thing at once, the server refuses some with one error or another. Those look again. */
function findOrMake<Info>(link: Link, find: () => Promise<Info>, make: () => Promise<Info>): Promise<Info> {
  let refusals = 0;
  return link.persist(async () => {
    try {
      return await find();
    } catch (error) {
      if (!NOT_FOUND.has(apiCode(error))) throw error;
    }
    return make().catch((error) => Promise.reject(++refusals > MAX_REFUSALS ? error : staleAnswer()));
  });
}
