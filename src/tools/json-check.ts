import { type Schema, type SchemaDraft, Validator } from "@cfworker/json-schema";
import { messageOf } from "../../machines/error.ts";
import { type CheckedArgs, isPlainObject, type JsonSchema, mapSchema, typesOf, withoutNulls } from "./schema.ts";

const OLDER_DRAFTS: readonly (readonly [RegExp, SchemaDraft])[] = [
  [/draft-0[467]/, "7"],
  [/2019-09/, "2019-09"],
];

const TYPES: ReadonlySet<unknown> = new Set(["string", "number", "integer", "boolean", "object", "array", "null"]);

/** Checks values against somebody else's schema. A schema that cannot be applied lets nothing pass. */
export function checkerFor(schema: JsonSchema): (value: unknown) => CheckedArgs {
  let validator: Validator | undefined;
  let standard: JsonSchema;
  return (given) => {
    try {
      standard ??= standardised(schema);
      validator ??= new Validator(mapSchema(standard, loosen) as Schema, draftOf(schema));
      const value = withoutNulls(given, standard);
      const { valid, errors } = validator.validate(value);
      if (valid) return { value };
      return {
        issues: errors.map(({ error, instanceLocation }) => ({
          message: error.replace(/\.$/, ""),
          path: instanceLocation.split("/").slice(1),
        })),
      };
    } catch (error) {
      return { issues: [{ message: `the tool's schema cannot be applied: ${messageOf(error)}` }] };
    }
  };
}

function draftOf({ $schema }: JsonSchema): SchemaDraft {
  return OLDER_DRAFTS.find(([pattern]) => pattern.test(String($schema)))?.[1] ?? "2020-12";
}

/** Says in today's JSON Schema what OpenAPI, the early drafts and Go's encoder say in their own ways. */
export function standardised(schema: JsonSchema): JsonSchema {
  return mapSchema(schema, (node) => {
    for (const [keyword, value] of Object.entries(node))
      if (value === null && keyword !== "const" && keyword !== "default") delete node[keyword];
    if (!Array.isArray(node.required)) delete node.required;
    if (!typesOf(node).every((type) => TYPES.has(type))) delete node.type;
    if (node.nullable === true && node.type) node.type = [...new Set([...typesOf(node), "null"])];
    if (node.nullable === true && Array.isArray(node.enum)) node.enum = [...new Set([...node.enum, null])];
    delete node.nullable;
    for (const [flag, bound] of Object.entries({ exclusiveMinimum: "minimum", exclusiveMaximum: "maximum" })) {
      if (typeof node[flag] !== "boolean") continue;
      if (node[flag] && bound in node) node[flag] = node[bound];
      else delete node[flag];
    }
    if (Array.isArray(node.items) && draftOf(schema) === "2020-12") {
      node.prefixItems = node.items;
      node.items = node.additionalItems ?? {};
      delete node.additionalItems;
    }
  });
}

/** Leaves to the tool what it may read otherwise than JavaScript would: formats, and other languages' patterns. */
function loosen(node: Record<string, unknown>): void {
  delete node.format;
  if (typeof node.pattern === "string" && compiles(node.pattern)) node.pattern = withUnicodeWords(node.pattern);
  else delete node.pattern;
  if (isPlainObject(node.patternProperties) && !Object.keys(node.patternProperties).every(compiles)) {
    delete node.patternProperties;
    delete node.additionalProperties;
  }
}

function compiles(pattern: string): boolean {
  try {
    return Boolean(new RegExp(pattern, "u"));
  } catch {
    return false;
  }
}

/** In Python, Rust and .NET, `\w` takes the letters of every script. */
function withUnicodeWords(pattern: string): string {
  const widen = (text: string): string =>
    text.replace(/\\./g, (escaped) => (escaped === "\\w" ? "\\w\\p{L}\\p{M}\\p{N}" : escaped));
  return pattern.replace(/\[(?:\\.|[^\]\\])*\]|\\./g, (token) =>
    token === "\\w" ? `[${widen(token)}]` : widen(token),
  );
}
