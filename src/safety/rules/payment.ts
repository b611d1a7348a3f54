import libraries from "../../libraries.cts";
import { patternRule } from "../pattern.ts";
import type { Rule } from "../rule.ts";
import { longestValid } from "./longest.ts";

const CARD = /(?<![A-Za-z\d]|\d\.)[2-6]\d{3}(?:[ \u00a0\u202f-]?\d){9,15}(?![A-Za-z\d])/;
const MIN_CARD_DIGITS = 13;

const IBAN = /(?<![a-z\d])[a-z]{2}\d{2}(?:[ \u00a0\u202f-]?[a-z\d]){11,30}(?![a-z\d])/i;

/** Payment card numbers of 13 to 19 digits that pass the Luhn check. */
export function card(): Rule {
  return patternRule(
    CARD,
    "CARD",
    longestValid((digits) => digits.length >= MIN_CARD_DIGITS && passesLuhn(digits)),
  );
}

/** IBANs of their country's length and format, with a right checksum. */
export function iban(): Rule {
  const { countrySpecs, isValidIBAN } = libraries.iban();
  const isValid = (compact: string): boolean =>
    countrySpecs[compact.slice(0, 2).toUpperCase()]?.chars === compact.length && isValidIBAN(compact.toUpperCase());
  return patternRule(IBAN, "IBAN", longestValid(isValid));
}

function passesLuhn(digits: string): boolean {
  let sum = 0;
  for (let fromEnd = 0; fromEnd < digits.length; fromEnd++) {
    const value = Number(digits[digits.length - 1 - fromEnd]) * (1 + (fromEnd % 2));
    sum += value > 9 ? value - 9 : value;
  }
  return sum % 10 === 0;
}
