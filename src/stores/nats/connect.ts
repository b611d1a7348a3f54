import { hash } from "node:crypto";
import { type ConnectionOptions, connect, type NatsConnection } from "nats";
import { z } from "zod";
import * as shapes from "../../base/shapes.ts";

export interface NatsOptions {
  /** `nats://127.0.0.1:4222` by default. */
  readonly servers?: string | readonly string[];
  /** Keeps deployments that share a server apart. `default` by default. */
  readonly namespace?: string;
  /** Passed to the NATS client as they are: `user` and `pass`, `token`, `authenticator`, `tls` and the rest. */
  readonly connection?: ConnectionOptions;
}

export const natsOptionsSchema = z.strictObject({
  servers: z.union([z.string().min(1), z.array(z.string().min(1)).min(1)]).default("nats://127.0.0.1:4222"),
  namespace: shapes.name.default("default"),
  connection: z.custom<ConnectionOptions>((value) => typeof value === "object" && value !== null).optional(),
});

/** The client's own defaults give up after twenty seconds, and take four minutes to notice a silent server. */
const PERSISTENT: ConnectionOptions = {
  maxReconnectAttempts: -1,
  reconnectTimeWait: 250,
  pingInterval: 5000,
  noAsyncTraces: true,
};

export function connectTo({ servers, connection }: z.output<typeof natsOptionsSchema>): Promise<NatsConnection> {
  return connect({ name: "troupe", ...PERSISTENT, ...connection, servers });
}

/** Any text as one subject token. NATS does not check subjects, and a space or a dot in one changes its meaning. */
export function tokenOf(text: string): string {
  return hash("sha256", text, "base64url").slice(0, 27);
}
