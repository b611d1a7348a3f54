import { z } from "zod";
import type { Whose } from "../../../actors/index.ts";
import type { Settings } from "../../base/settings.ts";
import * as shapes from "../../base/shapes.ts";
import { validate } from "../../base/validate.ts";
import type { SourcedPassage } from "../../models/sources.ts";
import type { Collections } from "../../search/collections.ts";
import type { DocumentReport, IngestTarget, Progress } from "./ingest.ts";
import { type BaseOptions, baseSchema, limitSchema } from "./options.ts";
import { passagesOf, searchBase } from "./passages.ts";

const name = z.string().min(1).max(1000);
const signal = z.instanceof(AbortSignal).optional();
const addSchema = z.strictObject({ paths: z.array(z.string().min(1)), onProgress: shapes.fn.optional(), signal });
const textSchema = z.strictObject({
  document: name,
  text: z.string(),
  format: z.enum(["text", "markdown"]).default("markdown"),
  signal,
});
const searchSchema = z.strictObject({ query: z.string(), limit: limitSchema.optional(), signal });

export interface SignalOption {
  readonly signal?: AbortSignal;
}

interface KnowledgeServices {
  readonly collections: Collections;
  readonly settings: Settings;
}

/** What `runtime.knowledge(name)` gives. */
export class KnowledgeBase {
  readonly #base: BaseOptions;
  readonly #whose: Whose;
  /** Throws once the runtime is closed. */
  readonly #services: () => KnowledgeServices;

  /** @internal */
  constructor(base: BaseOptions, whose: Whose, services: () => KnowledgeServices) {
    this.#base = validate(baseSchema, base, "INVALID_OPTION", "The knowledge base");
    this.#whose = whose;
    this.#services = services;
  }

  /** Adds files and folders. Unchanged files are left alone, and those gone from a folder are removed. */
  async add(
    paths: string | readonly string[],
    options: SignalOption & { readonly onProgress?: (progress: Progress) => void } = {},
  ): Promise<DocumentReport[]> {
    const checked = validate(addSchema, { ...options, paths: [paths].flat() }, "INVALID_OPTION", "add");
    const { ingest } = await import("./ingest.ts");
    return ingest(this.#target(checked.signal), checked.paths, options.onProgress);
  }

  /** Adds or replaces the document of this name. The text is read as Markdown unless `format` says otherwise. */
  async addText(
    document: string,
    text: string,
    options: SignalOption & { readonly format?: "text" | "markdown" } = {},
  ): Promise<DocumentReport> {
    const { format, signal } = validate(textSchema, { ...options, document, text }, "INVALID_OPTION", "addText");
    const { storeDocument } = await import("./ingest.ts");
    return storeDocument(this.#target(signal), { document, isFile: false, format, bytes: Buffer.from(text) });
  }

  /** Erases a document, earlier versions too, and says whether it was there. */
  async remove(document: string): Promise<boolean> {
    validate(name, document, "INVALID_OPTION", "The document's name");
    return (await this.#target().passages.erase(({ data }) => data.document === document)).length > 0;
  }

  async documents(): Promise<{ document: string; passages: number }[]> {
    const { documentsIn } = await import("./ingest.ts");
    return (await documentsIn(this.#target().passages)).map(({ document, count }) => ({ document, passages: count }));
  }

  /** What a run with this input would be given, best first. */
  async search(query: string, options: SignalOption & { readonly limit?: number } = {}): Promise<SourcedPassage[]> {
    const { limit = this.#base.limit, signal } = validate(
      searchSchema,
      { ...options, query },
      "INVALID_OPTION",
      "search",
    );
    return searchBase(this.#target().passages, { ...this.#base, limit }, query, signal);
  }

  #target(signal?: AbortSignal): IngestTarget {
    const { collections, settings } = this.#services();
    const passages = passagesOf(collections, this.#base, this.#whose);
    return { passages, settings, embedder: this.#base.embedder, signal };
  }
}
