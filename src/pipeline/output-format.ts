import type { z } from "zod";
import { messageOf } from "../../machines/error.ts";
import { describeIssues } from "../base/validate.ts";
import type { Model } from "../models/model.ts";
import { faultInNumbers, type JsonSchema, lenient, toJsonSchema } from "../tools/schema.ts";
import { toStrict } from "../tools/strict-schema.ts";

export type Checked<Value> = { readonly value: Value; readonly fault?: undefined } | { readonly fault: string };

/** Models that are not held to a schema often put their JSON in a Markdown code block. */
const FENCED = /^```(?:json)?\r?\n(.*)```$/s;

export function unfenced(text: string): string {
  return FENCED.exec(text.trim())?.[1] ?? text;
}

/** Swaps real values for placeholders, and back. */
interface Masking {
  mask<Value>(value: Value): Value;
  restore<Value>(value: Value): Value;
}

/** A schema, such as an agent's `outputSchema`: how a model is told of it, and how an answer is held to it. */
export class OutputFormat<Value = unknown> {
  /** The schema in words, for a prompt. */
  readonly instruction: string;
  readonly #schema: z.ZodType<Value>;
  readonly #strict: JsonSchema | undefined;
  readonly #masking: Masking | undefined;

  constructor(schema: z.ZodType<Value>, what: string, like?: { format: OutputFormat<Value>; masking: Masking }) {
    this.#schema = schema;
    this.#masking = like?.masking;
    if (like) {
      this.instruction = like.format.instruction;
      this.#strict = like.format.#strict;
      return;
    }
    const json = toJsonSchema(schema, `${what}: outputSchema`);
    this.instruction = `Give your final answer as JSON that matches this JSON Schema, with no other text:\n${JSON.stringify(json)}`;
    this.#strict = toStrict(json);
  }

  /** For answers with placeholders: the schema checks the real values, which are then masked again. */
  through(masking: Masking): OutputFormat<Value> {
    return new OutputFormat(this.#schema, "", { format: this, masking });
  }

  get strictSchema(): JsonSchema | undefined {
    return this.#strict;
  }

  isEnforcedBy(model: Model): boolean {
    return this.#strict !== undefined && model.strictOutput === true;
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
