import { messageOf, TroupeError } from "../../../machines/error.ts";
import { Attempt, type TimeLimits } from "../attempt.ts";
import type { Model } from "../model.ts";
import { providerError, type Sender } from "../openai/provider-error.ts";
import { toPrompt } from "./prompt.ts";
import type { AiSdkLanguageModel, Part } from "./protocol.ts";
import { AiSdkReply } from "./reply.ts";

interface CallSettings extends TimeLimits {
  readonly stream?: boolean;
  readonly strictOutput: boolean;
  readonly settings?: object;
}

/** Speaks to one AI SDK model. */
export function connect(
  id: string,
  model: AiSdkLanguageModel,
  { strictOutput, settings, ...limits }: CallSettings,
): Model["generate"] {
  const sender: Sender = {
    maker: `ai-sdk:${model.provider}/${model.modelId}`,
    hasKey: true,
    keyAdvice: "Give its AI SDK provider a valid key.",
    redact: (text) => text,
    fail: (code, what, more) => new TroupeError(code, `Model "${id}" ${what}`, more),
  };

  return async (request, context) => {
    const { messages, tools, outputSchema } = request;
    const stream = limits.stream ?? request.stream ?? false;
    const reply = new AiSdkReply(sender, context);
    const call = {
      ...settings,
      prompt: toPrompt(messages, sender.maker, model.specificationVersion),
      ...(tools.length > 0 && { tools: tools.map((tool) => ({ type: "function", ...tool })) }),
      ...(strictOutput && outputSchema && { responseFormat: { type: "json", name: "output", schema: outputSchema } }),
    };
    const attempt = new Attempt(context.signal, limits, stream, sender.fail);
    try {
      for await (const part of partsOf(model, { ...call, abortSignal: attempt.signal }, stream)) {
        attempt.signal.throwIfAborted();
        attempt.heard();
        if (part.type === "error") throw part.error;
        reply.add(part);
      }
      attempt.signal.throwIfAborted();
    } catch (error) {
      throw attempt.signal.aborted ? attempt.signal.reason : classify(error, sender);
    } finally {
      attempt.end();
    }
    return reply.finish(messages);
  };
}

/** A plain reply is read as a stream of whole parts. */
async function* partsOf(model: AiSdkLanguageModel, call: object, stream: boolean): AsyncGenerator<Part> {
  if (stream) return yield* ((await model.doStream(call as never)) as { stream: AsyncIterable<Part> }).stream;
  const { content, finishReason, usage } = (await model.doGenerate(call as never)) as Part & { content: Part[] };
  yield* content;
  yield { type: "finish", finishReason, usage };
}

interface CallError extends Error {
  readonly statusCode?: number;
  readonly responseHeaders?: Record<string, string>;
  readonly data?: unknown;
}

/** Goes by name, since the SDK's classes are not here to compare with. */
function classify(error: unknown, sender: Sender): TroupeError {
  if (!(error instanceof Error)) return providerError(sender, error);
  const { name, message, statusCode = 0, responseHeaders, data } = error as CallError;
  if (statusCode >= 300) return providerError(sender, data ?? message, statusCode, new Headers(responseHeaders));
  const fail = (code: TroupeError["code"]): TroupeError =>
    sender.fail(code, `failed: ${messageOf(error)}`, { cause: error });
  if (name === "AI_LoadAPIKeyError") return fail("MISSING_API_KEY");
  if (name === "AI_APICallError" || message === "terminated") return fail("MODEL_UNAVAILABLE");
  if (/^AI_(JSONParse|TypeValidation|InvalidResponseData|EmptyResponseBody)/.test(name))
    return fail("MODEL_BAD_RESPONSE");
  return fail(name.startsWith("AI_") ? "MODEL_BAD_REQUEST" : "MODEL_FAILED");
}
