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

/** What the library's numbering plans have beyond their declared type. Both give the source of a pattern. */
interface Plan {
  nationalPrefixForParsing(): string | undefined;
  nationalNumberPattern(): string;
}

const PHONE = /(?<![A-Za-z\d+]|\d[.-])\(?\+?\d(?:\)?[ \u00a0\u202f.\u2011\u2013-]?\(?\d){6,16}(?![A-Za-z\d])/;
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

  const metadata = new library.Metadata();
  const sourceOf = (code: CountryCode): string => {
    metadata.selectNumberingPlan(code);
    const plan = metadata.numberingPlan as unknown as Plan;
    return `(?:${plan.nationalPrefixForParsing() || ""})?(?:${plan.nationalNumberPattern()})`;
  };
  const international = library
    .getCountries()
    .map((code) => `\\+${library.getCountryCallingCode(code)}${sourceOf(code)}`);
  // One pattern made of the library's plans: its parser takes minutes over a megabyte of digits.
  const valid = new RegExp(`^(?:${[...international, ...countries.map(sourceOf)].join("|")})$`);
  const rule = patternRule(
    PHONE,
    "PHONE",
    longestValid((number) => number.length >= MIN_DIGITS && valid.test(number)),
  );
  return { ...rule, version: `${rule.version}:${countries}` };
}
