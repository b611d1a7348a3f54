import { createHash } from "node:crypto";
import { type Summary, versionedName } from "../../../actors/index.ts";

/** In UTF-16 units, of up to three bytes each. An entry of an index holds 2,700 bytes, and may have two such texts. */
const MAX_KEY_LENGTH = 400;

/** As between the quotes of a JSON string, because `text` refuses NUL and would alter a lone surrogate. */
export function toEscaped(text: string): string {
  return JSON.stringify(text).slice(1, -1);
}

export function fromEscaped(escaped: string): string {
  return JSON.parse(`"${escaped}"`);
}

/** Any text in a form that can be indexed. A long one is hashed, and marked by a quote, which begins no other. */
export function toKey(text: string): string {
  const escaped = toEscaped(text);
  return escaped.length <= MAX_KEY_LENGTH ? escaped : `"${createHash("sha256").update(escaped).digest("hex")}`;
}

/** The columns of `runs` that hold a journal's summary. One that is added here, and to the tables, is kept up to date. */
export const SUMMARY_COLUMNS: Record<string, (summary: Summary) => string | number | undefined> = {
  kind: ({ kind }) => kind,
  agent: ({ agent }) => toKey(agent),
  versioned_agent: (summary) => toKey(versionedName(summary)),
  tenant_id: ({ tenantId }) => tenantId && toKey(tenantId),
  session_id: ({ sessionId }) => sessionId && toKey(sessionId),
  created_at: ({ createdAt = 0 }) => createdAt,
  is_child: ({ isChild = false }) => Number(isChild),
  is_waiting: ({ isWaiting = false }) => Number(isWaiting),
  user_id: ({ userId }) => userId && toKey(userId),
  status: ({ status }) => status,
  owner: ({ owner = "" }) => owner,
  due_at: ({ dueAt }) => dueAt && Math.ceil(dueAt),
  rank: ({ rank = "" }) => rank,
};
