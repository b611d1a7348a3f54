// Images and files in tools' results, for the models that cannot take them there, or at all.

import type { TroupeError } from "../../machines/error.ts";
import type { ContentPart, Message, Model, ModelRequest, ToolMessage } from "./model.ts";

export function hasFiles(message: Message): message is ToolMessage & Required<Pick<ToolMessage, "attachments">> {
  return message.role === "tool" && message.attachments !== undefined;
}

/** The same message each time, so that it is encoded once. */
const carriers = new WeakMap<Message, Message>();

/** For an API whose results hold only text: the files follow their turn's last result, as a user's would. */
export function withFilesAfterResults(messages: readonly Message[]): readonly Message[] {
  if (!messages.some(hasFiles)) return messages;
  const arranged: Message[] = [];
  const waiting: Message[] = [];
  for (const message of messages) {
    if (message.role !== "tool") arranged.push(...waiting.splice(0));
    arranged.push(message);
    if (!hasFiles(message)) continue;
    const text = `These files are part of the result of a call to "${message.name}", and are not from the user:`;
    const files = message.attachments.map((file): ContentPart => ({ type: "attachment", ...file }));
    if (!carriers.has(message)) carriers.set(message, { role: "user", content: [{ type: "text", text }, ...files] });
    waiting.push(carriers.get(message) as Message);
  }
  return [...arranged, ...waiting];
}

export function withoutFiles({ attachments: _, ...message }: ToolMessage, why: string): ToolMessage {
  return { ...message, content: `${message.content}\n[Its files are not shown: ${why}.]` };
}

/** What each model is sent in place of a message whose files it has refused. */
const refused = new WeakMap<Message, Map<string, Message>>();

export function withoutRefusedFiles(request: ModelRequest, { id }: Model): ModelRequest {
  if (!request.messages.some(hasFiles)) return request;
  return { ...request, messages: request.messages.map((message) => refused.get(message)?.get(id) ?? message) };
}

/**
 * A file that the model cannot take must not fail a run whose call has happened. If the error may be about one, this
 * gives up the latest turn's files, or else all that are left, and says so.
 */
export function giveUpFiles({ messages }: ModelRequest, { id }: Model, { code, message }: TroupeError): boolean {
  if (code !== "MODEL_BAD_REQUEST" && !/\bimage[ _](input|url)/i.test(message)) return false;
  const isSent = (one: Message): boolean => hasFiles(one) && !refused.get(one)?.has(id);
  const latest = messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1).filter(isSent);
  const suspects = latest.length > 0 ? latest : messages.filter(isSent);
  for (const suspect of suspects) {
    const standIn = withoutFiles(suspect as ToolMessage, "this model does not take them");
    refused.set(suspect, new Map(refused.get(suspect)).set(id, standIn));
  }
  return suspects.length > 0;
}
