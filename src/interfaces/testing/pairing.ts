import type { Message } from "../../models/model.ts";

/** Says why a provider would refuse this history: each tool call needs exactly one result, directly after it. */
export function findPairingFault(messages: readonly Message[]): string | undefined {
  const waiting = new Set<string>();
  const answered = new Set<string>();

  for (const [index, message] of messages.entries()) {
    if (message.role === "tool") {
      const id = message.toolCallId;
      if (answered.has(id)) return `message ${index} is a second result for tool call "${id}"`;
      if (!waiting.delete(id)) return `message ${index} is a result for "${id}", which was not called just before it`;
      answered.add(id);
      continue;
    }
    if (waiting.size > 0) return `tool call "${[...waiting][0]}" has no result before message ${index}`;
    answered.clear();
    if (message.role !== "assistant") continue;
    for (const { id } of message.toolCalls ?? []) {
      if (waiting.has(id)) return `message ${index} has two tool calls with the id "${id}"`;
      waiting.add(id);
    }
  }
  return waiting.size > 0 ? `tool call "${[...waiting][0]}" has no result` : undefined;
}
