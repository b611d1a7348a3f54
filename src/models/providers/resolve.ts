import { z } from "zod";
import { messageOf, TroupeError } from "../../../machines/error.ts";
import * as shapes from "../../base/shapes.ts";
import type { ChainedModel, FallbackChains, Model } from "../model.ts";
import { aiSdkModel } from "./ai-sdk/ai-sdk.ts";
import type { AiSdkLanguageModel } from "./ai-sdk/protocol.ts";
import { compatibleModel } from "./openai/openai.ts";
import type { OpenAIOptions } from "./openai/options.ts";
import { providerNamed } from "./openai/providers.ts";

/** Each way to name a model: a `"provider/name"` string, a `Model`, or an AI SDK language model. */
export type ModelChoice = string | Model | AiSdkLanguageModel;

export const modelSchema = z.union(
  [
    z.string(),
    shapes.having<Model>("generate", "must be a Model"),
    shapes.having<AiSdkLanguageModel>("doGenerate", "must be a Model"),
  ],
  'must be a Model or a "provider/name" string',
);

/** Keys are not read until the model's first request. */
export function resolveModel(model: ModelChoice): Model {
  if (typeof model === "string") return providerModel(model);
  return "generate" in model ? model : aiSdkModel(model);
}

export function resolveOptionalModel(model: ModelChoice | undefined): Model | undefined {
  return model === undefined ? undefined : resolveModel(model);
}

/** The model that a `provider/name` string names, with any of the options of `openai()`. */
export function providerModel(id: string, options: OpenAIOptions = {}): Model {
  // The name may hold slashes of its own, as in "openrouter/meta-llama/llama-4".
  const [, provider, name] = /^([^/\s]+)\/(\S+)$/.exec(id) ?? [];
  if (provider && name) return compatibleModel(id, name, providerNamed(provider, id), options);
  throw new TroupeError(
    "INVALID_DEFINITION",
    `Model "${id}" is not of the form "provider/name". ` +
      'Write "openai/NAME", or use openai(NAME, { baseURL }) for any compatible server.',
  );
}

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

/** A list serves every kind of failure. */
export type Fallback = readonly ModelChoice[] | FallbackChains<ModelChoice>;

/** A model that carries its fallbacks to whichever step asks it. */
export function withFallback(model: Model, chains: FallbackChains | undefined): Model {
  if (!chains) return model;
  const others = (chain: readonly Model[]): Model[] => chain.filter((each) => each !== model);
  const chained: ChainedModel = {
    ...model,
    id: model.id,
    // The prompt is built once, for whichever of them answers.
    strictOutput: [model, ...Object.values(chains).flat()].every((each) => each.strictOutput),
    generate: (request, context) => model.generate(request, context),
    chains: Object.fromEntries(Object.entries(chains).map(([kind, chain]) => [kind, others(chain)])),
  };
  return chained;
}
