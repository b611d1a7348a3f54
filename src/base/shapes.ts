// Pieces of zod schema that definitions, settings and options share.

import { z } from "zod";
import { MAX_TIMER_MS, RESERVED_PREFIX } from "../../actors/index.ts";
import { isRunnable } from "./runnable.ts";

/** What providers allow in a tool's name. Agents are offered as tools, so it holds for theirs too. */
export const name = z.string().regex(/^[\w-]{1,64}$/, "must be 1 to 64 letters, digits, underscores or hyphens");

/** Ids are keys in stores, which would change text that is not well formed. */
export const identifier = z
  .string()
  .min(1)
  .max(1024)
  .refine((text) => text.isWellFormed(), "must be well-formed text");

export const version = identifier.max(256).optional();

export const runId = identifier.refine(
  (id) => !id.startsWith(RESERVED_PREFIX),
  "must not begin with a control character",
);

export const headerName = z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/);

export const count = z.int().positive();

/** A longer delay would overflow a timer, which then fires at once. */
export const durationMs = z.number().positive().max(MAX_TIMER_MS);

/** A wait that is stored, and needs no timer. Up to ten years. */
export const waitMs = z
  .number()
  .nonnegative()
  .max(3653 * 86_400_000, "must be at most ten years, in milliseconds");

/** The name of a step, a wait or a signal. */
export const label = identifier.max(256);

/** Which part of a list to give. */
export const page = z.strictObject({
  limit: count.transform((limit) => Math.min(limit, 1000)).default(100),
  cursor: z
    .string()
    .regex(/^\d{1,15}$/, "must come from an earlier page")
    .optional(),
});

export const budget = z
  .strictObject({ tokens: z.int().nonnegative(), costUsd: z.number().nonnegative(), modelCalls: z.int().nonnegative() })
  .partial();

export const fn = z.custom<(...args: never[]) => unknown>((value) => typeof value === "function", "must be a function");

export const zodSchema = z.custom<z.ZodType>((value) => hasMember(value, "_zod"), "must be a zod 4 schema");

/** The options that agents, graphs and workflows all take. */
export const definition = z.strictObject({
  name,
  version,
  description: z.string().optional(),
  inputSchema: zodSchema.optional(),
  dependencies: z.record(z.string(), z.unknown()).optional(),
  timeoutMs: durationMs.optional(),
  budget: budget.optional(),
});

export const effect = z.enum(["read", "idempotent", "write"]);

export const runnable = z.custom(isRunnable, "must be made by agent(), graph(), workflow() or remoteAgent()");

/** An option that is switched on by `true`, or by an object with any of these fields, which are `described` in errors. */
export function switchOr(fields: z.ZodRawShape, described: string): z.ZodType {
  const message = `must be true, false, or an object with any of ${described}`;
  return z.union([z.boolean(), z.strictObject(fields).partial()], message).optional();
}

/** Recognises an object by a member that it must have. */
export function having<Value>(member: string, message: string): z.ZodType<Value> {
  return z.custom<Value>((value) => hasMember(value, member), message);
}

function hasMember(value: unknown, member: string): boolean {
  return typeof value === "object" && value !== null && member in value;
}
