import { createRequire } from "node:module";
import { dirname } from "node:path";
import { messageOf, TroupeError } from "../../machines/error.ts";

/** A stretch of a document with one place to cite. */
export interface Section {
  readonly text: string;
  readonly heading?: string | undefined;
  readonly page?: number | undefined;
}

export type Format = "text" | "markdown" | "pdf";

/** By a file's extension, in lower case. */
export const FORMATS: Readonly<Record<string, Format>> = {
  ".txt": "text",
  ".text": "text",
  ".md": "markdown",
  ".markdown": "markdown",
  ".mdx": "markdown",
  ".pdf": "pdf",
};

/** Headings are stored with each of their passages, so a longer one is cut. */
const MAX_HEADING_CHARS = 150;

/** Markdown would take its last line for a heading. */
const FRONT_MATTER = /^---[ \t]*\n(?=\w+:)[\s\S]*?\n---[ \t]*\n/;

export function unreadable(document: string, why: string, cause?: unknown): TroupeError {
  return new TroupeError("UNREADABLE_DOCUMENT", `"${document}" ${why}`, { cause });
}

export async function sectionsOf(
  document: string,
  bytes: Uint8Array,
  format: Format,
  maxChars: number,
): Promise<Section[]> {
  const checkLength = (chars: number): void => {
    if (chars > maxChars)
      throw unreadable(document, `has over ${maxChars} characters. Split it, or raise maxDocumentChars.`);
  };
  if (format === "pdf") return readPdf(document, bytes, checkLength);
  const text = decode(document, bytes).replace(/\r\n?/g, "\n");
  checkLength(text.length);
  return format === "markdown" ? readMarkdown(text) : [{ text }];
}

function decode(document: string, bytes: Uint8Array): string {
  // Valid in UTF-8, but a sign of UTF-16 or of no text at all.
  if (bytes.includes(0))
    throw unreadable(document, "has NUL bytes, so it is not plain text. Remove them, or save it as UTF-8.");
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (cause) {
    throw unreadable(document, "is not UTF-8 text. Save it as UTF-8.", cause);
  }
}

async function readMarkdown(whole: string): Promise<Section[]> {
  const { default: MarkdownIt } = await import("markdown-it");
  const frontMatter = FRONT_MATTER.exec(whole)?.[0] ?? "";
  const body = whole.slice(frontMatter.length);
  const tokens = new MarkdownIt("commonmark").disable("inline").parse(body, {});
  const lines = body.split("\n");
  const sections: Section[] = [{ text: frontMatter }];
  let open = { titles: [] as string[], start: 0 };

  function close(end: number, hasSubsections: boolean): void {
    const titles = open.titles.filter(Boolean);
    const text = lines.slice(open.start, end).join("\n").trim();
    // A heading with nothing under it may be all that there is to say, and must still be found.
    sections.push({
      heading: titles.join(" › ") || undefined,
      text: text || (hasSubsections ? "" : (titles.at(-1) ?? "")),
    });
  }

  for (const [at, { type, tag, level, map }] of tokens.entries()) {
    if (type !== "heading_open" || level > 0 || !map) continue;
    const depth = Number(tag.slice(1));
    const title = (tokens[at + 1]?.content ?? "").replace(/\s+/g, " ");
    close(map[0], depth > open.titles.length);
    const titles = open.titles.slice(0, depth - 1);
    titles[depth - 1] = title.slice(0, MAX_HEADING_CHARS).toWellFormed();
    open = { titles, start: title.length > MAX_HEADING_CHARS ? map[0] : map[1] };
  }
  close(lines.length, false);
  return sections;
}

async function readPdf(document: string, bytes: Uint8Array, checkLength: (chars: number) => void): Promise<Section[]> {
  const { getDocument } = await import("pdfjs-dist/legacy/build/pdf.mjs");
  const home = dirname(createRequire(import.meta.url).resolve("pdfjs-dist/package.json"));
  const refuse = (cause: unknown): never => {
    throw (cause as Error)?.name === "PasswordException"
      ? unreadable(document, "is locked with a password. Save a copy without one.", cause)
      : unreadable(document, `cannot be read as a PDF (${messageOf(cause)}). Export it again.`, cause);
  };
  const loading = getDocument({
    // The library takes the bytes over, so it gets a copy.
    data: new Uint8Array(bytes),
    // Without these maps, text in many Chinese, Japanese and Korean fonts is left out without a word.
    cMapUrl: `${home}/cmaps/`,
    isEvalSupported: false,
    verbosity: 0,
  });
  try {
    const pdf = await loading.promise.catch(refuse);
    const sections: Section[] = [];
    let chars = 0;
    for (let page = 1; page <= pdf.numPages; page++) {
      const { items } = await pdf
        .getPage(page)
        .then((each) => each.getTextContent())
        .catch(refuse);
      const text = items.map((item) => ("str" in item ? item.str + (item.hasEOL ? "\n" : "") : "")).join("");
      chars += text.trim().length;
      checkLength(chars);
      sections.push({ text, page });
    }
    if (chars === 0) throw unreadable(document, "has no text that can be read. If it is a scan, run OCR on it first.");
    return sections;
  } finally {
    await loading.destroy();
  }
}
