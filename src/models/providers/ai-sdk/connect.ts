import { messageOf, TroupeError } from "../../../../machines/error.ts";
import { isJson } from "../../../base/json.ts";
import type { Model, ModelRequest, Opaque } from "../../model.ts";
import { isClaude, withThinkingBound } from "../common/claude.ts";
import { withReasoningSeparated } from "../common/inline-reasoning.ts";
import { providerError, type Upstream } from "../common/provider-error.ts";
import { RequestController, type TimeLimits } from "../common/request-controller.ts";
import { toPrompt, toSdkTool, withCacheMarks } from "./prompt.ts";
import type { AiSdkLanguageModel, Block, SdkPart, StreamResult } from "./protocol.ts";
import { AiSdkReply } from "./reply.ts";

/** How often a provider may pause one turn of its own tools. */
const MAX_PAUSES = 10;

interface CallSettings extends TimeLimits {
  readonly stream?: boolean;
  readonly strictOutput: boolean;
  readonly cacheMarks: boolean;
  readonly settings?: { readonly tools?: unknown };
}

/** Speaks to one AI SDK model. */
export function connectAiSdk(
  id: string,
  model: AiSdkLanguageModel,
  { strictOutput, cacheMarks, settings, ...limits }: CallSettings,
): Model["generate"] {
  const upstream: Upstream = {
    opaqueKey: `ai-sdk:${model.provider}/${model.modelId}`,
    hasKey: true,
    keyAdvice: "Give its AI SDK provider a valid key.",
    redact: (text) => text,
    fail: (code, what, more) => new TroupeError(code, `Model "${id}" ${what}`, more),
  };

  let canStream = true;

  /** A plain reply is read as a stream of whole parts. */
  async function* partsOf(call: object, stream: boolean): AsyncGenerator<SdkPart> {
    const parts = stream ? await openStream(model, call, limits.stream === true) : undefined;
    if (parts) return yield* parts;
    const { content, ...rest } = (await model.doGenerate(call as never)) as SdkPart & { content: SdkPart[] };
    if (stream) canStream = false;
    yield* content;
    yield { ...rest, type: "finish" };
  }

  async function read(call: object, reply: AiSdkReply, signal: AbortSignal): Promise<void> {
    // Streamed even if nobody reads, since Node's fetch waits only five minutes for a reply to begin.
    const stream = limits.stream ?? canStream;
    const attempt = new RequestController(signal, limits, stream, upstream.fail);
    try {
      for await (const part of partsOf({ ...call, abortSignal: attempt.signal }, stream)) {
        attempt.signal.throwIfAborted();
        attempt.resetIdleTimer();
        if (part.type === "error") throw part.error;
        reply.add(part);
      }
      attempt.signal.throwIfAborted();
    } catch (error) {
      throw attempt.signal.aborted ? attempt.signal.reason : classify(error, upstream);
    } finally {
      attempt.end();
    }
  }

  function callOf({ messages, tools, outputSchema }: ModelRequest): object {
    const offered = tools.map((tool) => toSdkTool(tool, model.specificationVersion));
    const call = {
      ...settings,
      prompt: toPrompt(messages, upstream.opaqueKey, model.specificationVersion),
      ...(tools.length > 0 && { tools: [...offered, settings?.tools ?? []].flat() }),
      ...(strictOutput && outputSchema && { responseFormat: { type: "json", name: "output", schema: outputSchema } }),
    };
    return cacheMarks && isClaude(model.modelId) ? withCacheMarks(call, messages, model) : call;
  }

  const generate = withReasoningSeparated(async (request, context) => {
    const { messages } = request;
    const reply = new AiSdkReply(upstream, context, model.provider);
    await read(callOf(request), reply, context.signal);
    for (let pauses = 0; reply.isPaused; pauses++) {
      // A turn that will not end has been cut off, and is no answer.
      if (pauses === MAX_PAUSES) return { ...reply.finish(messages), finishReason: "length" };
      await read(callOf({ ...request, messages: [...messages, reply.resume(messages)] }), reply, context.signal);
    }
    return reply.finish(messages);
  });
  return withThinkingBound(model.modelId, generate, withoutReasoning);
}

function withoutReasoning({ data, ...rest }: Opaque): Opaque | undefined {
  if (!Array.isArray(data)) return undefined;
  return { ...rest, data: (data as Block[]).filter(({ type }) => type !== "reasoning") };
}

/** Nothing if the model, or its server, turns out to have no streams. */
async function openStream(
  model: AiSdkLanguageModel,
  call: object,
  isRequired: boolean,
): Promise<AsyncIterable<SdkPart> | undefined> {
  try {
    const { stream, response } = (await model.doStream(call as never)) as StreamResult;
    if (isRequired || !response?.headers?.["content-type"]?.startsWith("application/json")) return stream;
    await stream.cancel();
  } catch (error) {
    const { name } = Object(error) as Partial<Error>;
    if (isRequired || !/^(Error|TypeError|AI_UnsupportedFunctionalityError)$/.test(name ?? "")) throw error;
  }
  return undefined;
}

interface CallError extends Error {
  readonly statusCode?: number;
  readonly responseHeaders?: Record<string, string>;
  readonly responseBody?: string;
}

/** Goes by name, since the SDK's classes are not here to compare with. */
function classify(error: unknown, upstream: Upstream): TroupeError {
  if (!(error instanceof Error)) return providerError(upstream, error);
  const { name, message, statusCode = 0, responseHeaders, responseBody = "" } = error as CallError;
  if (statusCode >= 300) {
    const body = isJson(responseBody) ? JSON.parse(responseBody) : message;
    return providerError(upstream, body, statusCode, new Headers(responseHeaders));
  }
  const fail = (code: TroupeError["code"]): TroupeError =>
    upstream.fail(code, `failed: ${messageOf(error)}`, { cause: error });
  if (name === "AI_LoadAPIKeyError") return fail("MISSING_API_KEY");
  if (name === "AI_APICallError" || message === "terminated") return fail("MODEL_UNAVAILABLE");
  if (/^AI_(JSONParse|TypeValidation|InvalidResponseData|EmptyResponseBody)/.test(name))
    return fail("MODEL_BAD_RESPONSE");
  return fail(name.startsWith("AI_") ? "MODEL_BAD_REQUEST" : "MODEL_FAILED");
}
