import { stripVTControlCharacters } from "node:util";
import { getBOMEncoding, TextDecoder } from "@exodus/bytes/encoding.js";
import { messageOf, TroupeError } from "../../../machines/error.ts";
import { checkLength, type DocumentLimits, type ParsedDocument, type Section, Unreadable } from "./formats/section.ts";
import { split } from "./split.ts";

export type DocumentFormat = "text" | "markdown" | "mdx" | "html" | "csv" | "docx" | "pdf";

/** By a file's extension, in lower case. */
export const FORMATS: Readonly<Record<string, DocumentFormat>> = {
  ".txt": "text",
  ".text": "text",
  ".md": "markdown",
  ".markdown": "markdown",
  ".mdx": "mdx",
  ".html": "html",
  ".htm": "html",
  ".csv": "csv",
  ".tsv": "csv",
  ".docx": "docx",
  ".pdf": "pdf",
};

/** A document as the texts of its passages, each with its place. */
interface Pieces extends Pick<ParsedDocument, "warning"> {
  readonly pieces: readonly (Omit<Section, "blocks"> & { readonly text: string })[];
}

/** An image kept in the text itself, as editors export them. */
const EMBEDDED_FILE = /(data:[\w/+.-]+;base64,)[\w+/=]+/g;

export function unreadable(document: string, why: string, cause?: unknown): TroupeError {
  return new TroupeError("UNREADABLE_DOCUMENT", `"${document}" ${why}`, { cause });
}

export async function readDocument(
  document: string,
  bytes: Uint8Array,
  format: DocumentFormat,
  limits: DocumentLimits,
): Promise<Pieces> {
  try {
    const { sections, warning } = await read(bytes, format, limits);
    const pieces = sections.flatMap(({ blocks, ...place }) =>
      split(blocks, limits).map((text) => ({ ...place, text })),
    );
    return { pieces, warning };
  } catch (cause) {
    if (cause instanceof Unreadable) throw unreadable(document, cause.message, cause.cause);
    throw unreadable(
      document,
      `cannot be read as a ${format.toUpperCase()} file (${messageOf(cause)}). Export it again.`,
      cause,
    );
  }
}

/** Each format's library loads when its first file comes. */
async function read(bytes: Uint8Array, format: DocumentFormat, limits: DocumentLimits): Promise<ParsedDocument> {
  if (bytes.length === 0) return { sections: [] };
  if (format === "pdf") return (await import("./formats/pdf.ts")).readPdf(bytes, limits);
  if (format === "docx") return (await import("./formats/docx.ts")).readDocx(bytes, limits);
  if (format === "html") {
    const { encodingOf, readHtml } = await import("./formats/html.ts");
    return readHtml(decode(bytes, encodingOf(bytes)), limits);
  }
  const text = decode(bytes, getBOMEncoding(bytes) ?? "utf-8").replace(EMBEDDED_FILE, "$1");
  checkLength(text.length, limits);
  if (format === "text") return { sections: [{ blocks: [text] }] };
  if (format === "csv") return (await import("./formats/csv.ts")).readCsv(text);
  return (await import("./formats/markdown.ts")).readMarkdown(text, format, limits);
}

function decode(bytes: Uint8Array, encoding: string): string {
  let text: string;
  try {
    text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new Unreadable(`is not ${encoding.toUpperCase()} text. Save it as UTF-8.`, { cause });
  }
  if (text.includes("\0"))
    throw new Unreadable("has NUL bytes, so it is not plain text. Remove them, or save it as UTF-8.");
  return stripVTControlCharacters(text).replace(/\r\n?/g, "\n");
}
