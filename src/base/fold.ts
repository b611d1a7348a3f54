import type { TextRange } from "./text.ts";

/** Characters that take no room, such as zero-width spaces and direction marks. */
export const INVISIBLE = /\p{Default_Ignorable_Code_Point}/u;

/** Not all that NFKC changes: it would join a footnote's ² to the number before it. */
const OTHER_FORM = /[\ufb00-\ufb06\ufe50-\ufe6b\uff01-\uffee\u{1d400}-\u{1d7ff}]/u;
const DIGIT = /\p{Nd}/u;
const SOFT_HYPHEN = "\u00ad";
const PLAIN_FORMS: readonly (readonly [RegExp, string])[] = [
  [/\p{Zs}/u, " "],
  [/[\u2010-\u2012\u2212]/u, "-"],
  [/[‘’]/u, "'"],
  [/\u066a/u, "%"],
  [/\u066b/u, "."],
  [/\u066c/u, ","],
];
const FOLDED = new RegExp(
  `(?![ -~])(?:${[INVISIBLE, OTHER_FORM, DIGIT, ...PLAIN_FORMS.map(([form]) => form)].map(({ source }) => source).join("|")})`,
  "gu",
);

/** A character whose plain form has another length. */
interface Resized extends TextRange {
  readonly original: TextRange;
}

/**
 * Rewrites a text as a reader sees it, and knows where each part came from. Digits of any script become 0 to 9, and
 * full-width letters, ligatures, spaces, hyphens and apostrophes their ASCII forms. Invisible characters go.
 * Each character is folded by itself, so a text may be cut anywhere between two.
 */
export class Folder {
  readonly #keepsInvisible: boolean;
  readonly #resized: Resized[] = [];
  #read = 0;
  #written = 0;
  #passed = 0;

  /** A soft hyphen goes even with `keepsInvisible`, since it never parts two words. */
  constructor({ keepsInvisible = false } = {}) {
    this.#keepsInvisible = keepsInvisible;
  }

  /** Folds the next piece of the text. */
  fold(piece: string): string {
    let growth = 0;
    const replace = (character: string, at: number): string => {
      const isKept = this.#keepsInvisible && character !== SOFT_HYPHEN && INVISIBLE.test(character);
      const plain = isKept ? character : plainFormOf(character);
      if (plain.length === character.length) return plain;
      const start = this.#written + at + growth;
      const original = { start: this.#read + at, end: this.#read + at + character.length };
      this.#resized.push({ start, end: start + plain.length, original });
      growth += plain.length - character.length;
      return plain;
    };
    const folded = /[\u0080-\uffff]/.test(piece) ? piece.replace(FOLDED, replace) : piece;
    this.#read += piece.length;
    this.#written += folded.length;
    return folded;
  }

  /** Where a range of the folded text was. Ranges must be asked for in order. */
  originOf({ start, end }: TextRange): TextRange {
    return { start: this.#originAt(start).start, end: this.#originAt(Math.max(start, end - 1)).end };
  }

  #originAt(index: number): TextRange {
    while ((this.#resized[this.#passed]?.end ?? Number.POSITIVE_INFINITY) <= index) this.#passed++;
    const next = this.#resized[this.#passed];
    if (next && next.start <= index) return next.original;
    const last = this.#resized[this.#passed - 1];
    const start = last ? last.original.end + index - last.end : index;
    return { start, end: start + 1 };
  }
}

export function fold(text: string): string {
  return new Folder().fold(text);
}

function plainFormOf(character: string): string {
  if (INVISIBLE.test(character)) return "";
  if (OTHER_FORM.test(character)) return character.normalize("NFKC");
  return asciiDigitOf(character) ?? PLAIN_FORMS.find(([form]) => form.test(character))?.[1] ?? character;
}

/** From 0 to 9, for a digit of any script. */
export function asciiDigitOf(character: string): string | undefined {
  if (!DIGIT.test(character)) return undefined;
  // Unicode keeps each script's digits together, from 0 to 9.
  const code = character.codePointAt(0) as number;
  let value = 0;
  while (DIGIT.test(String.fromCodePoint(code - value - 1))) value++;
  return String(value % 10);
}
