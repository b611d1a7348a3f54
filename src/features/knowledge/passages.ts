import type { Whose } from "../../../actors/index.ts";
import type { SourcedPassage } from "../../models/sources.ts";
import type { Collection } from "../../search/collection.ts";
import type { Collections } from "../../search/collections.ts";
import type { Query } from "../../search/query.ts";
import { type BaseOptions, basesOf, DEFAULT_PASSAGES } from "./options.ts";

/** What is stored with each passage. A document has no record of its own: its first passage stands for it. */
export interface PassageData {
  readonly document: string;
  readonly isFile: boolean;
  /** Of the document's contents. */
  readonly hash: string;
  /** How many passages the document has. */
  readonly count: number;
  readonly heading: string | undefined;
  readonly page: number | undefined;
  /** In the first passage: what could not be read. */
  readonly warning?: string;
}

export type Passages = Collection<PassageData>;

export function passagesOf(collections: Collections, { name, perTenant }: BaseOptions, { tenantId }: Whose): Passages {
  return collections.of({
    kind: "knowledge",
    tenantId: perTenant ? tenantId : undefined,
    userId: undefined,
    key: [name],
  });
}

/** The versions of these agents' bases, which change with each write. */
export function versionsOf(
  agents: Parameters<typeof basesOf>[0],
  collections: Collections,
  whose: Whose,
): Promise<unknown[]> {
  return Promise.all(basesOf(agents).map((base) => passagesOf(collections, base, whose).version()));
}

export function passageId(document: string, place: number): string {
  return `${place} ${document}`;
}

/** A passage is found by its heading too. */
export function headingLine(heading: string | undefined): string {
  return heading ? `${heading}\n` : "";
}

export async function searchBase(
  passages: Passages,
  base: BaseOptions,
  query: Query,
  signal: AbortSignal | undefined,
): Promise<SourcedPassage[]> {
  const { embedder, limit = DEFAULT_PASSAGES } = base;
  const hits = await passages.search(query, { limit, embedder, signal });
  return hits.map(({ text, data: { document, heading, page } }) => ({
    source: [document, heading, page && `page ${page}`].filter(Boolean).join(" › "),
    text: text.slice(headingLine(heading).length),
    document,
    ...(heading && { heading }),
    ...(page && { page }),
  }));
}
