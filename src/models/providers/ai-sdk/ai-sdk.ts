import { z } from "zod";
import { digestOf } from "../../../base/digest.ts";
import * as shapes from "../../../base/shapes.ts";
import { validate } from "../../../base/validate.ts";
import type { Model, ModelContext, ModelReply, ModelRequest } from "../../model.ts";
import { type OpenAIOptions, optionsSchema } from "../openai/options.ts";
import type { AiSdkLanguageModel } from "./protocol.ts";

export interface AiSdkOptions extends Pick<OpenAIOptions, "stream" | "timeoutMs" | "idleTimeoutMs"> {
  /** Hands `outputSchema` to the provider instead of writing it in the prompt. Default: false, since some drop it. */
  readonly strictOutput?: boolean;
  /** Marks a request to Claude for its prompt cache. Default: true. */
  readonly cacheMarks?: boolean;
  /** The SDK's own call settings, such as `temperature`, `maxOutputTokens` and `providerOptions`. */
  readonly settings?: Readonly<Record<string, unknown>>;
}

const modelSchema = z.object({
  specificationVersion: z.enum(["v2", "v3", "v4"], "must be v2, v3 or v4, as in AI SDK 5 to 7"),
  provider: z.string(),
  modelId: z.string(),
  doGenerate: shapes.fn,
  doStream: shapes.fn,
});

const schema = optionsSchema.pick({ stream: true, timeoutMs: true, idleTimeoutMs: true }).extend({
  strictOutput: z.boolean().default(false),
  cacheMarks: z.boolean().default(true),
  settings: z.record(z.string(), z.unknown()).optional(),
});

/** Makes a `Model` of an AI SDK language model. An agent does so itself, so call this only to give options. */
export function aiSdkModel(model: AiSdkLanguageModel, options: AiSdkOptions = {}): Model {
  validate(modelSchema, model, "INVALID_DEFINITION", "The AI SDK language model");
  const id = `${model.provider.split(".")[0]}/${model.modelId}`;
  const checked = validate(schema, options, "INVALID_DEFINITION", `Model "${id}"`);
  let send: Model["generate"] | undefined;

  async function generate(request: ModelRequest, context: ModelContext): Promise<ModelReply> {
    send ??= (await import("./connect.ts")).connectAiSdk(id, model, checked);
    return send(request, context);
  }

  return { id, strictOutput: checked.strictOutput, version: digestOf(checked), generate };
}
