// What an append's message says about itself, beside its entries.

import type { MsgHdrs } from "nats";
import type { Head, Summary } from "../../../actors/index.ts";

/** Names the append, and begins with its writer. */
export const APPEND = "Troupe-Append";
/** The sequence number of the append before, unless this one replaces all others. */
export const BEFORE = "Troupe-Before";
/** In that case, the sequence number of the last that it replaces. Readers never follow it. */
export const REPLACES = "Troupe-Replaces";
/** The journal's id and summary, as base64 of JSON. */
export const LABEL = "Troupe-Label";
/** The sequence number of the append that brought that summary, unless it is this one. */
export const SINCE = "Troupe-Since";
/** The entries are too large for this message, which lists the messages that hold them. */
export const PARTS = "Troupe-Parts";

/** What a journal's latest summary says, and since which append. */
export interface Label {
  readonly id: string;
  readonly summary: Summary;
  readonly since: Head;
}

export function labelOf(header: MsgHdrs, seq: Head): Label {
  const [id, summary] = JSON.parse(Buffer.from(header.get(LABEL), "base64").toString());
  return { id, summary, since: Number(header.get(SINCE) || seq) };
}

/** Whether the append changed its journal's summary, and whether it began the journal. */
export function changeOf(header: MsgHdrs): "began" | "changed" | undefined {
  // One that replaces the journal may have erased its beginning before that was indexed.
  if (!header.has(BEFORE)) return "began";
  return header.has(SINCE) ? undefined : header.get(BEFORE) === "0" ? "began" : "changed";
}
