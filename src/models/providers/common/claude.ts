// Claude binds each thinking block to the instructions, tools and messages before it, and refuses a request in which
// any of those has changed. They do change: a summary, a cut, a repair, or instructions that tell the time.

import { createHash, type Hash } from "node:crypto";
import type { Message, Model, Opaque, ToolSpec } from "../../model.ts";

/** Claude 3 and 4 bind nothing, and may require the thinking before a call. */
const BINDS_THINKING = /claude-(?!\d|[a-z]+-4\b)/i;

const hashes = new WeakMap<Message | ToolSpec, Buffer>();

export function isClaude(name: string): boolean {
  return /claude/i.test(name);
}

/**
 * Stores with each reply a digest of the request that it answered. Its thinking is sent back only while all that
 * precedes it still has that digest. Otherwise `withoutThinking` gives the part of its opaque data that may go back.
 */
export function withThinkingBound(
  name: string,
  generate: Model["generate"],
  withoutThinking: (opaque: Opaque) => Opaque | undefined,
): Model["generate"] {
  if (!BINDS_THINKING.test(name)) return generate;
  const bare = new WeakMap<Message, Message>();

  function sendable(message: Message, start: Hash): Message {
    if (message.role !== "assistant" || !message.opaque || message.opaque.prefix === prefixOf(start)) return message;
    const known = bare.get(message) ?? { ...message, opaque: withoutThinking(message.opaque) };
    bare.set(message, known);
    return known;
  }

  return async (request, context) => {
    const start = createHash("sha256").update(JSON.stringify(request.outputSchema ?? null));
    for (const tool of request.tools) start.update(hashOf(tool));
    // Instructions come first at the provider, wherever they stand among the messages.
    for (const message of request.messages) if (message.role === "system") start.update(hashOf(message));
    const messages = request.messages.map((given) => {
      const message = sendable(given, start);
      start.update(hashOf(message));
      return message;
    });
    const reply = await generate({ ...request, messages }, context);
    return reply.opaque ? { ...reply, opaque: { ...reply.opaque, prefix: prefixOf(start) } } : reply;
  };
}

function prefixOf(hash: Hash): string {
  return hash.copy().digest("base64url").slice(0, 22);
}

function hashOf(value: Message | ToolSpec): Buffer {
  let digest = hashes.get(value);
  if (!digest) {
    const hash = createHash("sha256");
    const json = JSON.stringify(value, (_, part) => (part instanceof Uint8Array ? void hash.update(part) : part));
    digest = hash.update(json).digest();
    hashes.set(value, digest);
  }
  return digest;
}
