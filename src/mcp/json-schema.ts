import { type Schema, type SchemaDraft, Validator } from "@cfworker/json-schema";
import { messageOf } from "../../machines/error.ts";
import type { JsonSchema } from "../tools/schema.ts";
import type { Checked } from "../tools/tool.ts";

const OLDER_DRAFTS: readonly (readonly [RegExp, SchemaDraft])[] = [
  [/draft-04/, "4"],
  [/draft-0[67]/, "7"],
  [/2019-09/, "2019-09"],
];

/** Checks values against a server's schema. A schema that cannot be applied lets nothing pass. */
export function checkerFor(schema: JsonSchema): (value: unknown) => Checked {
  let validator: Validator | undefined;
  return (value) => {
    try {
      const draft = OLDER_DRAFTS.find(([pattern]) => pattern.test(String(schema.$schema)))?.[1] ?? "2020-12";
      // A copy, because the validator writes on the schema.
      validator ??= new Validator(structuredClone(schema) as Schema, draft);
      const { valid, errors } = validator.validate(value);
      if (valid) return { value };
      return {
        issues: errors.map(({ error, instanceLocation }) => ({
          message: error.replace(/\.$/, ""),
          path: instanceLocation.split("/").slice(1),
        })),
      };
    } catch (error) {
      return { issues: [{ message: `the server's schema cannot be applied: ${messageOf(error)}` }] };
    }
  };
}
