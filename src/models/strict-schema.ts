import type { JsonSchema } from "../tools/schema.ts";

/** A schema as strict mode takes it, in which an optional field is a required one that may be null. */
export interface Strict {
  readonly schema: JsonSchema;
  /** Deletes, in place, the nulls that stand for absent fields. Absent if there can be none. */
  readonly dropNulls?: ((value: unknown) => void) | undefined;
}

/** OpenAI's limits on one schema. */
const MAX_DEPTH = 10;
const MAX_PROPERTIES = 5000;
const MAX_ENUM_VALUES = 1000;

const KEYWORDS = new Set([
  ...["type", "title", "description", "enum", "const", "anyOf", "properties", "required", "additionalProperties"],
  ...["items", "minItems", "maxItems", "pattern", "format", "minLength", "maxLength"],
  ...["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"],
]);
const FORMATS = new Set(["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"]);
const LOOKAROUND = /\(\?<?[=!]/;

interface Totals {
  properties: number;
  enumValues: number;
}

/** The strict form of a schema, or nothing if that would change what the schema means. */
export function toStrict(schema: JsonSchema): Strict | undefined {
  const totals = { properties: 0, enumValues: 0 };
  const strict = schema.type === "object" ? convert(schema, 1, totals) : undefined;
  return totals.properties <= MAX_PROPERTIES && totals.enumValues <= MAX_ENUM_VALUES ? strict : undefined;
}

function convert({ default: _, ...node }: JsonSchema, depth: number, totals: Totals): Strict | undefined {
  if (Object.keys(node).some((keyword) => !KEYWORDS.has(keyword))) return undefined;
  if (node.anyOf) return convertUnion(node, depth, totals);
  if (node.type === "object") return depth > MAX_DEPTH ? undefined : convertObject(node, depth, totals);
  if (node.type === "array") {
    const item = node.items ? convert(node.items as JsonSchema, depth + 1, totals) : undefined;
    const drop = item?.dropNulls;
    return (
      item && {
        schema: { ...node, items: item.schema },
        dropNulls: drop && ((list) => Array.isArray(list) && list.forEach(drop)),
      }
    );
  }
  totals.enumValues += (node.enum as unknown[] | undefined)?.length ?? 0;
  // Zod spells a format out as a pattern too, often with lookarounds, which strict mode refuses.
  if (node.format) return FORMATS.has(node.format as string) ? { schema: { ...node, pattern: undefined } } : undefined;
  return node.type && !LOOKAROUND.test(String(node.pattern)) ? { schema: node } : undefined;
}

function convertUnion(node: JsonSchema, depth: number, totals: Totals): Strict | undefined {
  const members = (node.anyOf as JsonSchema[]).map((member) => convert(member, depth, totals));
  if (!members.every((member) => member !== undefined)) return undefined;
  const dropNulls = members.find((member) => member.dropNulls)?.dropNulls;
  // A null that means "absent" in one member may be a value in another.
  if (dropNulls && members.filter(({ schema }) => schema.type !== "null").length > 1) return undefined;
  return { schema: { ...node, anyOf: members.map(({ schema }) => schema) }, dropNulls };
}

function convertObject(node: JsonSchema, depth: number, totals: Totals): Strict | undefined {
  if (node.additionalProperties) return undefined;
  const required = new Set(node.required as string[] | undefined);
  const properties: [string, JsonSchema][] = [];
  const drops: ((object: Record<string, unknown>) => void)[] = [];
  for (const [name, property] of Object.entries((node.properties ?? {}) as Record<string, JsonSchema>)) {
    const field = convert(property, depth + 1, totals);
    if (!field) return undefined;
    const nullIsAbsent = !required.has(name) && !admitsNull(property);
    properties.push([name, nullIsAbsent ? { anyOf: [field.schema, { type: "null" }] } : field.schema]);
    if (!nullIsAbsent && !field.dropNulls) continue;
    drops.push((object) => {
      if (nullIsAbsent && object[name] === null) delete object[name];
      else field.dropNulls?.(object[name]);
    });
  }
  totals.properties += properties.length;
  const dropNulls = (value: unknown): void => {
    if (typeof value === "object" && value !== null) for (const drop of drops) drop(value as Record<string, unknown>);
  };
  return {
    schema: {
      ...node,
      properties: Object.fromEntries(properties),
      required: properties.map(([name]) => name),
      additionalProperties: false,
    },
    dropNulls: drops.length > 0 ? dropNulls : undefined,
  };
}

function admitsNull({ type, anyOf }: JsonSchema): boolean {
  return [type].flat().includes("null") || ((anyOf ?? []) as JsonSchema[]).some(admitsNull);
}
