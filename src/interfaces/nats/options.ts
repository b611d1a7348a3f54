import { z } from "zod";
import * as shapes from "../../base/shapes.ts";
import { type NatsOptions, natsOptionsSchema } from "../../stores/nats/connect.ts";
import { bodyLimitsSchema } from "../protocol/bodies.ts";

const limitsSchema = z.strictObject({
  /** The most that a remote caller can be granted. A run gets those of them that its request asks for. */
  scopes: z.array(z.string()).default([]),
  /** How long a server holds a request before it says that the run is still at work, and is asked again. */
  pollMs: shapes.durationMs.max(3_600_000).default(2000),
  /** How much longer than that a reply may take before the request is taken for lost, and sent again. */
  requestTimeoutMs: shapes.durationMs.max(3_600_000).default(3000),
  /** The longest wait before a lost request is sent again. */
  retryDelayMs: shapes.durationMs.default(500),
  /** How long a call under way goes without any reply before it throws. A parent waits for its child without end. */
  giveUpMs: shapes.durationMs.default(60_000),
  ...bodyLimitsSchema.shape,
  /** How long a server keeps a large body or an event stream whose caller does not come back for more. */
  holdMs: shapes.durationMs.default(30_000),
  /** The most that those may come to. The least recently used make way, and their callers begin again. */
  maxHeldBytes: shapes.count.default(512 * 2 ** 20),
});

export const transportOptionsSchema = natsOptionsSchema
  .extend(limitsSchema.shape)
  .refine(
    ({ maxBodyBytes, maxHeldBytes }) => maxBodyBytes <= maxHeldBytes,
    "maxBodyBytes must not be over maxHeldBytes",
  );

export interface NatsTransportOptions extends NatsOptions, Omit<z.input<typeof limitsSchema>, "scopes"> {
  /** The most that a remote caller can be granted. None by default. */
  readonly scopes?: readonly string[];
}

export type TransportSettings = z.output<typeof transportOptionsSchema>;
