import { type Figure, MAX_DIGITS, type Notation, textAfter, textBefore, UNITLESS } from "./figure.ts";
import { digitsFigure } from "./ids.ts";
import { type Quantity, quantityFigure, SCALES, signMatters } from "./quantity.ts";
import { countsThings, unitAround } from "./units.ts";

const SCALE = [
  String.raw` ?(?:[Hh]undred|[Tt]housand|lakh|crore|(?:[Mm]|[Bb]|[Tt]r)illion)\b`,
  " ?[千万亿億](?![克米])",
  String.raw`(?<![A-Za-z]\d)(?:[kKMB]|bn|(?<=\p{Sc}[\d.]{1,6})m|e[+-]\d\d?)\b`,
].join("|");

/** 1,234.5 or 12,34,567, and 1.234,5. */
const DECIMAL_POINT = /^(\d*|[1-9]\d{0,2}(?:(?:,\d{2})*,\d{3}|(?:[,' ]\d{3})+))(?:\.(\d+))?$/;
const DECIMAL_COMMA = /^(\d+|[1-9]\d{0,2}(?:[. ]\d{3})+)(?:,(\d+))?$/;

/** Signs of a text in which 1.500 is not one and a half. */
const EUROPEAN = /\d,\d\d?(?![\d,])|\b(?:der|das|und|ist|wir|sie|für|el|los|las|una|il|het|een|uma)\b/i;

const PERIOD =
  /^(?: ?(?:\p{Sc}|%|[a-z]{1,7}))??(?:(?: ?\/ ?| per | an? | each )(hour|day|week|month|year)\b| (hourly|daily|weekly|monthly|yearly))/iu;

export const IN_DIGITS: Notation = {
  pattern: new RegExp(String.raw`((?:(?<![\p{L}\d.])\.)?\d+(?:[.,']\d+| \d{3}(?!\d))*)(?:(${SCALE})| ?(%))?`, "gu"),
  read(match, lineBefore) {
    const [, written = "", scale, percent] = match;
    const after = textAfter(match);
    // A value of JSON or CSV has its line to itself, after its name.
    const before = textBefore(match).replace(/^-?$/, (sign) => `${lineBefore.slice(-32)}\n${sign}`);
    const unit = percent ? unitAround("", percent) : unitAround(before, after);
    const size = scale ? (SCALES[scale.trim().toLowerCase()] ?? Number(`1${scale}`)) : 1;
    const read = (text: string, notations: readonly RegExp[]): Figure | undefined => {
      const [, whole, fraction = ""] = notations.map((notation) => notation.exec(text)).find(Boolean) ?? [];
      if (whole === undefined) return undefined;
      const digits = whole.replace(/\D/g, "");
      if (digits.length > MAX_DIGITS) return digitsFigure(digits + fraction);
      const value = Number(`${digits}.${fraction}0`) * size;
      const quantity = { value, step: size / 10 ** fraction.length, isScaled: size !== 1, unit, before, after };
      return quantity.isScaled || signMatters(quantity) ? quantityFigure(quantity) : figureInContext(text, quantity);
    };

    // In a row of CSV, a comma separates two numbers.
    const isInRow = !unit && written.includes(",") && (/[^\s\d],$/.test(before) || /^,[^\s\d]/.test(after));
    // JSON is never European, whatever the value before it says.
    const isEuropean =
      written.includes(".") && (/^ ?(?:€|Euro)/.test(after) || EUROPEAN.test(`${textBefore(match)} ${after}`));
    const notations = isEuropean ? [DECIMAL_COMMA, DECIMAL_POINT] : [DECIMAL_POINT, DECIMAL_COMMA];
    const whole = isInRow ? undefined : read(written, notations);
    if (whole && (unit || !/^\d+(?: \d+)+$/.test(written))) return whole;

    // It is, or may be, a list.
    const parts = written.split(/[ ,']/).map((part) => read(part, [DECIMAL_POINT]) ?? digitsFigure(part));
    return {
      addTo(known) {
        whole?.addTo(known);
        for (const part of parts) part.addTo(known);
      },
      isIn: (known) => whole?.isIn(known) || parts.every((part) => part.isIn(known)),
    };
  },
};

/** Such as 1½. */
export const FRACTION: Notation = {
  pattern: /(?:(?<![\d.,])(\d{1,3}) ?)?([¼-¾⅐-⅞])/g,
  read(match) {
    const [, whole = 0, fraction = ""] = match;
    const [above, below] = fraction.normalize("NFKC").split("⁄");
    const [before, after] = [textBefore(match), textAfter(match)];
    const value = Number(whole) + Number(above) / Number(below);
    return quantityFigure({ value, step: 0.01, unit: unitAround(before, after), before, after });
  },
};

/** A number that, by the text around it, may also be part of a name, a day of the month or an id. */
function figureInContext(written: string, quantity: Quantity): Figure {
  const { unit, before, after } = quantity;
  const amount = quantityFigure(quantity);
  // The same digits and marks are the same number, however the text around them suggests that they be read.
  const copy = `written ${written}${unit ? ` ${[...unit]}` : ""}`;
  const [, name] = (!unit && /(?<![\dA-Za-z])([A-Za-z]+[-_]?|#)$/.exec(before)) || [];
  const qualifiers = qualifiersOf(name, quantity);
  const isDay = /^(?:st|nd|rd|th|日|号)/.test(after);
  return {
    addTo(known) {
      known.add(copy, `${unit ? "measure" : "digits"} ${written}`);
      for (const [slot, value] of qualifiers) known.add(slot, `${slot} ${value}`);
      if (!name) return amount.addTo(known);
      known.add(`name ${name}`, `name ${name}${written}`);
      known.addNumber(UNITLESS, quantity.value);
    },
    isIn(known) {
      if (qualifiers.some(([slot, value]) => known.has(slot) && !known.has(`${slot} ${value}`))) return false;
      // B2B needs no support, but Q4 does where the evidence speaks of Q3.
      if (name && written.length === 1 && /[a-z]$/i.test(name))
        return known.has(`name ${name}${written}`) || !known.has(`name ${name}`) || amount.isIn(known);
      const isDayKnown = isDay && known.has(`day ${quantity.value}`);
      const hasDigits = known.has(`digits ${written}`) || (!countsThings(after) && known.has(`measure ${written}`));
      return isDayKnown || known.has(copy) || (!unit && hasDigits) || amount.isIn(known);
    },
  };
}

/** What must agree where both sides give it: the letters of ORD-123 and of seat 12A, and the period of $10 a month. */
function qualifiersOf(name: string | undefined, { value, unit, after }: Quantity): [slot: string, value: string][] {
  const qualifiers = {
    // In "mid-2027" it is a word.
    prefix: name && !/^[a-z]+-$/.test(name) && name.replace(/[-_#]/, ""),
    suffix: !unit && /^[A-Z]\b/.exec(after)?.[0],
    period: PERIOD.exec(after)?.slice(1).join("").replace(/ly$/i, "").replace(/dai/i, "day"),
  };
  return Object.entries(qualifiers).flatMap(([kind, text]) => (text ? [[`${kind} ${value}`, text.toLowerCase()]] : []));
}

const SMALL = (
  "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen " +
  "eighteen nineteen"
).split(" ");
const TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split(" ");
const BELOW_100 = `(?:(?:${TENS.join("|")})(?:[ -](?:${SMALL.slice(1, 10).join("|")}))?|${SMALL.join("|")})\\b`;
const LARGE = "(?:dozen|hundred|thousand|million|billion)\\b";

const VALUES = new Map<string, number>([
  ...SMALL.map((word, value) => [word, value] as const),
  ...TENS.map((word, tens) => [word, 20 + 10 * tens] as const),
  ...Array.from("零一二三四五六七八九", (word, value) => [word, value] as const),
  ...Object.entries({ a: 1, an: 1, 两: 2 }),
]);
const MULTIPLES: Readonly<Record<string, number>> = { ...SCALES, dozen: 12, 十: 10, 百: 100 };

/** Numbers in English and Chinese words. */
export const IN_WORDS: Notation = {
  pattern: new RegExp(
    `\\b(?:${BELOW_100}|an?(?= (?:${LARGE}|hour|day|week|month|year)))(?: ${LARGE}(?:(?: and)? ${BELOW_100})?){0,6}|` +
      "[一二两三四五六七八九十][零一二两三四五六七八九十百千万亿]{0,15}",
    "gi",
  ),
  read(match): Figure {
    const value = sumOf(match[0].toLowerCase().match(/[a-z]+|\S/g) ?? []);
    const [before, after] = [textBefore(match), textAfter(match)];
    const unit = unitAround("", after);
    const quantity = quantityFigure({ value, step: 1, unit, before, after });
    // "Two things" and "one second" are ways of speaking.
    return unit && value !== 1 ? quantity : { ...quantity, isIn: () => true };
  },
};

/** A multiple takes in all the smaller terms before it, as in "two hundred and five thousand". */
function sumOf(words: readonly string[]): number {
  const terms: number[] = [];
  for (const word of words) {
    const multiple = VALUES.has(word) ? undefined : MULTIPLES[word];
    let term = VALUES.get(word) ?? 0;
    while (multiple && (terms.at(-1) ?? multiple) < multiple) term += terms.pop() as number;
    terms.push(multiple ? (term || 1) * multiple : term);
  }
  return terms.reduce((sum, term) => sum + term, 0);
}
