import { isTroupeError } from "../../../../machines/error.ts";
import type { Model } from "../../model.ts";
import { withThinkingBound } from "../common/claude.ts";
import { withReasoningSeparated } from "../common/inline-reasoning.ts";
import { bodyEncoder } from "./body.ts";
import { ChatReply } from "./chat-reply.ts";
import { chatFormat } from "./chat-request.ts";
import type { ApiEndpoint } from "./endpoint.ts";
import type { OpenAISettings } from "./options.ts";
import { ResponsesReply } from "./responses-reply.ts";
import { responsesFormat } from "./responses-request.ts";
import { HttpTransport } from "./transport.ts";

/** How OpenAI and Azure say that a model, or its tools, cannot be had through Chat. */
const WANTS_RESPONSES =
  /(use|only supported in) \/?v1\/responses|not supported .* in \/v1\/chat\/completions|chatCompletion operation does not work/i;

const APIS = {
  chat: { path: "/chat/completions", format: chatFormat, Reply: ChatReply },
  responses: { path: "/responses", format: responsesFormat, Reply: ResponsesReply },
};

/**
 * Sends one model's requests. A name, such as an Azure deployment's, may not say which model it is. So some rules are
 * learned from a refusal: that request, and all later ones, are sent in the form that the server asked for.
 */
export function connectOpenAI(
  name: string,
  first: OpenAISettings,
  endpointOf: (settings: OpenAISettings) => ApiEndpoint,
): Model["generate"] {
  let current = { settings: first, send: senderOf(name, endpointOf(first), first) };

  const generate: Model["generate"] = (request, context) => {
    const tried = current;
    return tried.send(request, context).catch((error) => {
      const settings = settingsAfter(error, tried.settings);
      if (!settings) throw error;
      if (current === tried) current = { settings, send: senderOf(name, endpointOf(settings), settings) };
      return generate(request, context);
    });
  };
  return withThinkingBound(name, withReasoningSeparated(generate), () => undefined);
}

/** Each change is made once at most, and none undoes what the user has set. */
function settingsAfter(error: unknown, settings: OpenAISettings): OpenAISettings | undefined {
  if (!isTroupeError(error) || error.code !== "MODEL_BAD_REQUEST") return undefined;
  const { api, extraBody = {} } = settings;
  if (!api && WANTS_RESPONSES.test(error.message)) return { ...settings, api: "responses" };
  if (!("include" in extraBody) && /encrypted content is not supported/i.test(error.message)) {
    return { ...settings, extraBody: { ...extraBody, include: undefined } };
  }
  return undefined;
}

/** Speaks to one endpoint, in the API that it takes. */
function senderOf(name: string, endpoint: ApiEndpoint, settings: OpenAISettings): Model["generate"] {
  const { path, format, Reply } = APIS[endpoint.api];
  const transport = new HttpTransport(path, endpoint, settings);
  const encode = bodyEncoder(format(name, endpoint, settings));

  return async (request, context) => {
    // A user's client has Node's fetch, which waits only five minutes for a reply to begin.
    const stream = settings.stream ?? Boolean(request.stream || settings.client);
    const reply = new Reply(endpoint, context);
    const isWhole = await transport.send({
      body: encode(request, stream),
      stream,
      signal: context.signal,
      onPayload: (payload, isEvent) => reply.add(payload, isEvent),
    });
    context.signal.throwIfAborted();
    return reply.finish(isWhole, request.messages);
  };
}
