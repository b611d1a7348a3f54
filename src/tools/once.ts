import { inspect } from "node:util";
import { fingerprintOf } from "../../actors/index.ts";
import { TroupeError } from "../../machines/error.ts";

/** What a `once` function gives. The number 7 and the text "7" are one key. */
export type OnceKey = string | number | bigint;

/** The name of an effect for the whole store. It is hashed, because it outlives the people who are forgotten. */
export function onceKeyOf(name: string, key: unknown): string {
  const isKey = typeof key === "string" ? key !== "" : typeof key === "bigint" || Number.isFinite(key);
  if (isKey) return fingerprintOf([name, String(key)]);
  const given = typeof key === "object" && key !== null ? "an object" : inspect(key);
  throw new TroupeError(
    "INVALID_OPTION",
    `The \`once\` of "${name}" must give some text or a number, and gave ${given}.`,
  );
}
