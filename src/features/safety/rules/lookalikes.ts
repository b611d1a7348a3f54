import type { PatternMatch } from "../pattern.ts";

/** Ends the pattern of a rule that asks what follows its match. A stream holds that much more back. */
export const WITH_AFTER = "(?=(?<after>.{0,16}))";

const YEAR = String.raw`(?:19|20)\d\d`;
const MONTH = "(?:0?[1-9]|1[0-2])";
const DAY = String.raw`(?:0?[1-9]|[12]\d|3[01])`;
const DAY_AND_MONTH = `(?:${DAY}[-./]${MONTH}|${MONTH}[-./]${DAY})`;
const OTHER_VALUES = [
  `${YEAR}[-./]${MONTH}[-./]${DAY}`,
  String.raw`(?<!\d[-.])${DAY_AND_MONTH}[-./]${YEAR}`,
  String.raw`(?<!\d[./])(?:${DAY}\.${MONTH}\.|${DAY}/${DAY}/)\d\d(?![./]\d)`,
  String.raw`[0-2]?\d:[0-5]\d(?::[0-5]\d(?:[.,]\d{1,9})?(?: ?[+-][01]\d:?[034][05])?)?`,
  String.raw`(?<![\d+]\.?)\d{1,3}(?:\.\d{1,3}){3}(?!\.\d)`, // an IP address or a version
  String.raw`(?<!\d\.)\d+\.\d\d?(?![-.]\d)`, // a price
  String.raw`[\da-f]{8}(?:-[\da-f]{4}){3}(?:-[\da-f]{1,12})?`, // a UUID, as far as it is in sight
  String.raw`\b[A-Z]{2}\d\d(?: [A-Z\d]{4}){2,7}(?: \d{1,3})?`, // an IBAN
];
const OTHER_VALUE = new RegExp(String.raw`(?<!\d)(?:${OTHER_VALUES.join("|")})(?!\d)`, "g");

const COMPACT_DATE = new RegExp(
  String.raw`^${YEAR}(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:(?:[01]\d|2[0-3])(?:[0-5]\d){0,2})?$`,
);

const CURRENCY = String.raw`\p{Sc}|\b(?:usd|eur|gbp|jpy|cny|inr|chf|cad|aud|krw|idr|vnd)\b`;
const ID_WORDS =
  "id|uuid|order|invoice|ticket|tracking|reference|ref|serial|sku|isbn|ean|imei|transaction|booking|confirmation|" +
  "account|licen[cs]e|passport|policy|version|build|timestamp|amount|total|balance|price";
const LINKING = String.raw`(?:[\s"':=#.*]+(?:number|no|nr|code|is|was|of)\b){0,3}[\s"':=#.*/-]*$`;
const NAMED_BEFORE = new RegExp(String.raw`\b(?:${ID_WORDS})s?${LINKING}|(?:${CURRENCY}) ?-?$`, "u");
const UNIT_AFTER = new RegExp(
  String.raw`^ ?(?:%|[元円원]|(?:${CURRENCY})(?! ?\d)|(?:dollars|euros|bytes|ms|seconds|km|kg)\b)`,
  "iu",
);

/** Whether any of it belongs to a date, a time, a price, an IP address, a UUID or an IBAN. */
export function overlapsOtherValue({ before, value, after }: PatternMatch): boolean {
  for (const { 0: other, index } of (before + value + after).matchAll(OTHER_VALUE)) {
    if (index + other.length > before.length) return index < before.length + value.length;
  }
  return false;
}

/** Such as 20260314, with or without its time. */
export function isCompactDate(digits: string): boolean {
  return COMPACT_DATE.test(digits);
}

/** Whether the words around it say that it is an id or an amount. */
export function isCalledOtherwise({ before, after }: PatternMatch): boolean {
  return NAMED_BEFORE.test(asWords(before)) || UNIT_AFTER.test(after);
}

/** In lower case, with names such as `orderId` and `order_id` taken apart. */
export function asWords(text: string): string {
  return text.replace(/_|(?<=[a-z])(?=[A-Z])/g, " ").toLowerCase();
}

/** A match up to the end of one of its groups. */
export interface Prefix extends PatternMatch {
  readonly groups: readonly string[];
  /** Without its separators. */
  readonly compact: string;
}

/** A value that is written in groups may run on into the next number or word. Gives where it may end, longest first. */
export function prefixesOf({ value, before, after }: PatternMatch): Prefix[] {
  const groups: string[] = [];
  let compact = "";
  const prefixes = Array.from(value.matchAll(/\+?[a-z\d]+/gi), ({ 0: group, index }) => {
    const end = index + group.length;
    groups.push(group);
    compact += group;
    return { value: value.slice(0, end), before, after: value.slice(end) + after, groups: [...groups], compact };
  });
  return prefixes.reverse();
}
