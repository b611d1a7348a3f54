import type { z } from "zod";
import { messageOf } from "../../machines/error.ts";
import { describeIssues } from "../base/validate.ts";
import type { Model } from "../models/model.ts";
import { admitsNull, faultInNumbers, type JsonSchema, lenient, toJsonSchema } from "../tools/schema.ts";

export type Checked<Value> = { readonly value: Value; readonly fault?: undefined } | { readonly fault: string };

/** Models that are not held to a schema often put their JSON in a Markdown code block. */
const FENCED = /^```(?:json)?\r?\n(.*)```$/s;

export function unfenced(text: string): string {
  return FENCED.exec(text.trim())?.[1] ?? text;
}

/** Swaps real values for placeholders, and back. */
export interface Masking {
  mask<Value>(value: Value): Value;
  restore<Value>(value: Value): Value;
}

/** A schema, such as an agent's `outputSchema`: how a model is told of it, and how an answer is held to it. */
export class OutputFormat<Value = unknown> {
  /** The schema in words, for a prompt. */
  readonly instruction: string;
  readonly #schema: z.ZodType<Value>;
  readonly strictSchema: JsonSchema | undefined;
  readonly #masking: Masking | undefined;

  constructor(schema: z.ZodType<Value>, what: string, like?: { format: OutputFormat<Value>; masking: Masking }) {
    this.#schema = schema;
    this.#masking = like?.masking;
    if (like) {
      this.instruction = like.format.instruction;
      this.strictSchema = like.format.strictSchema;
      return;
    }
    const json = toJsonSchema(schema, `${what}: outputSchema`);
    this.instruction = `Give your final answer as JSON that matches this JSON Schema, with no other text:\n${JSON.stringify(json)}`;
    this.strictSchema = toStrict(json);
  }

  /** For answers with placeholders: the schema checks the real values, which are then masked again. */
  through(masking: Masking): OutputFormat<Value> {
    return new OutputFormat(this.#schema, "", { format: this, masking });
  }

  isEnforcedBy(model: Model): boolean {
    return this.strictSchema !== undefined && model.strictOutput === true;
  }

  /** @internal A system prompt, followed by the schema in words unless the model is held to it. */
  promptFor(model: Model, prompt: string): string {
    return this.isEnforcedBy(model) ? prompt : `${prompt}\n\n${this.instruction}`;
  }

  async check(value: unknown): Promise<Checked<Value>> {
    const { data, error } = await lenient(this.#schema).safeParseAsync(this.#masking?.restore(value) ?? value);
    return error ? { fault: describeIssues(error.issues) } : { value: this.#masking?.mask(data) ?? data };
  }

  async read(text: string): Promise<Checked<Value>> {
    let value: unknown;
    try {
      value = JSON.parse(unfenced(text));
    } catch (error) {
      return { fault: `it is not JSON (${messageOf(error)})` };
    }
    const fault = faultInNumbers(text);
    return fault ? { fault } : this.check(value);
  }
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
function toStrict(schema: JsonSchema): JsonSchema | undefined {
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
