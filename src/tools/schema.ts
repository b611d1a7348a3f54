// Zod schemas as a model is shown them, and as they read the JSON that it writes.

import { z } from "zod";
import { TroupeError } from "../../machines/error.ts";
import { isPlainObject, type JsonSchema, withoutNulls } from "./json-schema.ts";

export type { JsonSchema };

/** How JSON holds a type that it lacks. `revive` gives back a value that it cannot read. */
interface Spelling {
  readonly schema: JsonSchema;
  readonly advice: string;
  revive(value: unknown): unknown;
}

const INTEGER = /^-?\d+$/;
// `new Date` alone takes "1" and February 30, and reads a time without an offset in this machine's zone.
const isoDate = z.union([z.iso.datetime({ offset: true }), z.iso.date()]);

const SPELLINGS: Readonly<Record<string, Spelling>> = {
  date: {
    schema: { type: "string", format: "date-time" },
    advice: "expected an ISO date, or a time with an offset, such as 2030-01-31T09:00:00Z",
    revive: (value) => (isoDate.safeParse(value).success ? new Date(value as string) : value),
  },
  bigint: {
    schema: { type: "string", pattern: INTEGER.source },
    advice: "expected an integer's digits in a string",
    revive: (value) =>
      Number.isSafeInteger(value) || (typeof value === "string" && INTEGER.test(value))
        ? BigInt(value as string)
        : value,
  },
};

/** Types that no JSON value satisfies. */
const NOT_JSON = new Set(["map", "set", "symbol", "function", "file", "nan"]);

/** What a model must write for `schema` to accept it. With `what`, it throws, naming the field, if JSON cannot. */
export function toJsonSchema(schema: z.ZodType, what?: string): JsonSchema {
  const { $schema, ...converted } = z.toJSONSchema(schema, {
    io: "input",
    unrepresentable: "any",
    override({ zodSchema, jsonSchema, path }) {
      const { type } = zodSchema._zod.def;
      Object.assign(jsonSchema, SPELLINGS[type]?.schema);
      if (what && NOT_JSON.has(type)) {
        const field = path.filter((_, i) => path[i - 1] === "properties").join(".") || "the whole value";
        throw new TroupeError(
          "INVALID_DEFINITION",
          `${what}: ${field} is a ${type}, which JSON cannot hold. Use a JSON type, and transform it if need be.`,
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

const lenients = new WeakMap<z.ZodType, z.ZodType>();

/** The schema, made to take dates and big integers as JSON spells them, and `null` for a field that is left out. */
export function lenient<Value>(schema: z.ZodType<Value>): z.ZodType<Value> {
  let known = lenients.get(schema);
  if (!known) {
    const json = toJsonSchema(schema);
    known = z.preprocess((value) => withoutNulls(value, json), reviving(schema, new Map()));
    lenients.set(schema, known);
  }
  return known as z.ZodType<Value>;
}

/** A copy of the schema in which each date and big integer is revived first. `seen` lets a schema hold itself. */
function reviving(schema: z.core.$ZodType, seen: Map<object, z.core.$ZodType | undefined>): z.core.$ZodType {
  if (seen.has(schema)) return seen.get(schema) ?? z.lazy(() => seen.get(schema) as z.core.$ZodType);
  seen.set(schema, undefined);
  const { def } = schema._zod;
  const spelling = (def as { coerce?: boolean }).coerce ? undefined : SPELLINGS[def.type];
  let isChanged = false;
  const visit = (part: unknown): unknown => {
    if (!(part instanceof z.core.$ZodType)) return Array.isArray(part) ? part.map(visit) : part;
    const visited = reviving(part, seen);
    isChanged ||= visited !== part;
    return visited;
  };
  let copy = schema;
  if (spelling) copy = z.preprocess((value, context) => revived(value, spelling, context), schema);
  else if (schema instanceof z.core.$ZodLazy) copy = reviving(schema._zod.innerType, seen);
  else if (def.type !== "template_literal") {
    // By descriptors, since a default is a getter that gives a new value each time.
    const parts = Object.getOwnPropertyDescriptors(def) as PropertyDescriptorMap;
    for (const [key, part] of Object.entries(parts))
      if ("value" in part && key !== "checks") part.value = visit(part.value);
    const { shape } = def as { shape?: unknown };
    if (isPlainObject(shape)) {
      const value = Object.fromEntries(Object.entries(shape).map(([name, field]) => [name, visit(field)]));
      parts.shape = { value, enumerable: true, configurable: true, writable: true };
    }
    if (isChanged) copy = z.core.clone(schema, Object.defineProperties({}, parts) as typeof def);
  }
  seen.set(schema, copy);
  return copy;
}

function revived(value: unknown, { revive, advice }: Spelling, context: z.RefinementCtx): unknown {
  const result = revive(value);
  if (typeof result === "string" || typeof result === "number") context.addIssue(advice);
  return result;
}

/** The strings and numbers of a JSON text. */
export const JSON_TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** What to tell a model whose JSON has an integer that parsing would round, such as a 64-bit id. */
export function faultInNumbers(json: string): string | undefined {
  if (!/\d{16}/.test(json)) return undefined;
  for (const [token] of json.matchAll(JSON_TOKENS)) {
    if (!INTEGER.test(token) || Number.isSafeInteger(Number(token))) continue;
    // Any other may have been rounded on its way here, by an SDK that parses arguments.
    if (/0{12}$/.test(token) && Number(token) < Number.MAX_VALUE && BigInt(Number(token)) === BigInt(token)) continue;
    return (
      `an integer of ${token.replace("-", "").length} digits cannot be read exactly as a JSON number. ` +
      "Write it as a string, or with an exponent if it need not be exact"
    );
  }
  return undefined;
}
