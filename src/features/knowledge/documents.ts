import { createHash } from "node:crypto";
import type { Settings } from "../../base/settings.ts";
import type { Embedding } from "../../search/collection.ts";
import { headingLine, type Origin, type Passages, passageId } from "./passages.ts";
import { type Format, readDocument } from "./readers.ts";

export interface Target extends Embedding {
  readonly passages: Passages;
  readonly settings: Settings;
}

export interface Contents {
  readonly document: string;
  readonly isFile: boolean;
  readonly format: Format;
  readonly bytes: Uint8Array;
}

export interface DocumentReport {
  readonly document: string;
  /** A file is `skipped` if it is empty, or is in a folder and of a kind that is not read. */
  readonly status: "added" | "updated" | "unchanged" | "removed" | "skipped" | "failed";
  /** Why it failed. What was stored of it before stays. */
  readonly error?: { readonly code: string; readonly message: string };
  /** What is missing from a document that was stored, such as a PDF's scanned pages. */
  readonly warning?: string;
}

/** Raise it when the same bytes give other passages, so that unchanged files are read again. */
const READERS_VERSION = 2;

/** Puts a document's passages in place of its old ones, in one write: a search sees either, never a mixture. */
export async function storeDocument(
  target: Target,
  { document, isFile, format, bytes }: Contents,
): Promise<DocumentReport> {
  const { passages, settings } = target;
  const hash = createHash("sha256").update(`${READERS_VERSION} ${format} ${isFile} `).update(bytes).digest("base64url");
  const old = await passages.get(passageId(document, 0));
  if (old?.data.hash === hash) return reportOn(document, "unchanged", old.data.warning);

  const { pieces, warning } = await readDocument(document, bytes, format, settings);
  const put = pieces.map(({ text, heading, page }, place) => ({
    id: passageId(document, place),
    text: headingLine(heading) + text,
    data: { document, isFile, hash, count: pieces.length, heading, page, ...(place === 0 && warning && { warning }) },
  }));
  await passages.change((latest) => {
    const length = latest.get(passageId(document, 0))?.data.count ?? 0;
    return { put, delete: Array.from({ length }, (_, place) => passageId(document, place)).slice(put.length) };
  }, target);
  if (put.length === 0) return { document, status: old ? "removed" : "skipped" };
  return reportOn(document, old ? "updated" : "added", warning);
}

function reportOn(document: string, status: DocumentReport["status"], warning: string | undefined): DocumentReport {
  return { document, status, ...(warning && { warning: `"${document}" ${warning}` }) };
}

export async function documentsIn(passages: Passages): Promise<Origin[]> {
  const firsts = (await passages.all()).filter(({ id, data }) => id === passageId(data.document, 0));
  return firsts.map(({ data }) => data);
}
