// What an append's message says about itself, beside its entries.

import type { Head, Summary } from "../../../actors/index.ts";
import type { StoredMessage } from "./messages.ts";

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

/** Every append repeats it, so it leaves out what this store does not use. */
export function toLabelHeader(id: string, summary: Summary): string {
  const short = { ...summary, isChild: summary.isChild || undefined, shown: undefined, rank: undefined };
  return Buffer.from(JSON.stringify([id, short])).toString("base64");
}

export function labelOf({ header, seq }: StoredMessage): Label {
  const [id, summary] = JSON.parse(Buffer.from(header.get(LABEL) ?? "", "base64").toString());
  return { id, summary, since: Number(header.get(SINCE) ?? seq) };
}

export function needsWorker({ summary: { owner, dueAt } }: Label): boolean {
  return owner === undefined && dueAt === 0;
}

/** Whether the append changed its journal's summary, and whether it began the journal. */
export function changeOf({ header }: StoredMessage): "began" | "changed" | undefined {
  // One that replaces the journal may have erased its beginning before that was indexed.
  if (!header.has(BEFORE)) return "began";
  return header.has(SINCE) ? undefined : header.get(BEFORE) === "0" ? "began" : "changed";
}
