import { ANY, type Figure, MAX_DIGITS, type Notation, textAfter, textBefore } from "./figure.ts";
import { digitsOnly } from "./ids.ts";
import { type Unit, unitAround } from "./units.ts";

/** The kind of the numbers that have no unit, and so may have any. */
const BARE = "bare";

/** How far rounding may move a number, as a share of it: 15.3 may be 15, but 1.5 is not 2. */
const TOLERANCE = { plain: 0.025, scaled: 0.05, hedged: 0.15 };

const SCALES: Readonly<Record<string, number>> = {
  hundred: 1e2,
  k: 1e3,
  thousand: 1e3,
  千: 1e3,
  万: 1e4,
  lakh: 1e5,
  m: 1e6,
  million: 1e6,
  crore: 1e7,
  亿: 1e8,
  億: 1e8,
  b: 1e9,
  bn: 1e9,
  billion: 1e9,
  trillion: 1e12,
};
const SCALE = String.raw` ?(?:[Hh]undred|[Tt]housand|lakh|crore|(?:[Mm]|[Bb]|[Tt]r)illion)\b| ?[千万亿億](?![克米])|(?<![A-Za-z]\d)(?:[kKMB]|bn|(?<=\p{Sc}[\d.]{1,6})m)\b`;

const SMALL = (
  "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen " +
  "eighteen nineteen"
).split(" ");
const TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split(" ");
const BELOW_100 = `(?:(?:${TENS.join("|")})(?:[ -](?:${SMALL.slice(1, 10).join("|")}))?|${SMALL.join("|")})\\b`;
const LARGE = "(?:hundred|thousand|million|billion)\\b";

/** 1,234.5 or 12,34,567, and 1.234,5. */
const DECIMAL_POINT = /^(\d*|[1-9]\d{0,2}(?:(?:,\d{2})*,\d{3}|(?:[,' ]\d{3})+))(?:\.(\d+))?$/;
const DECIMAL_COMMA = /^(\d+|[1-9]\d{0,2}(?:[. ]\d{3})+)(?:,(\d+))?$/;

const HEDGE =
  /(?:\b(?:(over|more than)|(under|less than)|about|around|roughly|nearly|almost|approx(?:\.|imately)?|circa|ca\.|etwa|environ)|[~≈约約]) ?(?:\p{Sc}|[a-z]{3} )?$/iu;

interface Quantity {
  readonly value: number;
  /** What its last digit counts. */
  readonly step: number;
  readonly tolerance: number;
  readonly unit: Unit | undefined;
  readonly before: string;
}

/** `label` is the line before, which names a value of JSON or CSV that has its line to itself. */
export function quantityNotations(label: () => string): Notation[] {
  return [
    {
      pattern: new RegExp(String.raw`((?:(?<![\p{L}\d.])\.)?\d+(?:[.,']\d+| \d{3}(?!\d))*)(?:(${SCALE})| ?%)?`, "gu"),
      read(match) {
        const before = textBefore(match);
        return inDigits(match, /^-?$/.test(before) ? `${label().slice(-32)}\n${before}` : before, textAfter(match));
      },
    },
    {
      pattern: new RegExp(`\\b(?:${BELOW_100}|a(?= ${LARGE}))(?: ${LARGE}(?:(?: and)? ${BELOW_100})?){0,6}`, "gi"),
      read: inWords,
    },
  ];
}

function inDigits({ 0: all, 1: written = "", 2: scale }: RegExpExecArray, before: string, after: string): Figure {
  const unit = all.endsWith("%") ? unitAround("", "%") : unitAround(before, after);
  const size = SCALES[scale?.trim().toLowerCase() ?? ""] ?? 1;
  const read = (text: string, notations: readonly RegExp[]): Figure | undefined => {
    const [, whole, fraction = ""] = notations.map((notation) => notation.exec(text)).find(Boolean) ?? [];
    if (whole === undefined) return undefined;
    const digits = whole.replace(/\D/g, "");
    if (digits.length > MAX_DIGITS) return digitsOnly(digits + fraction);
    const value = Number(`${digits}.${fraction}0`) * size;
    const tolerance = scale ? TOLERANCE.scaled : TOLERANCE.plain;
    const quantity = measured({ value, step: size / 10 ** fraction.length, tolerance, unit, before });
    return inItsPlace(quantity, text, { unit, isScaled: size > 1, before, after });
  };

  // In a row of CSV, a comma parts two numbers.
  const isInRow = /[^\s\d],$/.test(before) || /^,[^\s\d]/.test(after);
  // 1.500 is one and a half, unless it is written as in Europe.
  const isEuropean = /^ ?€/.test(after) || /\d,\d\d?(?![\d,])/.test(before + after);
  const notations =
    isEuropean && written.includes(".") ? [DECIMAL_COMMA, DECIMAL_POINT] : [DECIMAL_POINT, DECIMAL_COMMA];
  const whole = isInRow && !unit && written.includes(",") ? undefined : read(written, notations);
  if (whole && (unit || !/^\d+(?: \d+)+$/.test(written))) return whole;

  // It is, or may be, a list.
  const parts = written.split(/[ ,']/).map((part) => read(part, [DECIMAL_POINT]) ?? digitsOnly(part));
  return {
    tell(known) {
      whole?.tell(known);
      for (const part of parts) part.tell(known);
    },
    isIn: (known) => whole?.isIn(known) || parts.every((part) => part.isIn(known)),
  };
}

interface Place {
  readonly unit: Unit | undefined;
  readonly isScaled: boolean;
  readonly before: string;
  readonly after: string;
}

/** Digits that count nothing may be part of a name, a day of the month, a version or a phone number. */
function inItsPlace(quantity: Figure, written: string, { unit, isScaled, before, after }: Place): Figure {
  if (isScaled) return quantity;
  // The same digits and marks are the same number, however the text around them suggests that they be read.
  const copy = `written ${written}${unit ? ` ${unit.kinds} ${unit.size}` : ""}`;
  const isInName = !unit && /(?:[A-Za-z][-_]|(?<!\d)[A-Za-z]|#)$/.test(before);
  const isDay = /^(?:st|nd|rd|th|日|号)/.test(after);
  return {
    tell(known) {
      known.add(copy, `digits ${written}`);
      if (isInName) known.addNumber(ANY, Number(written));
      else quantity.tell(known);
    },
    isIn: (known) =>
      // Such as B2B or Q3.
      (written.length === 1 && !unit && /[a-z]$/i.test(before)) ||
      known.has(copy) ||
      (isDay && known.has(`day ${Number(written)}`)) ||
      (!unit && known.has(`digits ${written}`)) ||
      quantity.isIn(known),
  };
}

function inWords(match: RegExpExecArray): Figure {
  let total = 0;
  let group = 0;
  for (const word of match[0].toLowerCase().split(/[ -]/)) {
    const scale = SCALES[word];
    if (scale === 100) group *= scale;
    else if (scale) [total, group] = [total + group * scale, 0];
    else if (TENS.includes(word)) group += 20 + 10 * TENS.indexOf(word);
    else if (word !== "and") group += word === "a" ? 1 : SMALL.indexOf(word);
  }
  const value = total + group;
  const before = textBefore(match);
  const unit = unitAround("", textAfter(match));
  const quantity = measured({ value, step: 1, tolerance: TOLERANCE.plain, unit, before });
  // "Two things" and "one second" are ways of speaking.
  return unit && value !== 1 ? quantity : { ...quantity, isIn: () => true };
}

function measured(quantity: Quantity): Figure {
  const { value, unit } = quantity;
  const isHundredths = unit?.kinds[0] === "percent" || unit?.size === 0.01;
  return {
    tell(known) {
      known.addNumber(ANY, value);
      if (isHundredths) known.addNumber(ANY, value / 100);
      for (const kind of unit?.kinds ?? [BARE]) known.addNumber(kind, value * (unit?.size ?? 1));
    },
    isIn(known) {
      const [min, max] = rangeOf(quantity);
      const has = (kind: string, size = 1): boolean => known.hasNumber(kind, min * size, max * size);
      if (!unit) return has(ANY);
      const isShare = unit.kinds[0] === "percent" && has(BARE, 0.01);
      return has(BARE) || isShare || unit.kinds.some((kind) => has(kind, unit.size));
    },
  };
}

/** The numbers that it may stand for. */
function rangeOf({ value, step, tolerance, before }: Quantity): [min: number, max: number] {
  const [hedge, over, under] = HEDGE.exec(before) ?? [];
  if (!hedge) {
    const slack = Math.min(step / 2, value * tolerance);
    return [value - slack, value + slack];
  }
  // "About 1,200" is given to the hundred.
  let place = step;
  while (value > 0 && Math.round(value / step) % Math.round((place * 10) / step) === 0) place *= 10;
  const slack = Math.min(over || under ? place : place / 2, value * TOLERANCE.hedged);
  return [over ? value : value - slack, under ? value : value + slack];
}
