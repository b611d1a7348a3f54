import { join } from "node:path";
import { unpackedPackage, works } from "./debian-packages.ts";

const INSTALL = process.platform === "darwin" ? "brew install nats-server" : "conda install -c conda-forge nats-server";

/** An installed nats-server, or else the distribution's own. */
export function natsServerBinary(): string {
  const { NATS_SERVER } = process.env;
  if (NATS_SERVER && !works(NATS_SERVER)) throw new Error(`NATS_SERVER names ${NATS_SERVER}, which does not run.`);
  const found = NATS_SERVER || ["nats-server", "/usr/sbin/nats-server"].find(works);
  if (found) return found;
  const root = unpackedPackage("nats-server", `Run \`${INSTALL}\`, or set NATS_SERVER to its path.`);
  return [join(root, "usr/sbin/nats-server")].find(works) ?? join(root, "usr/bin/nats-server");
}
