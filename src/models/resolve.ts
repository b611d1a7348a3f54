import { z } from "zod";
import { TroupeError } from "../../machines/error.ts";
import * as shapes from "../base/shapes.ts";
import { aiSdkModel } from "./ai-sdk/ai-sdk.ts";
import type { AiSdkLanguageModel } from "./ai-sdk/protocol.ts";
import type { Model } from "./model.ts";
import { compatibleModel } from "./openai/openai.ts";
import type { OpenAIOptions } from "./openai/options.ts";
import { providerNamed } from "./providers.ts";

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
