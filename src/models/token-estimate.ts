// tokenx is close for English and code, but counts a fraction of ids, hashes and most other languages. The weights
// here are fitted to o200k_base, so that no such text comes out much too low.

import { estimateTokenCount } from "tokenx";

/** No estimate comes to more than this for one character. */
export const MOST_TOKENS_PER_CHAR = 2;

/** The letters that often follow a, b, c… in English. A word tends to split into tokens at any other pair. */
const FOLLOWERS = (
  "cdgilmnrst,elu,aehot,eio,acdelmnrstx,ior,e,aeio,bcdeflmnost,,e,aeiloy,aeo," +
  "acdegost,dflmnoprtuvw,aeloru,,adeikmostuy,eiostu,aehiors,nrst,e,ahio,,o,"
).split(",");

// What each costs, in tokens.
const WORD = 0.55;
const RARE_PAIR = 0.7;
const INNER_CAPITAL = 0.35;
const FIRST_SIGN = 0.7;
const FURTHER_SIGN = 0.7;
const DIGITS_PER_TOKEN = 3;

/** Tokens for each UTF-16 unit, from this one up to the next that is listed. */
const SCRIPTS: readonly (readonly [from: number, tokens: number])[] = [
  [0x80, 0.85], // accented Latin
  [0x300, 1.1], // combining marks
  [0x370, 0.42], // Greek
  [0x400, 0.75], // Cyrillic capitals
  [0x430, 0.35], // Russian
  [0x450, 1.3], // other Cyrillic
  [0x530, 0.47], // Armenian, Hebrew
  [0x600, 0.4], // Arabic
  [0x670, 0.8], // its letters for Persian and Urdu
  [0x700, 2], // Syriac, Thaana
  [0x900, 0.42], // Devanagari, Bengali
  [0xa00, 0.62], // Gurmukhi
  [0xa80, 0.43], // Gujarati
  [0xb00, 1.15], // Odia
  [0xb80, 0.38], // Tamil
  [0xc00, 0.5], // Telugu, Kannada
  [0xd00, 0.42], // Malayalam
  [0xd80, 0.63], // Sinhala
  [0xe00, 0.45], // Thai
  [0xe80, 1.9], // Lao, Tibetan
  [0x1000, 0.57], // Myanmar
  [0x10a0, 0.38], // Georgian
  [0x1100, 2], // Ethiopic and others
  [0x1780, 0.63], // Khmer
  [0x1800, 2],
  [0x1e00, 0.5], // Vietnamese
  [0x1f00, 1.1], // punctuation
  [0x2070, 1.7], // symbols
  [0x3000, 0.8], // kana
  [0x3400, 0.95], // Han
  [0xa000, 2],
  [0xac00, 0.75], // Hangul
  [0xd800, 1.2], // each half of an emoji
  [0xe000, 2],
  [0xff00, 1.1], // full-width and half-width forms
];

type Kind = "small" | "capital" | "digit" | "space" | "sign" | "other";

let scriptTokens: Float32Array | undefined;

/** An estimate, which is seldom more than a tenth under the count of OpenAI's tokenizer. */
export function estimateTokens(text: string): number {
  return Math.max(estimateTokenCount(text), Math.round(weigh(text)));
}

function weigh(text: string): number {
  let [tokens, repeats, last] = [0, 0, "\n"];
  let lastKind: Kind = "space";
  for (let index = 0; index < text.length; index++) {
    const char = text.charAt(index);
    const kind = kindOf(char);
    repeats = kind === lastKind ? repeats + 1 : 0;
    if (kind === "other") tokens += weighScript(text.charCodeAt(index));
    else if (kind === "small" || kind === "capital") tokens += weighLetter(char, kind, last, lastKind);
    // A word takes in the space before it, and a sign the line's end after it. A number does neither.
    else if (kind === "digit") tokens += Number(repeats % DIGITS_PER_TOKEN === 0) + Number(last === " ");
    else if (kind === "space")
      tokens += Number(repeats === 1 || (repeats === 0 && char !== " " && lastKind !== "sign"));
    else if (repeats === 0) tokens += FIRST_SIGN;
    else if (repeats > 1 && char !== last) tokens += FURTHER_SIGN;
    last = char;
    lastKind = kind;
  }
  return tokens;
}

function kindOf(char: string): Kind {
  if (char > "\x7f") return "other";
  if (char >= "a" && char <= "z") return "small";
  if (char >= "A" && char <= "Z") return "capital";
  if (char >= "0" && char <= "9") return "digit";
  return char <= " " ? "space" : "sign";
}

function weighLetter(char: string, kind: Kind, last: string, lastKind: Kind): number {
  const goesOn = lastKind === "capital" || (lastKind === "small" && kind === "small");
  if (!goesOn) return WORD;
  const isCommon = FOLLOWERS[(last.charCodeAt(0) & 31) - 1]?.includes(char.toLowerCase());
  return (isCommon ? 0 : RARE_PAIR) + (kind === "capital" ? INNER_CAPITAL : 0);
}

function weighScript(unit: number): number {
  scriptTokens ??= SCRIPTS.reduce((all, [from, tokens]) => all.fill(tokens, from), new Float32Array(0x10000));
  return scriptTokens[unit] as number;
}
