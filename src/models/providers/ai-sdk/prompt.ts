import { type Attachment, isImage } from "../../attachment.ts";
import type { AssistantMessage, ContentPart, Message, ToolSpec } from "../../model.ts";
import { withFilesAfterResults } from "../../result-files.ts";
import { validArguments } from "../common/tool-calls.ts";
import type { AiSdkLanguageModel, Block, Metadata } from "./protocol.ts";

export function toSdkTool({ provider, ...tool }: ToolSpec, version: string): object {
  if (!provider) return { type: "function", ...tool };
  return {
    type: version === "v2" ? "provider-defined" : "provider",
    name: tool.name,
    id: provider.id,
    args: provider.args,
  };
}

export function toPrompt(history: readonly Message[], opaqueKey: string, version: string): { role: string }[] {
  // Many other packages would write a result's files into the prompt as base64.
  const messages = /^ai-sdk:[^/]*anthropic/.test(opaqueKey) ? history : withFilesAfterResults(history);
  const prompt: { role: string; content: string | object[] }[] = [];
  for (const message of messages) {
    const { role, content } = message;
    if (role === "system") prompt.push({ role, content });
    else if (role === "assistant") prompt.push({ role, content: toAssistantParts(message, opaqueKey) });
    else if (role === "user") {
      const parts: readonly ContentPart[] = typeof content === "string" ? [{ type: "text", text: content }] : content;
      prompt.push({ role, content: parts.map((part) => toUserPart(part, version)) });
    } else {
      const files = messages === history && message.attachments?.map((file) => toResultPart(file, version));
      const output = files
        ? { type: "content", value: [{ type: "text", text: content }, ...files] }
        : { type: message.isError ? "error-text" : "text", value: content };
      const result = { type: "tool-result", toolCallId: message.toolCallId, toolName: message.name, output };
      // Gemini wants all of a turn's results in one message.
      const last = prompt.at(-1);
      if (last?.role === "tool") (last.content as object[]).push(result);
      else prompt.push({ role, content: [result] });
    }
  }
  return prompt;
}

function toUserPart(part: ContentPart, version: string): object {
  if (part.type === "text") return part;
  const source = part.data ? { type: "data", data: part.data } : { type: "url", url: new URL(part.url) };
  const data = version === "v4" ? source : (source.data ?? source.url);
  return { type: "file", mediaType: part.mediaType, filename: part.name, data };
}

function toResultPart(file: Attachment, version: string): object {
  if (version === "v4") return toUserPart({ type: "attachment", ...file }, version);
  const { mediaType, url, name: filename } = file;
  const kind = isImage(file) ? "image" : "file";
  if (!file.data) return version === "v2" ? { type: "text", text: url } : { type: `${kind}-url`, url };
  const data = Buffer.from(file.data).toString("base64");
  return { type: version === "v2" ? "media" : `${kind}-data`, data, mediaType, filename };
}

function toAssistantParts({ content, toolCalls = [], opaque }: AssistantMessage, opaqueKey: string): object[] {
  const calls = toolCalls.map((call) => ({
    type: "tool-call",
    toolCallId: call.id,
    toolName: call.name,
    input: JSON.parse(validArguments(call)),
  }));
  const blocks = opaque?.provider === opaqueKey ? (opaque.data as readonly Block[]) : [];
  const made = blocks.filter(({ type, toolCallId }) => type === "tool-call" && !toolCallId);
  // The blocks go back as they came, unless the message has since been rewritten.
  if (blocks.length > 0 && made.length === calls.length && joined(blocks, "text") === content) {
    return blocks.map((block) => ({ ...block, ...calls[made.indexOf(block)] }));
  }
  return content ? [{ type: "text", text: content }, ...calls] : calls;
}

export function joined(blocks: readonly Block[], type: "text" | "reasoning"): string {
  return blocks.map((block) => (block.type === type ? block.text : "")).join("");
}

interface SdkCall {
  readonly prompt: readonly { readonly role: string }[];
  readonly providerOptions?: Readonly<Record<string, Metadata[string] & { readonly cacheControl?: object }>>;
}

/**
 * Claude caches a request only up to where it is marked. Marks go after the instructions, which other runs share,
 * after the messages that the next turn will begin with, and at the end.
 */
export function withCacheMarks(call: SdkCall, messages: readonly Message[], model: AiSdkLanguageModel): SdkCall {
  const { prompt, providerOptions } = call;
  // A mark may not have a shorter life than one after it, so the user's own stands for all.
  const cacheControl = providerOptions?.anthropic?.cacheControl ?? { type: "ephemeral" };
  const mark = { anthropic: { cacheControl }, bedrock: { cachePoint: { type: "default" } } };
  // Anthropic's own API moves the last mark by itself, which leaves earlier messages exactly as they were.
  const isAutomatic = model.provider.startsWith("anthropic.") && model.specificationVersion !== "v2";
  const answers = prompt.filter(({ role }) => role === "assistant");
  const answerBefore = (index: number): object | undefined =>
    answers[messages.slice(0, Math.max(index, 0)).filter(({ role }) => role === "assistant").length - 1];
  // Four at most are allowed.
  const marked = [
    prompt[prompt.findIndex(({ role }) => role !== "system") - 1],
    answerBefore(messages.findIndex(mayChange)),
    answerBefore(messages.findLastIndex(mayChange)),
    isAutomatic ? undefined : prompt.at(-1),
  ];
  return {
    ...call,
    prompt: prompt.map((entry) => (marked.includes(entry) ? { ...entry, providerOptions: mark } : entry)),
    ...(isAutomatic && {
      providerOptions: { ...providerOptions, anthropic: { ...providerOptions?.anthropic, cacheControl } },
    }),
  };
}

function mayChange(message: Message): boolean {
  return message.role === "user" && message.mayChange === true;
}
