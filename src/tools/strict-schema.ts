import { admitsNull, type JsonSchema } from "./schema.ts";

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
/** Lookarounds and Unicode properties. */
const UNSUPPORTED_PATTERN = /\(\?<?[=!]|\\[pP]\{/;

interface Totals {
  properties: number;
  enumValues: number;
  /** Fields for which null stands for absent. */
  optionals: number;
}

/**
 * A schema as strict mode takes it, in which an optional field is a required one that may be null. Nothing, if that
 * would change what the schema means.
 */
export function toStrict(schema: JsonSchema): JsonSchema | undefined {
  const totals = { properties: 0, enumValues: 0, optionals: 0 };
  const strict = schema.type === "object" ? convert(schema, 1, totals) : undefined;
  return totals.properties <= MAX_PROPERTIES && totals.enumValues <= MAX_ENUM_VALUES ? strict : undefined;
}

function convert({ default: _, ...node }: JsonSchema, depth: number, totals: Totals): JsonSchema | undefined {
  if (Object.keys(node).some((keyword) => !KEYWORDS.has(keyword))) return undefined;
  if (node.anyOf) return convertUnion(node, depth, totals);
  if (node.type === "object") return depth > MAX_DEPTH ? undefined : convertObject(node, depth, totals);
  if (node.type === "array") {
    const items = node.items ? convert(node.items as JsonSchema, depth + 1, totals) : undefined;
    return items && { ...node, items };
  }
  totals.enumValues += (node.enum as unknown[] | undefined)?.length ?? 0;
  // Zod spells a format out as a pattern too, often with lookarounds, which strict mode refuses.
  if (node.format) return FORMATS.has(node.format as string) ? { ...node, pattern: undefined } : undefined;
  return node.type && !UNSUPPORTED_PATTERN.test(String(node.pattern)) ? node : undefined;
}

function convertUnion(node: JsonSchema, depth: number, totals: Totals): JsonSchema | undefined {
  const { optionals } = totals;
  const members = (node.anyOf as JsonSchema[]).map((member) => convert(member, depth, totals));
  if (!members.every((member) => member !== undefined)) return undefined;
  // A null that means "absent" in one member may be a value in another.
  if (totals.optionals > optionals && members.filter(({ type }) => type !== "null").length > 1) return undefined;
  return { ...node, anyOf: members };
}

function convertObject(node: JsonSchema, depth: number, totals: Totals): JsonSchema | undefined {
  if (node.additionalProperties) return undefined;
  const required = new Set(node.required as string[] | undefined);
  const properties: [string, JsonSchema][] = [];
  for (const [name, property] of Object.entries((node.properties ?? {}) as Record<string, JsonSchema>)) {
    const field = convert(property, depth + 1, totals);
    if (!field) return undefined;
    const nullIsAbsent = !required.has(name) && !admitsNull(property, property);
    if (nullIsAbsent) totals.optionals++;
    properties.push([name, nullIsAbsent ? { anyOf: [field, { type: "null" }] } : field]);
  }
  totals.properties += properties.length;
  return {
    ...node,
    properties: Object.fromEntries(properties),
    required: properties.map(([name]) => name),
    additionalProperties: false,
  };
}
