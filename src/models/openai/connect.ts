import type { Model } from "../model.ts";
import { bodyEncoder } from "./body.ts";
import { ChatReply } from "./chat-reply.ts";
import { chatFormat } from "./chat-request.ts";
import type { Endpoint } from "./endpoint.ts";
import type { OpenAISettings } from "./options.ts";
import { ResponsesReply } from "./responses-reply.ts";
import { responsesFormat } from "./responses-request.ts";
import { Transport } from "./transport.ts";

const APIS = {
  chat: { path: "/chat/completions", format: chatFormat, Reply: ChatReply },
  responses: { path: "/responses", format: responsesFormat, Reply: ResponsesReply },
};

/** Speaks to one endpoint, in the API that it takes. */
export function connect(name: string, endpoint: Endpoint, settings: OpenAISettings): Model["generate"] {
  const { path, format, Reply } = APIS[endpoint.api];
  const transport = new Transport(path, endpoint, settings);
  const encode = bodyEncoder(format(name, endpoint, settings));

  return async (request, context) => {
    const stream = settings.stream ?? request.stream ?? false;
    const reply = new Reply(endpoint, context);
    const isWhole = await transport.send({
      body: encode(request, stream),
      stream,
      signal: context.signal,
      onPayload: (payload) => reply.add(payload),
    });
    context.signal.throwIfAborted();
    return reply.finish(isWhole, request.messages);
  };
}
