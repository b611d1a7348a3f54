// Undoes what typesetting does to words.

/** An accent that TeX draws apart from its letter, and the combining mark that it stands for. */
const ACCENTS: Readonly<Record<string, string>> = {
  "¨": "\u0308",
  "´": "\u0301",
  "`": "\u0300",
  ˆ: "\u0302",
  "˜": "\u0303",
  ˇ: "\u030c",
  "˚": "\u030a",
  "¸": "\u0327",
};
const ACCENT_AND_LETTER = /(?:[¨ˆ˜ˇ˚¸]|´(?=[aeiouı])|(?<=\p{L})`(?=[aeiouı]))([a-zı])/giu;

/** Ligatures, the shapes that Arabic letters take in a word, and radicals that stand in for Chinese characters. */
const PRESENTATION_FORMS = /[\u2f00-\u2fd5\ufb00-\ufdff\ufe70-\ufefc]/g;
/** Word's bullets, from the fonts Symbol and Wingdings. */
const BULLETS = /[\uf0a7\uf0b7\uf0d8\uf076]/g;

const DOT_LEADER = /(?: ?\.){5,}[ \t]?/g;

const UNSPACED = "[\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}ー，、]";
const UNSPACED_WRAP = new RegExp(`(?<=^[^\\t\\n]{14,}${UNSPACED})\\n(?=${UNSPACED})`, "gmu");
const WORD = /\p{L}+(?:[-‐]\p{L}+)*/gu;
const HYPHEN_WRAP = /(?<![\p{L}\d])([\p{L}\d]+)[-‐]\n([\p{L}\d]+)/gu;
/** English words that a hyphen usually follows, even in the middle of a line. */
const COMPOUND_START =
  /^(?:e|self|non|well|ill|all|half|first|second|third|long|short|full|high|low|one|two|three|cross)$/;
/** As in "pre- and post-war". */
const AFTER_SHARED_HYPHEN = /^(?:and|or|und|oder)$/;

export function repairCharacters(text: string): string {
  return text
    .replace(ACCENT_AND_LETTER, (pair, letter) => `${letter.replace("ı", "i")}${ACCENTS[pair.charAt(0)]}`)
    .replace(PRESENTATION_FORMS, (form) => form.normalize("NFKC"))
    .replace(BULLETS, "•")
    .replace(DOT_LEADER, " … ")
    .normalize("NFC");
}

/**
 * Joins words that the end of a line has cut. Whether a hyphen there is part of the word shows from how the document
 * writes it elsewhere.
 */
export function unwrap(pages: readonly string[]): string[] {
  const words = new Set(
    pages.flatMap((page) => page.replace(HYPHEN_WRAP, " ").replaceAll("‐", "-").toLowerCase().match(WORD) ?? []),
  );
  const join = (_: string, start: string, end: string): string => {
    const [first, second] = [start.toLowerCase(), end.toLowerCase()];
    if (words.has(first + second)) return start + end;
    if (AFTER_SHARED_HYPHEN.test(end)) return `${start}- ${end}`;
    const isCompound =
      words.has(`${first}-${second}`) ||
      COMPOUND_START.test(first) ||
      (first.length > 3 && words.has(first) && words.has(second));
    return /^\p{L}*\p{Ll}-\p{Ll}+$/u.test(`${start}-${end}`) && !isCompound ? start + end : `${start}-${end}`;
  };
  return pages.map((page) => page.replace(HYPHEN_WRAP, join).replace(UNSPACED_WRAP, ""));
}

/**
 * PDF.js turns right-to-left text round letter by letter, and so also the two letters of a ligature: "لا", no, becomes
 * "ال", the. From a page's shapes as they are drawn, this makes the function that puts such words right.
 */
export function ligatureRepairs(glyphs: readonly string[]): (text: string) => string {
  const words: string[][] = [[]];
  for (const glyph of glyphs) {
    if (/^(?=\p{sc=Arabic})[\p{L}\p{M}]+$|^\p{M}+$/u.test(glyph)) words.at(-1)?.unshift(glyph);
    else words.push([]);
  }
  const garbled = (word: string[]): string => word.map((glyph) => [...glyph].reverse().join("")).join("");
  const right = new Map(words.map((word) => [garbled(word), word.join("")]));
  // A spelling that the page really has cannot be told from the garbled one.
  for (const word of words) right.delete(word.join(""));
  return (text) => text.replace(/[\p{L}\p{M}]+/gu, (word) => right.get(word) ?? word);
}
