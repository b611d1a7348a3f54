import { createHash } from "node:crypto";
import { z } from "zod";
import type { FeatureEntries, RunView } from "../../../actors/index.ts";
import type { ErrorInfo } from "../../../machines/error.ts";

export const MEMORY_KINDS = ["profile", "memory", "learning", "culture"] as const;

export type MemoryKind = (typeof MEMORY_KINDS)[number];

/** Something that may be worth keeping. */
export interface Candidate {
  readonly kind: MemoryKind;
  readonly text: string;
  /** For the profile: what the text is the value of, such as `city`. */
  readonly field?: string | undefined;
}

/** Where a memory came from. One that code added has only a time. */
export interface Provenance {
  readonly runId?: string | undefined;
  readonly sessionId?: string | undefined;
  /** When it was last said, in ISO form. */
  readonly at: string;
}

export interface Memory extends Candidate, Provenance {
  readonly id: string;
}

declare module "../../../actors/index.ts" {
  interface FeatureEntries {
    /** It names the memory and leaves its text out, so that erasing it leaves nothing behind here. */
    "memory.written": {
      readonly type: "memory.written";
      readonly action: "added" | "merged" | "replaced" | "deleted";
      readonly kind: MemoryKind;
      readonly memoryId: string;
      readonly agent: string;
      readonly tenantId?: string;
      readonly userId?: string;
    };
    "memory.failed": { readonly type: "memory.failed"; readonly job: string; readonly error: ErrorInfo };
  }
}

export type MemoryWrite = Omit<FeatureEntries["memory.written"], "type">;

export const memoryView: RunView = { entries: { "memory.written": "debug", "memory.failed": "debug" } };

/** A memory is a sentence or two. */
const MAX_TEXT_CHARS = 1000;
const MAX_FIELD_CHARS = 64;

export const textSchema = z.string().trim().min(1).max(MAX_TEXT_CHARS);

export const fieldSchema = z.string().trim().min(1).max(MAX_FIELD_CHARS);

/** The same words, or the same field, give the same id: so a repeat merges, and a write can be made twice. */
export function idOf({ kind, text, field }: Candidate): string {
  const words = (field ?? text)
    .normalize("NFKC")
    .toLowerCase()
    .replace(/\s+/g, " ")
    .replace(/[.。]$/, "");
  return `${kind}_${createHash("sha256").update(words).digest("hex").slice(0, 16)}`;
}

export function kindOf(id: string): MemoryKind | undefined {
  return MEMORY_KINDS.find((kind) => id.startsWith(`${kind}_`));
}

export function lineOf({ field, text }: Candidate): string {
  return field === undefined ? text : `${field}: ${text}`;
}
