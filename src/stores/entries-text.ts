import { FORMAT_VERSION } from "../../actors/entries.ts";
import type { Written } from "../../actors/store.ts";
import { messageOf, TroupeError } from "../../machines/error.ts";

/** One append as every store writes it. */
export function toText(entries: readonly Written[]): string {
  return JSON.stringify(entries);
}

export function fromText<Item extends Written>(id: string, text: string): Item[] {
  try {
    const entries: unknown = JSON.parse(text);
    if (Array.isArray(entries) && entries.every((entry) => typeof entry?.type === "string")) return entries;
    throw new Error("it is not a list of entries");
  } catch (cause) {
    const message = `Run "${id}" is damaged: part of its journal is not in format version ${FORMAT_VERSION} (${messageOf(cause)}).`;
    throw new TroupeError("UNREADABLE_RUN", message, { cause });
  }
}
