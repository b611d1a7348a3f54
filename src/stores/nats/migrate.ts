import type { StreamConfig } from "nats";
import { FORMAT_VERSION } from "../../../actors/index.ts";
import { messageOf, TroupeError } from "../../../machines/error.ts";
import { isKnownFormat, stillInUse } from "../formats.ts";
import { formatsAtWork } from "./leases.ts";
import type { Link } from "./link.ts";

const MARK = "Troupe, format version ";
/** A stream's description, which says what format it has. */
export const DESCRIPTION = MARK + FORMAT_VERSION;

/** Throws for another program's stream, and for one of a later format. */
export function checkFormat({ name, description = "" }: StreamConfig): void {
  if (description.startsWith(MARK) && isKnownFormat(Number(description.slice(MARK.length)))) return;
  throw new TroupeError(
    "STORE_FORMAT",
    `The stream ${name} is marked "${description}", and this Troupe reads "${DESCRIPTION}" and earlier ones.`,
  );
}

/** Brings streams of format 1 up to date. The first to be marked shuts 0.1.0 out, and the next to open does the rest. */
export async function migrate(link: Link, older: readonly StreamConfig[], index: () => Promise<void>): Promise<void> {
  const runtimes = (await formatsAtWork(link)).filter((format) => format !== FORMAT_VERSION).length;
  if (runtimes > 0) throw stillInUse(`The stream ${link.layout.journals}`, runtimes);
  await index();
  for (const { name } of older) {
    await link
      .persist(() => link.manager.streams.update(name, { description: DESCRIPTION }))
      .catch((cause) => {
        const message =
          `Cannot migrate the stream ${name} to format version ${FORMAT_VERSION}: ${messageOf(cause)}. ` +
          "That needs permission to publish to $JS.API.STREAM.UPDATE.*, this once.";
        throw new TroupeError("STORE_FAILED", message, { cause });
      });
  }
}
