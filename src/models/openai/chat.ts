import type { Model } from "../model.ts";
import { ChatReply } from "./chat-reply.ts";
import { chatEncoder } from "./chat-request.ts";
import type { Endpoint } from "./endpoint.ts";
import type { OpenAISettings } from "./options.ts";
import { Transport } from "./transport.ts";

/** Speaks Chat Completions to one endpoint. */
export function chatCompletions(name: string, endpoint: Endpoint, settings: OpenAISettings): Model["generate"] {
  const transport = new Transport(endpoint, settings);
  const encode = chatEncoder(name, endpoint.baseURL, settings);

  return async (request, context) => {
    const stream = settings.stream ?? request.stream ?? false;
    const reply = new ChatReply(endpoint, context);
    const isWhole = await transport.send({
      path: "/chat/completions",
      body: encode(request, stream),
      stream,
      signal: context.signal,
      onPayload: (payload) => reply.add(payload),
    });
    context.signal.throwIfAborted();
    return reply.finish(isWhole, request.messages);
  };
}
