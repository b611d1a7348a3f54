import { z } from "zod";
import { usagePayload } from "./usage.ts";

// The union of what compatible servers send. Any of them may leave out, or null, nearly anything.

export const text = z.string().nullish();
const count = z.number().nonnegative().nullish();

const toolCallFragment = z.object({
  index: count,
  id: text,
  function: z
    .object({
      name: text,
      arguments: z.union([z.string(), z.looseObject({}).transform((args) => JSON.stringify(args))]).nullish(),
    })
    .nullish(),
  extra_content: z.unknown().optional(),
});

const contentPart = z.object({ text, thinking: z.union([z.string(), z.array(z.object({ text }))]).nullish() });

const reasoningDetail = z.looseObject({ type: text, index: count, text, summary: text, signature: text });

const delta = z.object({
  content: z.union([z.string(), z.array(contentPart)]).nullish(),
  refusal: text,
  reasoning: text,
  reasoning_content: text,
  reasoning_details: z.array(reasoningDetail).nullish(),
  extra_content: z.unknown().optional(),
  annotations: z
    .array(z.object({ url_citation: z.unknown().optional() }))
    .nullish()
    .catch(undefined),
  tool_calls: z.array(toolCallFragment).nullish(),
});

const choice = z.object({
  delta: delta.nullish(),
  message: delta.nullish(),
  finish_reason: text,
  error: z.unknown().optional(),
});

/** A plain reply or one chunk of a stream: they differ only in saying `message` or `delta`. */
export const chatPayload = z.object({
  choices: z.array(choice).nullish(),
  usage: usagePayload.nullish(),
  service_tier: text,
});

export type Delta = z.output<typeof delta>;
export type ReasoningDetail = z.output<typeof reasoningDetail>;
