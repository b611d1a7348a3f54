/** A stretch of a document with one place to cite. */
export interface Section {
  readonly blocks: readonly SectionBlock[];
  readonly heading?: string | undefined;
  readonly page?: number | undefined;
}

export type SectionBlock = string | Table;

export interface Table {
  /** The columns' names. */
  readonly header: readonly string[];
  readonly rows: readonly (readonly string[])[];
}

/** What a reader makes of a document. */
export interface ParsedDocument {
  readonly sections: readonly Section[];
  /** What it could not read, as the end of a sentence that begins with the document's name. */
  readonly warning?: string | undefined;
}

export interface DocumentLimits {
  readonly maxDocumentBytes: number;
  readonly maxDocumentChars: number;
}

/** A reader's refusal. Its message is the end of a sentence that begins with the document's name. */
export class Unreadable extends Error {}

export function checkLength(chars: number, { maxDocumentChars }: DocumentLimits): void {
  if (chars > maxDocumentChars)
    throw new Unreadable(`has over ${maxDocumentChars} characters. Split it, or raise maxDocumentChars.`);
}
