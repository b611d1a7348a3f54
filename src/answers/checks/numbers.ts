import { blank, type Doubt, doubtAt, piecesOf } from "../pieces.ts";
import { LINK } from "./urls.ts";

const NUMBER =
  /((?:(?<![\w.])\.)?\d+(?:[.,'’\u00a0\u202f]\d+| \d{3}(?!\d))*)(?: ?(%|(?:per ?cent|thousand|million|billion|trillion)\b)|(k|K|M|bn|B)\b)?/g;
const POWERS: Readonly<Record<string, number>> = {
  k: 3,
  K: 3,
  thousand: 3,
  M: 6,
  million: 6,
  bn: 9,
  B: 9,
  billion: 9,
  trillion: 12,
};
const WORDS = (
  "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen " +
  "eighteen nineteen twenty"
).split(" ");
const WORD = new RegExp(`\\b(?:${WORDS.join("|")})\\b`, "gi");

/** 1,234.5 or 12,34,567, and then 1.234,5. */
const NOTATIONS = [
  /^(\d*|[1-9]\d{0,2}(?:(?:,\d{2})*,\d{3}|(?:[,'’\s]\d{3})+))(?:\.(\d+))?$/,
  /^(\d+|[1-9]\d{0,2}(?:[.\s]\d{3})+)(?:,(\d+))?$/,
];
const HEDGE = /(?:about|around|roughly|nearly|almost|approximately|~) ?\p{Sc}?$/iu;
/** A float holds this many digits. A longer number is an id, which must match exactly. */
const MAX_DIGITS = 15;

/** `digits` × 10^`power`, so that no digit is lost and the precision is known. */
interface Figure {
  readonly digits: string;
  readonly power: number;
}

/** A number is supported if the evidence has it in any notation, or has one that rounds to it. */
export function checkNumbers(answer: string, evidence: string): Doubt[] {
  const known = new KnownNumbers(evidence);
  return piecesOf(answer).flatMap(({ kind, start, text }) => {
    if (kind === "block") return [];
    const prose = text.replace(LINK, blank);
    return [...prose.matchAll(NUMBER)]
      .filter((match) => !isSupported(match, prose, known))
      .map(({ 0: written, index }) => doubtAt(start + index, written, "The evidence does not have this number."));
  });
}

function isSupported(match: RegExpExecArray, prose: string, known: KnownNumbers): boolean {
  const { 1: written = "", 2: word, 3: letter, index } = match;
  const before = prose.slice(Math.max(index - 16, 0), index);
  // A name, such as B2B or Q3.
  if (written.length === 1 && /[a-z]$/i.test(before)) return true;
  const unit = word ?? letter;
  const isIn = (figure: Figure, position: number): boolean => {
    const meanings = meaningsOf(HEDGE.test(before) ? shortest(figure) : figure, unit);
    // Payment systems count in cents.
    const isMoney = !unit && (figure.power === -2 || /\p{Sc} ?$/u.test(before));
    if (isMoney && known.has(scaled(figure, 2))) return true;
    return meanings.some((meaning) => known.has(meaning) || (position === 0 && known.roundsTo(meaning)));
  };
  if (figuresOf(written).some(isIn)) return true;
  const parts = partsOf(written);
  return parts.length > 0 && parts.every((part) => known.has(part));
}

class KnownNumbers {
  readonly #exact = new Set<string>();
  readonly #values: number[] = [];
  /** By power of ten, of which there are few, so that each number is looked up and not searched for. */
  readonly #rounded = new Map<number, Set<number>>();

  constructor(evidence: string) {
    for (const [, written = "", word, letter] of evidence.matchAll(NUMBER)) {
      for (const [position, figure] of figuresOf(written).entries()) {
        for (const meaning of meaningsOf(figure, word ?? letter)) {
          this.#exact.add(nameOf(meaning));
          if (position === 0) this.#values.push(Number(nameOf(meaning)));
        }
      }
      for (const part of partsOf(written)) this.#exact.add(nameOf(part));
    }
    for (const [word] of evidence.matchAll(WORD))
      this.#exact.add(nameOf({ digits: String(WORDS.indexOf(word.toLowerCase())), power: 0 }));
  }

  has(figure: Figure): boolean {
    return this.#exact.has(nameOf(figure));
  }

  roundsTo({ digits, power }: Figure): boolean {
    if (digits.length > MAX_DIGITS || Math.abs(power) > MAX_DIGITS) return false;
    const round = (value: number): number => Math.round(Number((value / 10 ** power).toPrecision(MAX_DIGITS)));
    const rounded = this.#rounded.get(power) ?? new Set(this.#values.map(round));
    this.#rounded.set(power, rounded);
    return rounded.has(Number(digits));
  }
}

/** The ways to read it, the likelier first. */
function figuresOf(written: string): Figure[] {
  return NOTATIONS.flatMap((notation) => {
    const [, whole, fraction = ""] = notation.exec(written) ?? [];
    return whole === undefined ? [] : { digits: whole.replace(/\D/g, "") + fraction, power: -fraction.length };
  });
}

/** The numbers in what may be several: a list, a date or a version. */
function partsOf(written: string): Figure[] {
  if (!written.includes(" ") && figuresOf(written).length > 0) return [];
  return written
    .split(/[^\d.]/)
    .flatMap((part) => figuresOf(part)[0] ?? part.split(".").map((digits) => ({ digits, power: 0 })));
}

function meaningsOf(figure: Figure, unit: string | undefined): Figure[] {
  if (!unit) return [figure];
  const power = POWERS[unit];
  return power ? [scaled(figure, power)] : [figure, scaled(figure, -2)];
}

function scaled({ digits, power }: Figure, by: number): Figure {
  return { digits, power: power + by };
}

/** Without the zeros at its end. */
function shortest({ digits, power }: Figure): Figure {
  let end = digits.length;
  while (end > 1 && digits[end - 1] === "0") end--;
  return { digits: digits.slice(0, end), power: power + digits.length - end };
}

function nameOf(figure: Figure): string {
  const { digits, power } = shortest(figure);
  const significant = digits.replace(/^0+/, "");
  return significant ? `${significant}e${power}` : "0";
}
