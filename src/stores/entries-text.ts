import { type Entry, FORMAT_VERSION, marksOf, type Written } from "../../actors/index.ts";
import { messageOf, TroupeError } from "../../machines/error.ts";
import { isWhole } from "./entry-shapes.ts";

/** One append as every store writes it. A skipped step, the commonest entry, is only its name. */
export function toText(entries: readonly Written[]): string {
  return JSON.stringify(
    (entries as readonly Entry[]).map((entry) => (entry.type === "step.skipped" ? entry.step : entry)),
  );
}

export function fromText<Item extends Written>(id: string, text: string): Item[] {
  try {
    const items: unknown = JSON.parse(text);
    const toEntry = (item: Item | string): Written => (typeof item === "string" ? marksOf(item).skipped : item);
    const entries = Array.isArray(items) ? items.map(toEntry) : undefined;
    if (entries?.every(isWhole)) return entries as Item[];
    throw new Error("it is not a list of whole entries");
  } catch (cause) {
    const message = `Run "${id}" is damaged: part of its journal is not in format version ${FORMAT_VERSION} (${messageOf(cause)}).`;
    throw new TroupeError("UNREADABLE_RUN", message, { cause });
  }
}
