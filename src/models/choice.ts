import { z } from "zod";
import { messageOf } from "../../machines/error.ts";
import type { Fallback, FallbackChains } from "./fallback.ts";
import type { Model } from "./model.ts";
import { type ModelChoice, modelSchema, resolveModel } from "./resolve.ts";

/** How many models that runs chose by name are kept for later runs. Callers can make up any number of names. */
const MAX_KEPT_MODELS = 256;

const kept = new Map<string, Model>();

/** Runs that name the same model share it, and with it its client. */
export function chosenModel(choice: ModelChoice): Model {
  if (typeof choice !== "string") return resolveModel(choice);
  const model = kept.get(choice) ?? resolveModel(choice);
  if (kept.size >= MAX_KEPT_MODELS) kept.clear();
  kept.set(choice, model);
  return model;
}

/** A run stores its model, so it can only name one. */
export const modelNameSchema = z
  .string('must be a "provider/name" string')
  .max(1024, { abort: true })
  .superRefine((name, context) => {
    try {
      chosenModel(name);
    } catch (error) {
      context.addIssue(messageOf(error).replace(/\.$/, ""));
    }
  });

const chain = z.array(modelSchema);

export const fallbackSchema = z.union(
  [chain, z.strictObject({ rateLimit: chain, contextOverflow: chain, other: chain }).partial()],
  "must be a list of models, or { rateLimit, contextOverflow, other } with a list for each",
);

export function resolveFallback(fallback: Fallback): FallbackChains {
  const chains: [string, ModelChoice[] | undefined][] = Object.entries(
    Array.isArray(fallback) ? { other: fallback } : fallback,
  );
  return Object.fromEntries(chains.flatMap(([kind, chain]) => (chain ? [[kind, chain.map(chosenModel)]] : [])));
}
