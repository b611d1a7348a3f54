import { z } from "zod";
import { TroupeError } from "../../machines/error.ts";

export type JsonSchema = Readonly<Record<string, unknown>>;

/** Types that no JSON value satisfies, unless they coerce. */
const NOT_JSON = new Set(["date", "bigint", "map", "set", "symbol", "function", "file", "nan"]);

/** What a model must write for `schema` to accept it. Throws, naming the field, if JSON cannot. */
export function toJsonSchema(schema: z.ZodType, what: string): JsonSchema {
  const { $schema, ...converted } = z.toJSONSchema(schema, {
    io: "input",
    unrepresentable: "any",
    override({ zodSchema, jsonSchema, path }) {
      const { type, coerce } = zodSchema._zod.def as { type: string; coerce?: boolean };
      if (type === "date" && coerce) Object.assign(jsonSchema, { type: "string", format: "date-time" });
      else if (type === "bigint" && coerce) Object.assign(jsonSchema, { type: "string", pattern: "^-?\\d+$" });
      else if (NOT_JSON.has(type)) {
        const field = path.filter((_, i) => path[i - 1] === "properties").join(".") || "the whole value";
        throw new TroupeError(
          "INVALID_DEFINITION",
          `${what}: ${field} is a ${type}, which JSON cannot hold. Use a JSON type, or z.coerce for dates and big integers.`,
        );
      }
      // Providers refuse `oneOf`. A discriminated union's members exclude each other, so `anyOf` says the same.
      if (jsonSchema.oneOf) {
        jsonSchema.anyOf = jsonSchema.oneOf;
        delete jsonSchema.oneOf;
      }
    },
  });
  return converted;
}
