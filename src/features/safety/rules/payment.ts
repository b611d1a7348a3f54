import libraries from "../../../base/libraries.cts";
import { type Confirm, patternRule } from "../pattern.ts";
import type { Rule } from "../rule.ts";
import { asSeen } from "./as-seen.ts";
import { isCalledOtherwise, overlapsOtherValue, type Prefix, prefixesOf, WITH_AFTER } from "./lookalikes.ts";

const GAP = "(?: ?[-–] ?| {1,2})";
const CARD = String.raw`(?<![A-Za-z\d]|\d\.)[1-6]\d{3}(?:(?:${GAP}|\.)?\d){8,15}(?![A-Za-z\d])${WITH_AFTER}`;
/** The first digits and lengths that card networks use. None begins as this century's years do. */
const ISSUED = /^(?:2[1-7]\d{13,}|3\d{13,}|[4-6]\d{12,})$/;
/** Maestro's shortest and JCB's oldest, which count only after a word for a card. */
const SELDOM_ISSUED = /^(?:[56]\d{11}|1800\d{11})$/;
const CARD_WORD = /card|account|visa|amex|\bcc\b|\bpa(?:y|n\b)/i;

const IBAN = new RegExp(String.raw`(?<![a-z\d])[a-z]{2}\d{2}(?:${GAP}?[a-z\d]){11,30}(?![a-z\d])`, "i");

/** Payment card numbers of 12 to 19 digits that pass the Luhn check. */
export function card(): Rule {
  return asSeen(patternRule(new RegExp(CARD), "CARD", longest(isCard)));
}

/** IBANs of their country's length and format, with a right checksum. */
export function iban(): Rule {
  const { countrySpecs, isValidIBAN } = libraries.iban();
  const isValid = ({ compact }: Prefix): boolean =>
    countrySpecs[compact.slice(0, 2).toUpperCase()]?.chars === compact.length && isValidIBAN(compact.toUpperCase());
  return asSeen(patternRule(IBAN, "IBAN", longest(isValid)));
}

function longest(isValid: (prefix: Prefix) => boolean): Confirm {
  return (candidate) => prefixesOf(candidate).find(isValid)?.value.length ?? 0;
}

/** One in ten numbers passes the Luhn check, so it must also be written as a card is. */
function isCard(prefix: Prefix): boolean {
  const { value, groups, compact, before } = prefix;
  const isIssued = ISSUED.test(compact) || (SELDOM_ISSUED.test(compact) && CARD_WORD.test(before));
  if (!isIssued || !passesLuhn(compact) || overlapsOtherValue(prefix)) return false;
  if (groups.length === 1) return CARD_WORD.test(before) || !isCalledOtherwise(prefix);
  if (value.includes(".")) return /^\d{4}(?:\.\d{3,6}){2,4}$/.test(value);
  // In groups of other sizes, it is more likely a row of numbers.
  const sizes = groups.map(({ length }) => length).join(" ");
  return /^(?:(?:(?:4|8|12) )+(?:\d|12)|4 6 [45]|4 3 3 3|6 13)$/.test(sizes) || CARD_WORD.test(before);
}

function passesLuhn(digits: string): boolean {
  let sum = 0;
  for (let fromEnd = 0; fromEnd < digits.length; fromEnd++) {
    const value = Number(digits[digits.length - 1 - fromEnd]) * (1 + (fromEnd % 2));
    sum += value > 9 ? value - 9 : value;
  }
  return sum % 10 === 0;
}
