import { createHash } from "node:crypto";
import type { OpenAI } from "openai";
import { fileNameOf, isImage, urlOf } from "../../attachment.ts";
import type { ContentPart, Message } from "../../model.ts";
import { withFilesAfterResults } from "../../result-files.ts";
import { validArguments } from "../common/tool-calls.ts";
import { type BodyFormat, toFunction } from "./body.ts";
import type { Echo } from "./chat-reply.ts";
import type { ApiEndpoint } from "./endpoint.ts";
import { cannotRun } from "./hosted-tools.ts";
import type { OpenAISettings } from "./options.ts";

/** What Gemini takes in place of its signature, on a call that it did not make. */
const UNSIGNED = { google: { thought_signature: "skip_thought_signature_validator" } };

/** Stands for reasoning that another model did, or that is no longer kept. It may not be empty. */
const NO_REASONING = { reasoning_content: " " };

const ACKNOWLEDGEMENT: Message = { role: "assistant", content: "I have the results." };

export function chatFormat(model: string, endpoint: ApiEndpoint, settings: OpenAISettings): BodyFormat {
  const {
    tool_choice,
    parallel_tool_calls = settings.parallelToolCalls,
    stream_options = { include_usage: true },
    ...extra
  } = settings.extraBody ?? {};
  return {
    fields: {
      model,
      temperature: settings.temperature,
      top_p: settings.topP,
      [settings.maxTokensField]: settings.maxOutputTokens,
      reasoning_effort: settings.reasoningEffort,
      frequency_penalty: settings.frequencyPenalty,
      presence_penalty: settings.presencePenalty,
      [settings.seedField]: settings.seed,
      stop: settings.stop,
      ...extra,
    },
    withTools: { tool_choice, parallel_tool_calls },
    withStream: { stream_options: stream_options ?? undefined },
    historyField: "messages",
    withOutput: settings.strictOutput
      ? (schema): Pick<OpenAI.ChatCompletionCreateParams, "response_format"> => ({
          response_format: { type: "json_schema", json_schema: { name: "output", strict: true, schema } },
        })
      : undefined,
    arrange: settings.strictRoles
      ? (messages) => withStrictRoles(withFilesAfterResults(messages))
      : withFilesAfterResults,
    toTool(tool): OpenAI.ChatCompletionFunctionTool {
      if (tool.provider?.runsIt) throw cannotRun(tool, endpoint);
      return { type: "function", function: toFunction(tool) };
    },
    toItems: (message) => [toChatMessage(message, endpoint, settings)],
  };
}

/** Mistral refuses an assistant message with nothing in it, and a user's straight after a tool's result. */
function withStrictRoles(messages: readonly Message[]): Message[] {
  return messages
    .filter((message) => message.role !== "assistant" || message.content || message.toolCalls?.length)
    .flatMap((message, at, all) =>
      message.role === "user" && all[at - 1]?.role === "tool" ? [ACKNOWLEDGEMENT, message] : message,
    );
}

function toChatMessage(message: Message, endpoint: ApiEndpoint, settings: OpenAISettings): object {
  const { role, content } = message;
  const toId = (id: string): string => (settings.shortCallIds ? shortId(id) : id);
  if (typeof content !== "string") return { role, content: content.map((part) => toPart(part, endpoint, settings)) };
  if (role === "tool") return { role, tool_call_id: toId(message.toolCallId), content };
  if (role !== "assistant") return { role, content };
  const filler = settings.echoReasoning === "always" ? NO_REASONING : undefined;
  if (!message.toolCalls?.length) return { role, content, ...filler };

  const echo = message.opaque?.provider === endpoint.opaqueKey ? (message.opaque.data as Echo) : undefined;
  const unsigned = settings.thoughtSignatures && !echo?.calls.length ? UNSIGNED : undefined;
  return {
    role,
    content: content || null,
    tool_calls: message.toolCalls.map((call) => ({
      id: toId(call.id),
      type: "function",
      function: { name: call.name, arguments: validArguments(call) },
      extra_content: echo?.calls.find(({ id }) => id === call.id)?.extra_content ?? unsigned,
    })),
    ...echo?.message,
    ...(!echo?.message.reasoning_content && filler),
    ...(!settings.echoReasoning && { reasoning_content: undefined, reasoning_details: undefined }),
  };
}

function toPart(
  part: ContentPart,
  endpoint: ApiEndpoint,
  { acceptsFiles }: OpenAISettings,
): OpenAI.ChatCompletionContentPart {
  if (part.type === "text") return part;
  if (isImage(part) || acceptsFiles === "as_images") return { type: "image_url", image_url: { url: urlOf(part) } };
  if (acceptsFiles && part.data) return { type: "file", file: { filename: fileNameOf(part), file_data: urlOf(part) } };
  const why = acceptsFiles
    ? 'Chat Completions takes no file by URL. Attach its bytes, or use api: "responses".'
    : "this server takes only images. Use another model, or the provider's AI SDK package.";
  throw endpoint.fail("MODEL_BAD_REQUEST", `cannot be sent an attachment of type ${part.mediaType}: ${why}`);
}

/** A history may hold the ids of another provider. A call and its result must come to the same short one. */
function shortId(id: string): string {
  return /^[a-zA-Z0-9]{9}$/.test(id) ? id : createHash("sha256").update(id).digest("hex").slice(0, 9);
}
