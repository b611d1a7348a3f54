import { createRequire } from "node:module";
import type { CountryCode } from "libphonenumber-js";
import { z } from "zod";
import { validate } from "../../validate.ts";
import { patternRule } from "../pattern.ts";
import type { Rule } from "../rule.ts";
import { longestValid } from "./longest.ts";

export interface PhoneOptions {
  /** Whose numbers are also found without a `+` and a country code, as ISO codes. Default: `["US"]`. */
  readonly countries?: readonly string[];
}

// Within a row of numbers, only a group of three digits or more may begin one: each try costs a parse.
const PHONE =
  /(?<![A-Za-z\d+]|\d[.-])(?:\+\(?\d|\(\+?\d|(?<!\d\s)\d|\d(?=\d\d))(?:\)?[ \u00a0\u202f.\u2011\u2013-]?\(?\d){6,16}(?![A-Za-z\d])/;
const MIN_DIGITS = 7;

/** Numbers that are valid under their country's numbering plan. */
export function phone(options: PhoneOptions = {}): Rule {
  const library: typeof import("libphonenumber-js") = createRequire(import.meta.url)("libphonenumber-js/min");
  const country = z.custom<CountryCode>(
    (code) => typeof code === "string" && library.isSupportedCountry(code),
    'must be a country\'s code, such as "GB"',
  );
  const schema = z.strictObject({ countries: z.array(country).default(["US"]) });
  const { countries } = validate(schema, options, "INVALID_DEFINITION", "rules.phone()");

  const plans = countries.map((code) => {
    const metadata = new library.Metadata();
    metadata.selectNumberingPlan(code);
    return { code, shortest: Math.min(...(metadata.numberingPlan?.possibleLengths() ?? [])) };
  });
  const isValid = (number: string): boolean =>
    number.length >= MIN_DIGITS &&
    (number.startsWith("+")
      ? library.isValidPhoneNumber(number)
      : plans.some(({ code, shortest }) => number.length >= shortest && library.isValidPhoneNumber(number, code)));
  return patternRule(PHONE, "PHONE", longestValid(isValid));
}
