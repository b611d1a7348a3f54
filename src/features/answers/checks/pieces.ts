import type { TextRange } from "../../../base/text.ts";

/** What the editor marks or removes as a whole: a sentence, a table's row or a code block. */
export interface Piece extends TextRange {
  readonly text: string;
  readonly kind: "sentence" | "row" | "block";
}

const FENCE = /^[ \t]*(`{3,}(?=[^`]*$)|~{3,})/;
/** What Markdown puts before a line's words. */
export const LINE_LEAD = /^[ \t>]*(?:#{1,6} +)?(?:[-*+] +|\d{1,2}[.)] +|\*\*\d{1,2}[.)]\*\* +)?/;

/** Abbreviations that something always follows, and initials. */
const LEADING = String.raw`Mrs?|Ms|Dr|Prof|St|Mt|vs|cf|[Aa]pprox|[Ii]ncl|[Ee]xcl|ca|bzw|ggf|inkl|e\.g|i\.e|z\. ?B|z|U\.[SK]|(?<=^|\p{Lu}\p{Ll}{0,20}\.? |by |to )\p{Lu}`;
/** Those that may also end a sentence. They do not before a number or a bracket. */
const TRAILING =
  "[Nn]os?|Nr|[Ee]st|[Mm]ax|[Mm]in|[Aa]vg|[Ee]xt|[Tt]el|[Rr]ef|[Ff]ig|[Vv]ol|[Aa]rt|[Ss]ec|[Cc]h|pp?|Rs|Apt|Ste|" +
  String.raw`etc|Inc|Ltd|Co|Corp|[ap]\.m|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun`;
const SENTENCE_GAP = new RegExp(
  String.raw`(?= )(?<=[.!?]["'”’)*]{0,3}(?:\[\d{1,2}\]){0,3})(?<!(?<!\p{L})(?:${LEADING})\.)` +
    String.raw`(?!(?<=(?<!\p{L})(?:${TRAILING})\.) [\d\p{Sc}(#]|(?<=[ap]\.m\.) \p{Lu}{2,4}\b|(?<=\b(?:[Aa]m|[Vv]om|[Bb]is|[Zz]um|den) \d\d?\.)) +(?![ \p{Ll}])|` +
    "(?<=[。！？][」』”）]?)(?![」』”）])",
  "gu",
);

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
