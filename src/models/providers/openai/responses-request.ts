import type { OpenAI } from "openai";
import { fileNameOf, isImage, urlOf } from "../../attachment.ts";
import type { AssistantMessage, ContentPart, Message, ToolCall } from "../../model.ts";
import { validArguments } from "../common/tool-calls.ts";
import { type BodyFormat, toFunction } from "./body.ts";
import type { ApiEndpoint } from "./endpoint.ts";
import { toHostedTool } from "./hosted-tools.ts";
import type { OpenAISettings } from "./options.ts";
import { messageTextOf, type OutputItem } from "./responses-payload.ts";

/** These refuse to be asked for their reasoning. */
const NEVER_REASONS = /^(ft:)?gpt-[34]/;

export function responsesFormat(model: string, endpoint: ApiEndpoint, settings: OpenAISettings): BodyFormat {
  const {
    tool_choice,
    parallel_tool_calls = settings.parallelToolCalls,
    stream_options,
    ...extra
  } = settings.extraBody ?? {};
  const { reasoningEffort: effort } = settings;
  return {
    fields: {
      model,
      // The journal is the only record of a run, so the provider keeps nothing and hands its reasoning over.
      store: false,
      include: NEVER_REASONS.test(model) ? undefined : ["reasoning.encrypted_content"],
      temperature: settings.temperature,
      top_p: settings.topP,
      max_output_tokens: settings.maxOutputTokens,
      ...extra,
      ...(effort && { reasoning: { effort, ...(extra.reasoning as object) } }),
    },
    withTools: { tool_choice, parallel_tool_calls },
    withStream: { stream_options: stream_options ?? undefined },
    historyField: "input",
    withOutput: settings.strictOutput
      ? (schema): Pick<OpenAI.Responses.ResponseCreateParams, "text"> => ({
          text: { ...(extra.text as object), format: { type: "json_schema", name: "output", strict: true, schema } },
        })
      : undefined,
    toTool: (tool) =>
      tool.provider?.runsIt ? toHostedTool(tool, endpoint) : { type: "function", ...toFunction(tool) },
    toItems: (message) => toItems(message, endpoint.opaqueKey),
  };
}

function toItems(message: Message, opaqueKey: string): readonly object[] {
  const { role, content } = message;
  if (role === "tool") {
    const files = message.attachments?.map((file) => toPart({ type: "attachment", ...file }));
    const output = files ? [toPart({ type: "text", text: content }), ...files] : content;
    return [{ type: "function_call_output", call_id: message.toolCallId, output }];
  }
  if (role !== "assistant") return [{ role, content: typeof content === "string" ? content : content.map(toPart) }];
  const calls = (message.toolCalls ?? []).map(toCallItem);
  return replay(message, calls, opaqueKey) ?? (content || calls.length === 0 ? [{ role, content }, ...calls] : calls);
}

/** The items as the model made them, unless the message has since been rewritten. */
function replay(
  { opaque, content }: AssistantMessage,
  calls: readonly object[],
  opaqueKey: string,
): object[] | undefined {
  if (opaque?.provider !== opaqueKey) return undefined;
  const items = opaque.data as readonly OutputItem[];
  const made = items.filter(({ type }) => type === "function_call");
  if (made.length !== calls.length || messageTextOf(items) !== content) return undefined;
  // A call may have been given another id, or had broken arguments replaced.
  return items.map((item) => ({ ...item, ...calls[made.indexOf(item)] }));
}

function toCallItem(call: ToolCall): OpenAI.Responses.ResponseFunctionToolCall {
  return { type: "function_call", call_id: call.id, name: call.name, arguments: validArguments(call) };
}

function toPart(part: ContentPart): OpenAI.Responses.ResponseInputContent {
  if (part.type === "text") return { type: "input_text", text: part.text };
  if (isImage(part)) return { type: "input_image", image_url: urlOf(part), detail: "auto" };
  if (part.url) return { type: "input_file", file_url: part.url };
  return { type: "input_file", filename: fileNameOf(part), file_data: urlOf(part) };
}
