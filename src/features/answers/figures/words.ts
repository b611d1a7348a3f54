import { type Figure, type Notation, textAfter, textBefore } from "./figure.ts";
import { measured, SCALES } from "./quantity.ts";
import { unitAround } from "./units.ts";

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
    const quantity = measured({ value, step: 1, unit, before, after });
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
