// Schemas as a model is shown them, and as they read the JSON that it writes.

import { z } from "zod";
import { TroupeError } from "../../machines/error.ts";
import type { SchemaIssue } from "../base/validate.ts";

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

export type JsonSchema = Readonly<Record<string, unknown>>;
type Properties = Readonly<Record<string, JsonSchema>>;

/** Keywords whose value is a schema or a list of them, and those whose value has schemas by name. */
const NESTED = new Set([
  ...["items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "anyOf", "oneOf", "allOf", "not"],
  ...["additionalProperties", "unevaluatedProperties", "propertyNames", "if", "then", "else"],
]);
const NAMED = new Set(["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"]);

/** A copy in which `change` has edited each schema, inner ones first. It never sees data, such as a `default`. */
export function mapSchema(schema: JsonSchema, change: (node: Record<string, unknown>) => void): JsonSchema {
  const visit = (value: unknown): unknown =>
    Array.isArray(value) ? value.map(visit) : isPlainObject(value) ? mapSchema(value, change) : value;
  const node = mapValues(schema, (value, keyword) => {
    if (NAMED.has(keyword) && isPlainObject(value)) return mapValues(value, visit);
    return NESTED.has(keyword) ? visit(value) : value;
  });
  change(node);
  return node;
}

/** A tool's schema as every provider takes it. It may allow more than the original, which checks the arguments. */
export function toParameters(schema: JsonSchema): JsonSchema {
  const { $schema, $ref, anyOf, oneOf, allOf, not, enum: _, const: __, ...root } = schema;
  const merged = $ref || anyOf || oneOf || allOf ? asOneObject(schema, schema, []) : undefined;
  return mapSchema({ ...root, type: "object", properties: root.properties ?? {}, ...merged }, (node) => {
    if (Array.isArray(node.items)) node.prefixItems = node.items;
    const tuple = node.prefixItems;
    // OpenAI refuses an array without a schema in `items`, and a pattern with Unicode properties.
    if (typesOf(node).includes("array") && !isPlainObject(node.items))
      node.items = Array.isArray(tuple) && tuple.length > 0 ? eitherOf(tuple) : {};
    if (/\\p\{/i.test(String(node.pattern))) delete node.pattern;
  });
}

interface OneObject {
  readonly properties: Properties;
  readonly required: readonly string[];
  readonly description?: string;
}

/** Providers refuse a union or an intersection at the root, so its members' fields are put side by side. */
function asOneObject(node: JsonSchema, root: JsonSchema, above: readonly JsonSchema[]): OneObject {
  const merge = (nodes: JsonSchema[]): OneObject[] =>
    nodes.filter((inner) => !above.includes(inner)).map((inner) => asOneObject(inner, root, [...above, node]));
  const own = { properties: fieldsOf(node), required: requiredOf(node), description: node.description as string };
  const parts = [own, ...merge(partsOf(node, root))];
  const members = merge(membersOf(node).filter((member) => member.type !== "null"));
  const always = members[0]?.required.filter((name) => members.every(({ required }) => required.includes(name)));
  const fields = new Map<string, JsonSchema[]>();
  for (const [name, field] of [...parts, ...members].flatMap(({ properties }) => Object.entries(properties)))
    fields.set(name, [...(fields.get(name) ?? []), field]);
  const forms = members.length > 1 && `Give one of these sets of fields:\n${members.map(describeForm).join("\n")}`;
  const description = [...parts.map((part) => part.description), forms].filter(Boolean).join("\n");
  return {
    properties: Object.fromEntries(Array.from(fields, ([name, schemas]) => [name, eitherOf(schemas)])),
    required: [...new Set([...parts.flatMap(({ required }) => required), ...(always ?? [])])],
    ...(description && { description }),
  };
}

function describeForm({ properties, required, description }: OneObject): string {
  const fields = [...new Set([...Object.keys(properties), ...required])].map((name) => {
    const value = properties[name]?.const;
    if (value !== undefined) return `${name}: ${JSON.stringify(value)}`;
    return required.includes(name) ? name : `${name} (optional)`;
  });
  return `- { ${fields.join(", ")} }${description ? ` ${description}` : ""}`;
}

function eitherOf(schemas: readonly JsonSchema[]): JsonSchema {
  const distinct = [...new Map(schemas.map((schema) => [JSON.stringify(schema), schema])).values()];
  if (distinct.length === 1) return distinct[0] as JsonSchema;
  const areWords = distinct.every((schema) => typeof schema.const === "string" && !schema.description);
  return areWords ? { type: "string", enum: distinct.map((schema) => schema.const) } : { anyOf: distinct };
}

/** Models write `null` for a field that they mean to leave out. Gives the value without those, and never changes it. */
export function withoutNulls(value: unknown, root: JsonSchema, schemas: readonly JsonSchema[] = [root]): unknown {
  if (schemas.length === 0 || !(Array.isArray(value) || isPlainObject(value))) return value;
  if (Object.values(value).every((item) => typeof item !== "object")) return value;
  const nodes = applying(schemas, root, (member) => !isRuledOut(member, value));
  if (Array.isArray(value)) {
    const itemsAt = (index: number): JsonSchema[] =>
      nodes.flatMap<JsonSchema>((node) => itemAt(node.prefixItems, index) ?? itemAt(node.items, index) ?? []);
    return value.map((item, index) => withoutNulls(item, root, itemsAt(index)));
  }
  const isAbsent = (name: string): boolean => {
    const declaring = nodes.filter((node) => fieldOf(node, name));
    // It may be a field of another member of a union, since the model is shown them all.
    if (declaring.length === 0) return applying(schemas, root, () => true).some((node) => fieldOf(node, name));
    const isOptional = declaring.some((node) => !requiredOf(node).includes(name));
    return isOptional && !declaring.some((node) => admitsNull(fieldOf(node, name) as JsonSchema, root));
  };
  const schemasOf = (name: string): JsonSchema[] =>
    nodes.map((node) => fieldOf(node, name) ?? node.additionalProperties).filter(isPlainObject);
  return Object.fromEntries(
    Object.entries(value)
      .filter(([name, item]) => item !== null || !isAbsent(name))
      .map(([name, item]) => [name, typeof item === "object" ? withoutNulls(item, root, schemasOf(name)) : item]),
  );
}

function itemAt(items: unknown, index: number): JsonSchema | undefined {
  const item = Array.isArray(items) ? items[index] : items;
  return isPlainObject(item) ? item : undefined;
}

/** The schemas, with all that they refer to or are made of. */
function applying(
  schemas: readonly JsonSchema[],
  root: JsonSchema,
  fits: (member: JsonSchema) => boolean,
): JsonSchema[] {
  const found = new Set(schemas);
  for (const node of found) {
    const members = membersOf(node).filter((member) => [member, ...partsOf(member, root)].every(fits));
    for (const inner of [...partsOf(node, root), ...members]) found.add(inner);
  }
  return [...found];
}

/** Whether a discriminator shows that the value is not of this member of a union. */
function isRuledOut(member: JsonSchema, value: object): boolean {
  return Object.entries(value).some(([name, item]) => {
    const allowed = valuesOf(fieldOf(member, name) ?? {});
    return typeof item !== "object" && allowed?.includes(item) === false;
  });
}

export function admitsNull(node: JsonSchema, root: JsonSchema, above: readonly JsonSchema[] = []): boolean {
  const admits = (inner: JsonSchema): boolean => !above.includes(inner) && admitsNull(inner, root, [...above, node]);
  const members = membersOf(node);
  return (
    (node.type === undefined || typesOf(node).includes("null")) &&
    valuesOf(node)?.includes(null) !== false &&
    partsOf(node, root).every(admits) &&
    (members.length === 0 || members.some(admits))
  );
}

/** The schemas that a value must match as well. */
function partsOf({ $ref, allOf }: JsonSchema, root: JsonSchema): JsonSchema[] {
  const path = typeof $ref === "string" && /^#(\/|$)/.test($ref) ? $ref.split("/").slice(1) : undefined;
  const target = path?.reduce<unknown>(
    (node, key) => (node as JsonSchema | undefined)?.[key.replaceAll("~1", "/").replaceAll("~0", "~")],
    root,
  );
  return [target, allOf].flat().filter(isPlainObject);
}

function membersOf({ anyOf, oneOf }: JsonSchema): JsonSchema[] {
  return [anyOf, oneOf].flat().filter(isPlainObject);
}

function fieldsOf({ properties }: JsonSchema): Properties {
  return isPlainObject(properties) ? (properties as Properties) : {};
}

function fieldOf(node: JsonSchema, name: string): JsonSchema | undefined {
  const fields = fieldsOf(node);
  return Object.hasOwn(fields, name) ? fields[name] : undefined;
}

function requiredOf({ required }: JsonSchema): readonly string[] {
  return Array.isArray(required) ? required : [];
}

function valuesOf(node: JsonSchema): readonly unknown[] | undefined {
  return node.const !== undefined ? [node.const] : Array.isArray(node.enum) ? node.enum : undefined;
}

export function typesOf({ type = [] }: JsonSchema): unknown[] {
  return [type].flat();
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

function mapValues(object: JsonSchema, change: (value: unknown, key: string) => unknown): Record<string, unknown> {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));
}

export function checkerOf(schema: z.ZodType): (value: unknown) => CheckedArgs | Promise<CheckedArgs> {
  return (value) => lenient(schema)["~standard"].validate(value);
}

export type CheckedArgs =
  { readonly value: unknown; readonly issues?: undefined } | { readonly issues: readonly SchemaIssue[] };
