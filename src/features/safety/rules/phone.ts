import type { CountryCode } from "libphonenumber-js";
import { z } from "zod";
import libraries from "../../../base/libraries.cts";
import { validate } from "../../../base/validate.ts";
import { type PatternMatch, patternRule } from "../pattern.ts";
import type { Rule } from "../rule.ts";
import { asSeen } from "./as-seen.ts";
import {
  asWords,
  isCalledOtherwise,
  isCompactDate,
  overlapsOtherValue,
  type Prefix,
  prefixesOf,
  WITH_AFTER,
} from "./lookalikes.ts";

export interface PhoneOptions {
  /**
   * Whose numbers are found without a country code or a word such as "phone", as ISO codes. By default, those of
   * North America, and any whose area code is in brackets or begins with 0.
   */
  readonly countries?: readonly string[];
}

/** What the library's numbering plans have beyond their declared type. Each string is the source of a pattern. */
interface Plan {
  nationalPrefixForParsing(): string | undefined;
  nationalNumberPattern(): string;
  leadingDigits(): string | undefined;
  type(name: string): { pattern(): string } | undefined;
}

/** Which numbers, without their separators, the numbering plans allow. */
interface Plans {
  readonly international: RegExp;
  /** Those of the chosen countries outside North America. */
  readonly national: RegExp;
  /** Those of North America whose area code and exchange can exist. */
  readonly assigned: RegExp;
  readonly hasNorthAmerica: boolean;
  readonly hasAnyCountry: boolean;
}

const START = String.raw`(?<![a-z\d+]|\d[.-])|(?<=tel|fax)`;
const GAP = "(?: ?[-–ー/] ?| {1,2}|[.])";
const EXTENSION = String.raw` ?(?:x|ext\.? ?|extension )\d{1,6}`;
const PHONE = new RegExp(
  String.raw`(?:${START})\(?\+?\d(?:\)?${GAP}?\(?\d){6,16}(?:${EXTENSION})?(?![a-z\d])${WITH_AFTER}`,
  "i",
);
const ENDING = new RegExp(`${EXTENSION}$`, "i");
const NUMBER_TYPES = ["FIXED_LINE", "TOLL_FREE", "PREMIUM_RATE", "PERSONAL_NUMBER", "VOIP"];
const MIN_DIGITS = 7;
const MAX_DIGITS = 15;

const NORTH_AMERICAN = new RegExp(String.raw`^(?:\(?1${GAP}?)?\(?[2-9]\d\d\)?${GAP}?\d{3}${GAP}?\d{4}$`);
const IN_THREE_GROUPS = /\d{3}\D+\d{3}\D+\d{4}$/;
const WITH_AREA_CODE =
  /^(?:\((?!19\d\d|20\d\d)\d{2,5}\) ?\d{2,8}|0[1-9]\d{0,3}[ ./-]{1,3}\d{2,8})(?:[ .-]\d{2,6}){0,3}$/;
/** A decimal, a span of years, a US social security number, a ZIP code and an amount in thousands. */
const NEVER_A_PHONE =
  /^\(?(?:\+?\d+\.\d{1,7}|\d+\.\d+|(?:19|20)\d\d\D+(?:19|20)\d\d|\d{3}-\d\d-\d{4}|[1-9]\d{4}-\d{4}|\+?\d(?:[ .]\d{3})+)$/;

const PHONE_WORDS =
  String.raw`(?:tele|cell)?phoned?|t[eé]l|t[eé]l[eé](?:f|ph)on\p{L}*|ph|mob|mobile?|m[oó]vil|cell|celular|handy|fax|` +
  "landline|hotline|whats ?app|sms|call|dial|contact(?=:| (?:number|no))|" +
  // These come before other numbers too, as in "reached 1000000".
  "(?:call|dial|ring|text|contact|reach|answer|messag)(?:e|e?s|ed|ing)? (?:me|us|him|her|them|you|at|on|to)|" +
  "(?:my|his|her|your|our|their|home|work|office) (?:new )?number|тел|телефон[ау]?";
const LINKING_WORDS = "me|us|him|her|them|you|my|our|the|this|at|on|to|is|was|back|directly|please|now|numbers?|no|nr";
const CALLED_BEFORE = new RegExp(
  String.raw`(?:(?<!\p{L})(?:${PHONE_WORDS})(?:[\s"':=.,?*]+(?:${LINKING_WORDS})){0,5}|(?:office|desk|home|work):|` +
    String.raw`(?:电话|電話|手机|手機|携帯|전화)\p{L}{0,4})[\s"':=#.,?*(-]*$`,
  "u",
);
const CALLED_AFTER = /^[ (-]{1,3}(?:mobile|cell|fax|office|home|work|phone)(?! ?[\p{L}:])/iu;

/** Numbers that fit a numbering plan and are written as phone numbers are, or that the text calls phone numbers. */
export function phone(options: PhoneOptions = {}): Rule {
  const library = libraries.phoneNumbers();
  const country = z.custom<CountryCode>(
    (code) => typeof code === "string" && library.isSupportedCountry(code),
    'must be a country\'s code, such as "GB"',
  );
  const schema = z.strictObject({ countries: z.array(country).optional() });
  const { countries } = validate(schema, options, "INVALID_DEFINITION", "rules.phone()");

  const metadata = new library.Metadata();
  const planOf = (code: CountryCode): Plan => {
    metadata.selectNumberingPlan(code);
    return metadata.numberingPlan as unknown as Plan;
  };
  const sourceOf = (code: CountryCode): string => {
    const plan = planOf(code);
    return `(?:${plan.nationalPrefixForParsing() || ""})?(?:${plan.nationalNumberPattern()})`;
  };
  const international = library
    .getCountries()
    .map((code) => `\\+${library.getCountryCallingCode(code)}${sourceOf(code)}`);
  const isNorthAmerican = (code: CountryCode): boolean => library.getCountryCallingCode(code) === "1";
  const assigned = library.getCountries().filter(isNorthAmerican).map(planOf).flatMap(assignedIn);
  const chosen = countries ?? ["US"];
  const elsewhere = chosen.filter((code) => !isNorthAmerican(code));
  // Patterns made of the library's plans: its parser takes minutes over a megabyte of digits.
  const plans: Plans = {
    international: new RegExp(`^(?:${international.join("|")})$`),
    national: new RegExp(`^(?:${elsewhere.map(sourceOf).join("|")})$`),
    // The area code 555 does not exist, but it is in most examples.
    assigned: new RegExp(String.raw`^1?(?:555\d{7}|${assigned.join("|")})$`),
    hasNorthAmerica: elsewhere.length < chosen.length,
    hasAnyCountry: countries === undefined,
  };
  const rule = asSeen(patternRule(PHONE, "PHONE", (candidate) => phoneLength(candidate, plans)));
  return { ...rule, version: `${rule.version}:${countries}` };
}

/** The library lists the numbers of the United States and Canada by type, and gives only the others' area codes. */
function assignedIn(plan: Plan): string[] {
  const areaCodes = plan.leadingDigits();
  if (areaCodes) return [String.raw`(?=${areaCodes})\d{3}[2-9]\d{6}`];
  return NUMBER_TYPES.flatMap((name) => plan.type(name)?.pattern() || []);
}

function phoneLength(candidate: PatternMatch, plans: Plans): number {
  const number = candidate.value.replace(ENDING, "");
  const prefixes = prefixesOf({ ...candidate, value: number }).filter(
    // A bracket that does not close within the number belongs to the sentence.
    ({ compact, value }) => compact.length >= MIN_DIGITS && !/\([^)]*$/.test(value),
  );
  const isFree = (prefix: Prefix): boolean => !NEVER_A_PHONE.test(prefix.value) && !overlapsOtherValue(prefix);
  const found =
    prefixes.find((prefix) => fitsPlan(prefix, plans, number !== candidate.value) && isFree(prefix)) ??
    prefixes.find((prefix) => looksLikePhone(prefix, plans) && isFree(prefix) && endsItsRow(prefix));
  if (!found) return 0;
  return (found.value === number ? candidate : found).value.length;
}

function fitsPlan(prefix: Prefix, plans: Plans, hasExtension: boolean): boolean {
  const { value, groups, compact, before, after } = prefix;
  if (compact.startsWith("+")) return plans.international.test(compact);
  if (/^[-.]\d/.test(after)) return false;
  if (groups.length > 1 && plans.international.test(compact.replace(/^(?:00|011)/, "+"))) return !/\d $/.test(before);
  if (plans.hasNorthAmerica && NORTH_AMERICAN.test(value)) {
    // Nothing but its digits tells such a number from an id.
    const isBare = groups.length === 1 && !hasExtension && !CALLED_BEFORE.test(asWords(before));
    if (!isBare || plans.assigned.test(compact)) return IN_THREE_GROUPS.test(value) || !isOtherNumber(prefix);
  }
  return plans.national.test(compact) && !isOtherNumber(prefix) && !isInLongerNumber(prefix);
}

/** For numbers of no plan that is known or chosen. */
function looksLikePhone(prefix: Prefix, plans: Plans): boolean {
  const { value, compact, before, after } = prefix;
  if (compact.replace("+", "").length > MAX_DIGITS) return false;
  if (CALLED_AFTER.test(after) || CALLED_BEFORE.test(asWords(before))) return !isCalledOtherwise(prefix);
  const isWrittenSo = compact.startsWith("+")
    ? compact.length > 10
    : plans.hasAnyCountry &&
      compact.length >= (value.startsWith("(") ? 8 : 9) &&
      compact.length <= 11 &&
      WITH_AREA_CODE.test(value);
  return isWrittenSo && !/\d[ /]$/.test(before) && !isOtherNumber(prefix);
}

function isOtherNumber(prefix: Prefix): boolean {
  const { groups, before, after } = prefix;
  if (CALLED_BEFORE.test(asWords(before))) return false;
  const isInId = /(?:[A-Z]{2}-|[a-z\d]_|#)$/.test(before) || /^_[a-z\d]/i.test(after);
  return isInId || groups.some(isCompactDate) || isCalledOtherwise(prefix);
}

/** Such as a card's number. */
function isInLongerNumber({ before, value, after }: Prefix): boolean {
  return /^\d{4}(?: \d{4})+$/.test(value) && (/\b\d{4} $/.test(before) || /^ \d{4}\b/.test(after));
}

/** Without a plan, only the end of the digits, or a date or the like, says where a number ends. */
function endsItsRow({ before, value, after }: Prefix): boolean {
  const [next] = /^\)?(?:[ .-]\(?|\()\d/.exec(after) ?? [];
  return !next || overlapsOtherValue({ before: before + value, value: next, after: after.slice(next.length) });
}
