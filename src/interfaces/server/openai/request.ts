import mime from "mime/lite";
import { z } from "zod";
import { messageOf, TroupeError } from "../../../../machines/error.ts";
import { validate } from "../../../base/validate.ts";
import type { Attachment } from "../../../models/attachment.ts";
import type { EarlierMessage, RunOptions } from "../../../runtime/executor/run-options.ts";
import type { AgentInfo } from "../../../runtime/registry.ts";
import { checkIntegers } from "../../protocol/bodies.ts";

const DATA_URL = /^data:([\w.+-]+\/[\w.+-]+)(?:;[\w-]+=[^;,]*)*;base64,/;

const file = z.object({ file_data: z.string().nullish(), filename: z.string().nullish() });

const part = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text"), text: z.string() }),
  z.object({ type: z.literal("refusal"), refusal: z.string() }),
  z.object({ type: z.literal("image_url"), image_url: z.object({ url: z.string() }) }),
  z.object({ type: z.literal("file"), file }),
]);

const message = z.object({
  role: z.enum(["user", "assistant", "system", "developer", "tool", "function"]),
  content: z.union([z.string(), z.array(part)], "must be text, or a list of text, image_url and file parts").nullish(),
});

/** Other parameters are dropped: the agent has its own model, settings and tools. */
export const completionSchema = z.object({
  model: z.string(),
  messages: z.array(message).min(1),
  stream: z.boolean().nullish(),
  stream_options: z.object({ include_usage: z.boolean().nullish() }).nullish(),
});

/**
 * Open WebUI asks the chat's own model for titles, tags, follow-ups and the like. Those prompts quote the chat, so an
 * agent could take "refund order 7" in one for a new order. Its prompt for the user's own question, with sources, has
 * the same heading, and is none of these.
 */
const SIDE_TASKS: readonly ((text: string) => boolean)[] = [
  (text) =>
    text.includes("<chat_history>") &&
    text.includes("</chat_history>") &&
    !/^### Task:\s*Respond to the user/.test(text),
  (text) => /^### Task:\s*(?:Generate (?:a concise|1-3 broad tags)|Suggest 3-5|Summarize the conversation)/.test(text),
  (text) => /^(?:Your task is to reflect the speaker's|You have been provided with a set of responses from)/.test(text),
];

type CompletionBody = z.output<typeof message>;

/** Instructions and tool results are the agent's own, so only what the user and the assistant said is kept. */
export function toRunRequest(messages: readonly CompletionBody[], agent: AgentInfo): { input: unknown } & RunOptions {
  const said = messages.flatMap(({ role, content }) =>
    role === "user" || role === "assistant" ? [{ role, ...read(content ?? "") }] : [],
  );
  const last = said.pop();
  if (last?.role !== "user") throw new TroupeError("INVALID_REQUEST", "`messages` must end with a user's message.");
  const history = said.filter(({ content, attachments }) => content || attachments);
  const answerOnly = SIDE_TASKS.some((isOne) => isOne(last.content)) || undefined;
  if (answerOnly && agent.kind !== "agent" && agent.kind !== "remote") {
    const advice = `"${agent.name}" cannot write a chat's title or tags. Give the chat program another task model.`;
    throw new TroupeError("INVALID_REQUEST", advice);
  }
  return { input: inputFor(agent, last.content), attachments: last.attachments, history, answerOnly };
}

function read(content: NonNullable<CompletionBody["content"]>): Omit<EarlierMessage, "role"> {
  if (typeof content === "string") return { content };
  const texts = content.flatMap((one) => (one.type === "text" ? [one.text] : []));
  const attachments = content.flatMap((one) =>
    one.type === "image_url" ? toImage(one.image_url.url) : one.type === "file" ? toFile(one.file) : [],
  );
  return { content: texts.join("\n"), ...(attachments.length > 0 && { attachments }) };
}

function toImage(url: string): Attachment {
  // The provider fetches a URL and learns the real type. All that matters here is that it is an image.
  if (!url.startsWith("data:")) return { url, mediaType: "image/jpeg" };
  const [head, mediaType] = DATA_URL.exec(url) ?? [];
  if (!head || !mediaType?.startsWith("image/"))
    throw new TroupeError("INVALID_REQUEST", 'An image\'s data URL must begin like "data:image/png;base64,".');
  return { mediaType, data: decode(url.slice(head.length), "An image's data") };
}

/** Clients send a data URL, or bare base64 with a name that tells the type. */
function toFile({ file_data: given, filename }: z.output<typeof file>): Attachment {
  if (!given) throw new TroupeError("INVALID_REQUEST", "This server stores no files. Send the bytes as `file_data`.");
  const [head = "", mediaType = mime.getType(filename ?? "")] = DATA_URL.exec(given) ?? [];
  if (!mediaType)
    throw new TroupeError("INVALID_REQUEST", 'A file\'s `file_data` must begin like "data:application/pdf;base64,".');
  return { mediaType, data: decode(given.slice(head.length), "A file's data"), ...(filename && { name: filename }) };
}

function decode(base64: string, what: string): Buffer {
  return Buffer.from(validate(z.base64(), base64, "INVALID_REQUEST", what), "base64");
}

export function inputFor({ name, inputSchema }: AgentInfo, text: string): unknown {
  if ((inputSchema?.type ?? "string") === "string") return text;
  checkIntegers(text, "the last message");
  try {
    return JSON.parse(text);
  } catch (cause) {
    const advice = `"${name}" has an inputSchema, so the last message must be JSON: ${messageOf(cause)}`;
    throw new TroupeError("INVALID_REQUEST", advice, { cause });
  }
}
