// What the two ends agree on beyond the JSON: subjects, and the headers that Troupe's own clients use.

import { headers, type Msg, type MsgHdrs, type NatsConnection } from "nats";
import type { WireFormat } from "../protocol/bodies.ts";

const FORMAT = "Troupe-Format";
/** On the first part of a body that is sent in parts: the bytes of the whole. */
export const SIZE = "Troupe-Size";
/** Where to send or fetch the next part. */
export const MORE = "Troupe-More";

/** Headers count towards `max_payload`. */
const HEADER_BYTES = 512;
/** NATS's own default for `max_payload`. Larger parts would hold up other traffic. */
const MAX_PART_BYTES = 2 ** 20;

/** Both names have been checked to be single tokens. Run ids travel only in bodies. */
export function subjectOf(namespace: string, agent: string): string {
  return `troupe.${namespace}.agents.${agent}`;
}

export function maxPayloadOf({ info }: NatsConnection): number {
  return info?.max_payload ?? MAX_PART_BYTES;
}

export function partBytesOf(connection: NatsConnection): number {
  return Math.min(maxPayloadOf(connection), MAX_PART_BYTES) - HEADER_BYTES;
}

export function formatOf(message: Msg): WireFormat {
  return message.headers?.get(FORMAT) === "rich" ? "rich" : "json";
}

export function isFromTroupe(message: Msg): boolean {
  return message.headers?.has(FORMAT) ?? false;
}

export function headersFor(format: WireFormat, more: Readonly<Record<string, string>> = {}): MsgHdrs {
  const all = headers();
  all.set(FORMAT, format);
  for (const [name, value] of Object.entries(more)) all.set(name, value);
  return all;
}
