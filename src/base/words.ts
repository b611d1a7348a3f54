import { stemmer } from "stemmer";
import { asciiDigitOf } from "./fold.ts";

const UNSPACED = String.raw`\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{sc=Hangul}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}`;
const UNSPACED_RUN = new RegExp(String.raw`((?:(?=[\p{L}\p{M}])[${UNSPACED}])+)`, "u");

/** A symbol is a word of its own, since "㎏" holds letters and "™" must not join the name before it. */
const WORD = /[\p{L}\p{N}\p{M}\p{Default_Ignorable_Code_Point}]+|\p{So}/gu;
const LETTERS = /[\p{L}\p{N}\p{M}]+/gu;

/** Where a word may also be read as two: at an invisible character, a letter-like apostrophe or a footnote's number. */
const INNER_BREAK = /[\p{Default_Ignorable_Code_Point}ʻʼ]+|(?<!\p{No})(?=\p{No})/u;

/** Marks that writers often leave out. Indic and Thai vowels and the voicing of kana are spelling, and stay. */
const ACCENTS = new RegExp(
  [
    String.raw`(?![\u3099\u309a])(?=\p{M})[\p{sc=Inherited}\p{sc=Cyrillic}\p{sc=Hebrew}\p{sc=Arabic}\p{sc=Syriac}]`,
    String.raw`[\u093c\u09bc\u0a3c\u0abc\u0b3c\u0cbc]`, // the nukta of each Indic script
    String.raw`\u0640`, // the stroke that stretches an Arabic word
  ].join("|"),
  "gu",
);

/** Letters that Unicode does not decompose, listed under what people type for them. */
const PLAIN_LETTERS = new Map(
  Object.entries({
    ae: "æ",
    b: "ƀɓ",
    d: "đðɖɗ",
    e: "ǝəɛ",
    f: "ƒ",
    g: "ǥ",
    h: "ħ",
    i: "ɨ",
    k: "ƙ",
    l: "ł",
    n: "ŋɲ",
    o: "øɔ",
    oe: "œ",
    t: "ŧ",
    th: "þ",
    u: "ʉ",
    y: "ƴ",
    σ: "ς",
    г: "ґ",
    "\u0627": "\u0671", // alef, for alef wasla
    "\u0643": "\u06a9", // Arabic kaf, for the Persian
    "\u0647": "\u0629\u06c1\u06d5", // heh, for teh marbuta and the Urdu and Persian forms
    "\u064a": "\u0649\u06cc", // yeh, for those without dots
    "\u0902": "\u0901", // anusvara, for candrabindu
  }).flatMap(([plain, letters]) => Array.from(letters, (letter) => [letter, plain] as const)),
);

const KATAKANA = /[ァ-ヶ]/;
const KATAKANA_TO_HIRAGANA = -0x60;
const NOT_PLAIN = new RegExp(String.raw`[${[...PLAIN_LETTERS.keys()].join("")}]|${KATAKANA.source}|(?!\d)\p{Nd}`, "gu");

/** In a small collection these are rare enough to look significant, and they are not. */
const STOP_WORDS = new Set(
  `a an the and or but if of to in on at by for from with about as is are was were be been am do does did have has had
  i me my we our you your he she his her it its they their this that these those there what which who when where why how
  can could should would s t please`.split(/\s+/),
);
const STOP_CHARACTERS = new Set("的了是吗呢我你のはをがに");

/** Most words come again and again, and working out their terms is most of the cost of indexing. */
const termCache = new Map<string, readonly string[]>();
const MAX_CACHED_WORDS = 30_000;
/** A longer one is most likely a sentence without spaces. */
const MAX_CACHED_CHARS = 16;
/** Databases limit the size of an index entry, so a longer word is indexed by its start. */
const MAX_WORD_CHARS = 100;

/** What a text is indexed under: its words, without case, accents or English endings. */
export function termsOf(text: string): string[] {
  return termsOfWords(text.match(WORD) ?? []);
}

/** The terms worth looking for. Stop words are recognised by their spelling, so that "thé" is not taken for "the". */
export function queryTermsOf(query: string): Set<string> {
  const words = [...new Set(query.match(WORD))];
  const significant = termsOfWords(words.filter((word) => !STOP_WORDS.has(word.toLowerCase()))).filter(
    (term) => !STOP_CHARACTERS.has(term),
  );
  return new Set(significant.length > 0 ? significant : termsOfWords(words));
}

function termsOfWords(words: readonly string[]): string[] {
  const terms: string[] = [];
  for (const word of words) for (const term of termCache.get(word) ?? cacheTermsOf(word)) terms.push(term);
  return terms;
}

/** The distinct words of the texts and numbers in a value, without case or accents, but with their endings. */
export function wordsIn(value: unknown): Set<string> {
  const words = new Set<string>();
  // Iterating a set also visits what is added meanwhile, and visits the members of a cycle only once.
  const parts = new Set([value]);
  for (const part of parts) {
    if (typeof part === "string" || typeof part === "number" || typeof part === "bigint") {
      for (const word of unstemmed(String(part))) words.add(word.slice(0, MAX_WORD_CHARS).toWellFormed());
    } else if (part instanceof Map || part instanceof Set) {
      for (const item of part) parts.add(item);
    } else if (typeof part === "object" && part !== null && !ArrayBuffer.isView(part)) {
      for (const item of Object.values(part)) parts.add(item);
    }
  }
  return words;
}

function unstemmed(text: string): string[] {
  if (!/\P{ASCII}/u.test(text)) return text.toLowerCase().match(/[a-z\d]+/g) ?? [];
  return [...new Set(text.match(WORD))].flatMap((word) => split(word, String));
}

function cacheTermsOf(piece: string): readonly string[] {
  // A piece of a string keeps the whole of it alive, and that may be megabytes.
  const word = Buffer.from(piece).toString();
  const terms = split(word, stemmer);
  if (termCache.size >= MAX_CACHED_WORDS) termCache.clear();
  if (word.length <= MAX_CACHED_CHARS) termCache.set(word, terms);
  return terms;
}

function split(word: string, stem: (word: string) => string): string[] {
  const parts = word.split(INNER_BREAK);
  const readings = parts.length > 1 ? [parts.join(""), ...parts] : parts;
  const terms: string[] = [];
  for (const letters of readings.map(folded).join(" ").match(LETTERS) ?? []) {
    for (const [at, run] of letters.split(UNSPACED_RUN).entries()) {
      if (at % 2 === 1) addWithPairs(terms, run);
      else if (run) terms.push(stem(run));
    }
  }
  return terms;
}

function folded(word: string): string {
  const bare = word.normalize("NFKD").replace(ACCENTS, "");
  // By way of capitals, "ß" becomes "ss" and the Turkish "ı" becomes "i".
  const small = bare.toLowerCase().toUpperCase().toLowerCase();
  return small.replace(NOT_PLAIN, plainFormOf).normalize("NFC");
}

function plainFormOf(character: string): string {
  const code = character.codePointAt(0) as number;
  if (KATAKANA.test(character)) return String.fromCodePoint(code + KATAKANA_TO_HIRAGANA);
  return asciiDigitOf(character) ?? PLAIN_LETTERS.get(character) ?? character;
}

/** Text without spaces is read as its characters and their pairs, which needs no dictionary. */
function addWithPairs(terms: string[], run: string): void {
  let previous = "";
  for (const character of run) {
    terms.push(character);
    if (previous) terms.push(previous + character);
    previous = character;
  }
}
