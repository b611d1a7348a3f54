import type { ServerInfo } from "nats";
import type { Log } from "../../../actors/index.ts";

/** How the name of a server that flushes ends. NATS tells its clients a server's name, and not its `sync_interval`. */
const FLUSHES = "-sync";

/** Whether this version of nats-server knows `sync_interval`. */
export function canFlush(version: string): boolean {
  const [major = 0, minor = 0] = version.match(/\d+/g)?.map(Number) ?? [];
  return major > 2 || (major === 2 && minor >= 10);
}

export function warnUnlessFlushing({ version, server_name }: ServerInfo, log: Log): void {
  if (canFlush(version) && server_name.endsWith(FLUSHES)) return;
  const risk = "acknowledges writes before they are on its disk, so after a power cut an effect may be made again";
  log.warn(
    { server: server_name, version },
    canFlush(version)
      ? `unless it has sync_interval: always, this NATS server ${risk}. Set that, and end its server_name in "${FLUSHES}" to say so`
      : `this NATS server ${risk}. Use 2.10.23 or later, with sync_interval: always`,
  );
}
