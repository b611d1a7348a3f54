import type { ErrorInfo } from "../../machines/error.ts";

/** A stretch of an answer. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

/** What the editor marks or removes as a whole: a sentence, a table's row or a code block. */
export interface Piece extends Span {
  readonly text: string;
  readonly kind: "sentence" | "row" | "block";
}

/** Something that a check found no support for. */
export interface Doubt extends Span {
  readonly text: string;
  readonly reason: string;
}

const FENCE = /^[ \t]*(`{3,}(?=[^`]*$)|~{3,})/;
/** What Markdown puts before a line's words. A list's numbers are not claims. */
export const LINE_LEAD = /^[ \t>]*(?:#{1,6} +)?(?:[-*+] +|\d{1,2}[.)] +)?/;
const SENTENCE_GAP = /(?<=[.!?]["')*]?)(?<!\b(?:Mr|Mrs|Ms|Dr|No|vs|e\.g|i\.e)\.) +(?![ \p{Ll}])|(?<=[。！？])/gu;

export function piecesOf(answer: string): Piece[] {
  const pieces: Piece[] = [];
  const add = (kind: Piece["kind"], start: number, end: number): void => {
    const text = answer.slice(start, end).trimEnd();
    if (text) pieces.push({ kind, start, end: start + text.length, text });
  };
  let open: { readonly fence: string; readonly start: number } | undefined;
  for (const { 0: line, index } of answer.matchAll(/.+/g)) {
    const fence = FENCE.exec(line)?.[1];
    const end = index + line.length;
    if (open) {
      if (!fence?.startsWith(open.fence) || line.trim() !== fence) continue;
      add("block", open.start, end);
      open = undefined;
    } else if (fence) open = { fence, start: index };
    else if (line.trimStart().startsWith("|")) add("row", index, end);
    else {
      const first = index + (LINE_LEAD.exec(line)?.[0].length ?? 0);
      let start = first;
      for (const gap of answer.slice(first, end).matchAll(SENTENCE_GAP)) {
        add("sentence", start, first + gap.index);
        start = first + gap.index + gap[0].length;
      }
      add("sentence", start, end);
    }
  }
  if (open) add("block", open.start, answer.length);
  return pieces;
}

export function doubtAt(start: number, text: string, reason: string): Doubt {
  return { start, end: start + text.length, text, reason };
}

export type Checked = { readonly doubts: readonly Doubt[]; readonly error?: undefined } | { readonly error: ErrorInfo };

/** Hides text from a check, and leaves all else where it is. */
export function blank(text: string): string {
  return " ".repeat(text.length);
}
