import { createHash } from "node:crypto";
import { existsSync, type Stats } from "node:fs";
import { readdir, readFile, realpath, stat } from "node:fs/promises";
import { extname, join, relative, resolve, sep } from "node:path";
import { type ErrorInfo, isTroupeError, messageOf, TroupeError, toErrorInfo } from "../../../machines/error.ts";
import type { Settings } from "../../base/settings.ts";
import type { EmbedOptions } from "../../search/collection.ts";
import { headingLine, type PassageData, type Passages, passageId } from "./passages.ts";
import { type DocumentFormat, FORMATS, readDocument, unreadable } from "./readers.ts";

export interface IngestTarget extends EmbedOptions {
  readonly passages: Passages;
  readonly settings: Settings;
}

interface Contents {
  readonly document: string;
  readonly isFile: boolean;
  readonly format: DocumentFormat;
  readonly bytes: Uint8Array;
}

export interface DocumentReport {
  readonly document: string;
  /** A file is `skipped` if it is empty, or is in a folder and of a kind that is not read. */
  readonly status: "added" | "updated" | "unchanged" | "removed" | "skipped" | "failed";
  /** Why it failed. What was stored of it before stays. */
  readonly error?: ErrorInfo;
  /** What is missing from a document that was stored, such as a PDF's scanned pages. */
  readonly warning?: string;
}

/** Raise it when the same bytes give other passages, so that unchanged files are read again. */
const READERS_VERSION = 2;

/** Puts a document's passages in place of its old ones, in one write: a search sees either, never a mixture. */
export async function storeDocument(
  target: IngestTarget,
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

export async function documentsIn(passages: Passages): Promise<PassageData[]> {
  const firsts = (await passages.all()).filter(({ id, data }) => id === passageId(data.document, 0));
  return firsts.map(({ data }) => data);
}

export interface Progress extends DocumentReport {
  /** How many documents have been handled, this one included. */
  readonly done: number;
  readonly total: number;
}

/** Hidden files, Office's lock files and installed packages. */
const IGNORED = /^(\.|~\$|node_modules$)/;

/** Brings a base up to date with files and folders. A file that cannot be read is reported, and the rest go on. */
export async function ingest(
  target: IngestTarget,
  paths: readonly string[],
  onProgress: ((progress: Progress) => void) | undefined,
): Promise<DocumentReport[]> {
  const { passages, embedder, signal } = target;
  const roots = paths.map((path) => resolve(path));
  const files = new Set<string>();
  for (const root of roots) await walk(root, files, []).catch((cause) => refusePath(root, cause));
  const gone = (await documentsIn(passages))
    .filter(({ isFile, document }) => isFile && isMissingFrom(roots, resolve(document)))
    .map(({ document }) => document);

  const reports: DocumentReport[] = [];
  const addReport = (report: DocumentReport): void => {
    const done = reports.push(report);
    onProgress?.({ ...report, done, total: files.size + gone.length });
  };
  for (const file of files) {
    signal?.throwIfAborted();
    addReport(await ingestFile(target, file, roots.includes(file)));
  }
  if (gone.length > 0) {
    const names = new Set(gone);
    await passages.erase(({ data }) => names.has(data.document));
    for (const document of gone) addReport({ document, status: "removed" });
  }
  if (embedder) await passages.embedAll(embedder, signal);
  return reports;
}

/** Relative and with forward slashes, so that it is the same in every checkout. */
function nameOf(file: string): string {
  return relative(".", file).replaceAll(sep, "/");
}

function isMissingFrom(roots: readonly string[], file: string): boolean {
  return roots.some((root) => file.startsWith(join(root, sep))) && !existsSync(file);
}

function refusePath(path: string, cause: unknown): never {
  throw new TroupeError("INVALID_OPTION", `Cannot add "${nameOf(path)}": ${messageOf(cause)}. Check the path.`, {
    cause,
  });
}

/** Follows links, but not into a folder that it is already in. */
async function walk(path: string, files: Set<string>, above: readonly string[]): Promise<void> {
  // A broken link within a folder is one file's failure, which reading it reports.
  const stats = above.length === 0 ? await stat(path) : await stat(path).catch(() => undefined);
  if (!stats?.isDirectory()) return void files.add(path);
  const real = await realpath(path);
  if (above.includes(real)) return;
  for (const name of (await readdir(path)).sort()) {
    if (!IGNORED.test(name)) await walk(join(path, name), files, [...above, real]);
  }
}

async function ingestFile(target: IngestTarget, file: string, isNamed: boolean): Promise<DocumentReport> {
  const document = nameOf(file);
  const format = FORMATS[extname(file).toLowerCase()];
  if (!format && !isNamed) return { document, status: "skipped" };
  const refuse = (cause: unknown): never => {
    throw unreadable(document, `cannot be opened: ${messageOf(cause)}`, cause);
  };
  try {
    if (!format) throw unreadable(document, `is not one of ${Object.keys(FORMATS).join(", ")}. Convert it to one.`);
    checkFile(document, await stat(file).catch(refuse), target.settings.maxDocumentBytes);
    return await storeDocument(target, { document, isFile: true, format, bytes: await readFile(file).catch(refuse) });
  } catch (error) {
    // A store or an embedder that fails would fail for every file.
    if (!isTroupeError(error) || error.code !== "UNREADABLE_DOCUMENT") throw error;
    return { document, status: "failed", error: toErrorInfo(error) };
  }
}

function checkFile(document: string, stats: Stats, maxBytes: number): void {
  if (!stats.isFile()) throw unreadable(document, "is not an ordinary file.");
  if (stats.size > maxBytes)
    throw unreadable(document, `has over ${maxBytes} bytes. Split it, or raise maxDocumentBytes.`);
}
