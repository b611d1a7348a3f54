import { type Figure, type Notation, textBefore, UNITLESS } from "./figure.ts";

/** As many characters of a hash as tools show. */
const SHORT_HASH_CHARS = [7, 8, 12];

/** A UUID, a hash or a token. The digits in it are no numbers. */
export const TOKEN: Notation = {
  pattern: /(?<![a-z\d])(?:[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[a-z\d]{7,})/gi,
  read({ 0: written }) {
    const isMixed = written.includes("-") || /\d[a-z]+\d/i.test(written);
    // Such as 1920x1080, 1h30m15s and 05T1430.
    if (!isMixed || /^(?:\d+[xdhmsT])+\d*[a-z]{0,2}$/.test(written)) return undefined;
    const token = written.toLowerCase();
    return {
      addTo: (known) => known.add(...[token.length, ...SHORT_HASH_CHARS].map((end) => `token ${token.slice(0, end)}`)),
      isIn: (known) => known.has(`token ${token}`),
    };
  },
};

/** A phone number or the like, in which only the digits matter and not how they are grouped. */
export const GROUPED_DIGITS: Notation = {
  pattern: new RegExp(
    String.raw`(?<![\d+]|\d[.,-])(?:${[
      String.raw`\+\d{1,15}(?:[ .-]?\(\d{1,4}\)\d{0,8})?(?:[ .-]\d{1,10}){0,6}`,
      String.raw`(?:1[ .-]?)?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}`,
      String.raw`(?:\(0\d{1,4}\) ?\d{2,8}|0\d{1,4}[ -]\d{2,8})(?:[ -]\d{2,6}){0,3}`,
      String.raw`\d{1,8}(?:-\d{1,8}){2,6}`,
      String.raw`(?!19|20)\d{4}(?: \d{4}){3}`,
    ].join("|")})(?!\d|[.,]\d{1,2}\b(?!,))`,
    "g",
  ),
  read({ 0: written }) {
    const digits = written.replace("(0)", "").replace(/\D/g, "");
    // An amount may have a sign, and then it has a decimal point or groups of three.
    if (digits.length < 8 || /^\+(?:\d+\.\d{1,7}|\d(?:[ .]\d{3})+)$/.test(written)) return undefined;
    return digitsFigure(digits, written.startsWith("+"));
  },
};

export function digitsFigure(digits: string, hasCountryCode = false): Figure {
  const national = hasCountryCode ? [1, 2, 3].map((length) => digits.slice(length)) : [];
  const forms = [digits, ...national, ...national.map((number) => `0${number}`)];
  // In North America, the 1 is left out as often as not.
  const short = digits.replace(/^1(?=\d{10}$)/, "");
  return {
    addTo(known) {
      known.add(...[...forms, short].map((form) => `digits ${form}`));
      // As in "the number that ends in 0142".
      known.addNumber(UNITLESS, Number(digits.slice(-4)));
    },
    isIn: (known) =>
      known.has(`digits ${digits}`, `digits ${short}`) || national.some((number) => known.has(`digits 0${number}`)),
  };
}

/** Digits that cannot be an amount, such as those in a link. */
export const ID: Notation = {
  pattern: /\d+/g,
  read: ([digits]) => ({
    addTo(known) {
      known.add(`digits ${digits}`);
      known.addNumber(UNITLESS, Number(digits));
    },
    isIn: (known) => known.has(`digits ${digits}`),
  }),
};

/** A version, an IP address or a section's number. 2.10 is not 2.1. */
export const VERSION: Notation = {
  pattern: /(?<!\d[.,]?)\d+(?:\.\d+)+/g,
  read(match) {
    const [written] = match;
    const parts = written.split(".");
    const isNamed = /\b(?:v|version:? )$/i.test(textBefore(match));
    if (!isNamed && (parts.length < 3 || /^[1-9]\d{0,2}(?:\.\d{3})+$/.test(written))) return undefined;
    const series = parts.slice(0, 2).join(".");
    return {
      addTo(known) {
        known.add(`written ${written}`, `written ${series}`);
        known.addNumber(UNITLESS, Number(parts[0]));
      },
      isIn: (known) => known.has(`written ${written}`),
    };
  },
};

/** The number of a step, a list item or a citation. It claims nothing, so it needs no support. */
export const MARKER: Notation = {
  pattern: new RegExp(
    [
      String.raw`^[ \t>]*(?:[-*+] +)?(?:#{1,6} +)?[*_]{0,2}(?:\(?\d{1,2}[.)](?=[*_]{2}$|[*_]{0,2} |\p{L})|\d{1,2}、)`,
      String.raw`^#{1,6} +\d{1,2}(?:\.\d{1,2})+\.? `,
      String.raw`\b(?:step|option|tip|method|reason|example|question|schritt|paso) #?\d{1,2}(?![\w%]|[.,]\d)`,
      String.raw`第\d{1,2}步|(?:步骤|ステップ) ?\d{1,2}(?!\d)`,
      String.raw`[[【](?:\^|source )?\d{1,2}(?:(?:, ?|[-–])\d{1,2}){0,9}[\]】]`,
      String.raw`(?<=[:;,.] |and |or )\(\d\)(?= \p{L})`,
    ].join("|"),
    "giu",
  ),
  read: ({ 0: written }) => ({
    addTo(known) {
      for (const [number] of written.matchAll(/\d+/g)) known.addNumber(UNITLESS, Number(number));
    },
    isIn: () => true,
  }),
};
