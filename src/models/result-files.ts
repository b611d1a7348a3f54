import type { ContentPart, Message, ToolMessage } from "./model.ts";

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
