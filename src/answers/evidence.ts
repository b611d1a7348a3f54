import { layerOf } from "../memory/short-term/layers.ts";
import type { Message } from "../models/model.ts";

/** JSON inside JSON, as when a plan's report quotes a tool's result, is opened this many times. */
const MAX_NESTING = 3;

const JSON_VALUE = /"[^"\\]*(?:\\.[^"\\]*)*"|[^\s,:[\]{}"]+/g;

/** All that the run was told. What its own model wrote, reasoning included, proves nothing. */
export function evidenceIn(messages: readonly Message[]): string {
  return messages
    .filter((message) => message.role !== "assistant" && layerOf(message) !== "reasoning")
    .flatMap(({ content }) =>
      typeof content === "string" ? content : content.flatMap((part) => (part.type === "text" ? part.text : [])),
    )
    .map((text) => plain(text))
    .join("\n");
}

/** Puts each value of any JSON on a line of its own, unescaped, so that `[100,200]` is not read as one number. */
export function plain(text: string, depth = MAX_NESTING): string {
  if (depth === 0) return text;
  if (!isJson(text)) return text.replace(/^[[{].*/gm, (line) => (isJson(line) ? plain(line, depth) : line));
  // Not from the parsed value, in which a long id has lost digits.
  const values = text.match(JSON_VALUE) ?? [];
  return values.map((value) => (value.startsWith('"') ? plain(JSON.parse(value), depth - 1) : value)).join("\n");
}

function isJson(text: string): boolean {
  if (!/^\s*[[{]/.test(text) || !/[\]}]/.test(text.trimEnd().slice(-1))) return false;
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
