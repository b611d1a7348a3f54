import { createHash } from "node:crypto";

/** A short name for a JSON value, which changes whenever the value does. A function counts by its source. */
export function digestOf(value: unknown): string {
  const json = JSON.stringify(value, (_, part) => (typeof part === "function" ? String(part) : part));
  return createHash("sha256").update(json).digest("base64url");
}
