/** A stretch of a document with one place to cite. */
export interface Section {
  readonly blocks: readonly Block[];
  readonly heading?: string | undefined;
  readonly page?: number | undefined;
}

export type Block = string | Table;

export interface Table {
  /** The columns' names. */
  readonly header: readonly string[];
  readonly rows: readonly (readonly string[])[];
}

/** What a reader makes of a document. */
export interface Reading {
  readonly sections: readonly Section[];
  /** What it could not read, as the end of a sentence that begins with the document's name. */
  readonly warning?: string | undefined;
}

export interface Limits {
  readonly maxDocumentBytes: number;
  readonly maxDocumentChars: number;
}

/** A reader's refusal. Its message is the end of a sentence that begins with the document's name. */
export class Unreadable extends Error {}

export function checkLength(chars: number, { maxDocumentChars }: Limits): void {
  if (chars > maxDocumentChars)
    throw new Unreadable(`has over ${maxDocumentChars} characters. Split it, or raise maxDocumentChars.`);
}

/**
 * Marks raised or lowered text that would otherwise change the number or word before it: 450^2, m^2, 101_2.
 * The "st" of "1st" and the "2" of "CO2" read as they are.
 */
export function markShifted(before: string, text: string, shift: "raised" | "lowered"): string {
  if (shift === "lowered") return /\d$/.test(before) && /^\d/.test(text) ? `_${text}` : text;
  const isOrdinal = /\d$/.test(before) && /^(?:st|nd|rd|th|[èe]r?e?|[èe]me|[oa])\b/i.test(text);
  return /\S$/.test(before) && /^[-−+]?[\p{L}\d]/u.test(text) && !isOrdinal ? `^${text}` : text;
}
