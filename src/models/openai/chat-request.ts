import type { Message, ModelRequest, ToolCall, ToolSpec } from "../model.ts";
import type { Echo } from "./chat-reply.ts";
import type { OpenAISettings } from "./options.ts";
import { isJSON } from "./tool-call-joiner.ts";

export type ChatEncoder = (request: ModelRequest, stream: boolean) => string;

const encodedTools = new WeakMap<readonly ToolSpec[], string>();

/** Writes request bodies from pieces of JSON, so that no tool or message is converted twice. */
export function chatEncoder(model: string, provider: string, settings: OpenAISettings): ChatEncoder {
  const encodedMessages = new WeakMap<Message, string>();
  const {
    // Each of these is an error without `tools` or `stream`.
    tool_choice,
    parallel_tool_calls = settings.parallelToolCalls,
    stream_options = { include_usage: true },
    ...extra
  } = settings.extraBody ?? {};
  const common = JSON.stringify({
    model,
    temperature: settings.temperature,
    top_p: settings.topP,
    max_completion_tokens: settings.maxOutputTokens,
    reasoning_effort: settings.reasoningEffort,
    frequency_penalty: settings.frequencyPenalty,
    presence_penalty: settings.presencePenalty,
    seed: settings.seed,
    stop: settings.stop,
    ...extra,
  }).slice(0, -1);
  const withTools = moreFields({ tool_choice, parallel_tool_calls });
  const withStream = moreFields({ stream: true, stream_options: stream_options ?? undefined });
  const toMessage = (message: Message): object => toChatMessage(message, provider);

  return ({ messages, tools }, stream) => {
    const history = messages.map((message) => encodeOnce(encodedMessages, message, toMessage)).join();
    const offer = tools.length > 0 ? `,"tools":${encodeOnce(encodedTools, tools, toChatTools)}${withTools}` : "";
    return `${common},"messages":[${history}]${offer}${stream ? withStream : ""}}`;
  };
}

/** The fields as they would continue a JSON object. */
function moreFields(fields: object): string {
  const json = JSON.stringify(fields).slice(1, -1);
  return json && `,${json}`;
}

function encodeOnce<T extends object>(cache: WeakMap<T, string>, value: T, convert: (value: T) => object): string {
  let json = cache.get(value);
  if (json === undefined) {
    json = JSON.stringify(convert(value));
    cache.set(value, json);
  }
  return json;
}

// Strict mode cannot express records or optional fields, and arguments are validated on arrival anyway.
function toChatTools(tools: readonly ToolSpec[]): object {
  return tools.map(({ name, description, inputSchema }) => ({
    type: "function",
    function: { name, description, parameters: inputSchema, strict: false },
  }));
}

function toChatMessage(message: Message, provider: string): object {
  const { role, content } = message;
  if (role === "tool") return { role, tool_call_id: message.toolCallId, content };
  if (role !== "assistant" || !message.toolCalls?.length) return { role, content };

  const echo = message.opaque?.provider === provider ? (message.opaque.data as Echo) : undefined;
  return {
    role,
    content: content || null,
    tool_calls: message.toolCalls.map((call) => ({
      id: call.id,
      type: "function",
      function: { name: call.name, arguments: validArguments(call) },
      extra_content: echo?.calls.find(({ id }) => id === call.id)?.extra_content,
    })),
    ...echo?.message,
  };
}

/** Servers that parse the history refuse all of it over one call that the model wrote badly. */
function validArguments({ arguments: text }: ToolCall): string {
  if (text.trim() === "") return "{}";
  return isJSON(text) ? text : JSON.stringify({ invalid_json: text });
}
