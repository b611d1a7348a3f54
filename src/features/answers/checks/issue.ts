import type { ErrorInfo } from "../../../../machines/error.ts";
import type { TextRange } from "../../../base/text.ts";

/** A part of an answer that a check found no support for. */
export interface Issue extends TextRange {
  readonly text: string;
  readonly reason: string;
}

/** A check that failed part of the way has both. */
export interface CheckResult {
  readonly issues?: readonly Issue[];
  readonly error?: ErrorInfo | undefined;
}

export function issueAt(start: number, text: string, reason: string): Issue {
  return { start, end: start + text.length, text, reason };
}
