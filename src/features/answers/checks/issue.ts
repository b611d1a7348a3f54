import type { ErrorInfo } from "../../../../machines/error.ts";
import type { TextRange } from "../../../base/text.ts";

/** A part of an answer that a check found no support for. */
export interface AnswerIssue extends TextRange {
  readonly text: string;
  readonly reason: string;
}

/** A check that failed part of the way has both. */
export interface CheckResult {
  readonly issues?: readonly AnswerIssue[];
  readonly error?: ErrorInfo | undefined;
}

export function issueAt(start: number, text: string, reason: string): AnswerIssue {
  return { start, end: start + text.length, text, reason };
}
