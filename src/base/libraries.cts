// What synchronous code loads on first use. This file is CommonJS because a bundler follows a plain `require`,
// and loses whatever is loaded through `createRequire`.

import type * as Regexpp from "@eslint-community/regexpp";
import type * as OpenTelemetry from "@opentelemetry/api";
import type * as Prices from "@pydantic/genai-prices";
import type * as Iban from "ibantools";
import type * as PhoneNumbers from "libphonenumber-js";
import type { pino } from "pino";

// @ts-expect-error: `export =` is not erasable syntax, and CommonJS has no other way to export with types.
export = {
  iban: (): typeof Iban => require("ibantools"),
  /** By name, so it does not matter where the build puts this file. */
  manifest: (): { readonly version: string; readonly description: string } => require("troupe/package.json"),
  phoneNumbers: (): typeof PhoneNumbers => require("./vendor/phone-numbers.cjs"),
  pino: (): typeof pino => require("pino"),
  prices: (): typeof Prices => require("@pydantic/genai-prices"),
  regexpp: (): typeof Regexpp => require("@eslint-community/regexpp"),
  openTelemetry(): typeof OpenTelemetry {
    // The `try` tells a bundler that the package may be missing.
    try {
      return require("@opentelemetry/api");
    } catch (cause) {
      throw new Error("Cannot load @opentelemetry/api", { cause });
    }
  },
};
