// A PDF draws Hebrew and Arabic from left to right, and PDF.js turns each piece round but not the line that they make.

const RTL = "(?=[\\p{L}\\p{M}])[\\u0590-\\u08ff\\ufb1d-\\ufdff\\ufe70-\\ufefc]";
const LTR = `(?!${RTL})\\p{L}`;

const RTL_LETTER = new RegExp(RTL, "gu");
const LTR_LETTER = new RegExp(LTR, "gu");
const RTL_RUN = new RegExp(`${RTL}(?:(?:(?!${LTR}).)*${RTL})?`, "gu");
/** Words in a left-to-right script with the numbers among them, or one number. Both read from the left anywhere. */
const LTR_RUN = new RegExp(
  `\\p{Nd}*${LTR}(?:(?:(?!${RTL})[^\\t])*(?:${LTR}|\\p{Nd}))?|[$€£₪]?\\p{Nd}+(?:[.,:/٫٬-]\\p{Nd}+)*[%٪$€£₪]?`,
  "gu",
);
const BRACKETS = ["()", "[]"] as const;

export function hasRightToLeft(text: string): boolean {
  return text.search(RTL_LETTER) >= 0;
}

/** By most of its letters. */
export function isRightToLeft(text: string): boolean {
  return hasRightToLeft(text) && (text.match(RTL_LETTER)?.length ?? 0) > (text.match(LTR_LETTER)?.length ?? 0);
}

/** The order of drawing from that of reading, and the other way: the change undoes itself. */
export function toDrawnOrder(text: string, rightToLeft: boolean): string {
  if (rightToLeft) return flip(text);
  return hasRightToLeft(text) ? text.replace(RTL_RUN, flip) : text;
}

/** A line has the direction of the letters at its ends or, if those differ, the page's. */
export function toReadingOrder(line: string, isPageRightToLeft: boolean): string {
  const letters = line.match(/\p{L}/gu) ?? [];
  const [first, last] = [letters[0], letters.at(-1)].map((letter) => hasRightToLeft(letter ?? ""));
  const text = toDrawnOrder(line, first === last ? (first ?? false) : isPageRightToLeft);
  return BRACKETS.reduce(withBracketsFacing, text);
}

function flip(text: string): string {
  return reverse(text.replace(LTR_RUN, reverse));
}

function reverse(text: string): string {
  return [...text].reverse().join("");
}

/** Some programs name a bracket by its shape and some by its meaning. One that opens has a word right after it. */
function withBracketsFacing(text: string, [open = "", close = ""]: string): string {
  const misplaced = new RegExp(
    `(?<=^|\\s)\\${close}(?=[\\p{L}\\p{Nd}])|(?<=[\\p{L}\\p{Nd}])\\${open}(?=$|[\\s.,،:;])`,
    "gu",
  );
  return text.replace(misplaced, (bracket) => (bracket === open ? close : open));
}
