import type { Message } from "../../models/model.ts";
import { hasFiles, withoutFiles } from "../../models/result-files.ts";
import { tokensOf } from "../../models/tokens.ts";

/** More than any usual text has, so that the search for a length can go only down. */
const FIRST_CHARS_PER_TOKEN = 8;

/** A result that must be cut to less text than this gives up its files. */
const CHARS_BESIDE_FILES = 1000;

/** The start and the end of a text, which is where its subject and its outcome tend to be, around a visible gap. */
export function excerpt(text: string, chars: number): string {
  const gap = `[… ${text.length - chars} characters left out to fit the context …]`;
  if (text.length <= chars + gap.length) return text;
  const tail = Math.floor(chars / 4);
  // Half of a surrogate pair makes a request that providers refuse.
  return (text.slice(0, chars - tail) + gap + text.slice(text.length - tail)).replace(/\p{Surrogate}/gu, "");
}

/** The message that `make` gives for about the most characters that stay within `tokens`, or else for none. */
export function fitToTokens(tokens: number, make: (chars: number) => Message): Message {
  for (let chars = Math.max(tokens, 0) * FIRST_CHARS_PER_TOKEN; ; ) {
    const message = make(chars);
    const size = tokensOf(message);
    if (size <= tokens || chars === 0) return message;
    chars = Math.max(Math.floor(chars * Math.min(tokens / size, 0.9)), 0);
  }
}

/** Only what the model and its tools wrote is ever shortened. */
export function canShorten({ role }: Message): boolean {
  return role === "tool" || role === "assistant";
}

/** Calls keep their ids and names, so they stay paired, and the model can see that it has made them. */
export function shorten(message: Message, tokens: number): Message {
  if (tokensOf(message) <= tokens) return message;
  const shorter = fitToTokens(tokens, (chars) => cut(message, chars));
  return tokensOf(shorter) < tokensOf(message) ? shorter : message;
}

function cut(message: Message, chars: number): Message {
  if (message.role === "tool") {
    const shorter = { ...message, content: excerpt(message.content, chars) };
    return hasFiles(shorter) && chars < CHARS_BESIDE_FILES ? withoutFiles(shorter, "the context is full") : shorter;
  }
  if (message.role !== "assistant") return message;
  const toolCalls = message.toolCalls?.map((call) => {
    const shortened = excerpt(call.arguments, chars);
    return shortened === call.arguments ? call : { ...call, arguments: JSON.stringify({ shortened }) };
  });
  // The results of a provider's own tools are signed, so they go back whole or not at all.
  const opaque = message.opaque?.toolChars ? { opaque: undefined } : undefined;
  return { ...message, content: excerpt(message.content, chars), ...(toolCalls && { toolCalls }), ...opaque };
}
