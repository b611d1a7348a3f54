import type { CallResult, Encoded } from "../../actors/journal/entries.ts";
import { messageOf } from "../../machines/error.ts";
import { codec } from "../codec.ts";

/** A tool's result as the model gets it and the journal keeps it. Never throws: the call has happened either way. */
export function toResult(value: unknown, maxChars: number, stops: boolean): CallResult {
  const { text, isJson, hasBytes } = toText(value);
  const content = cut(text, maxChars);
  const whole = content === text;
  const result: CallResult = isJson && whole ? { content, isJson } : { content };
  if (!stops && !hasBytes) return result;
  const kept = typeof value === "string" && whole ? undefined : tryToEncode(value);
  return stops ? { ...result, value: kept, stops } : { ...result, value: kept };
}

export function toErrorResult(message: string, maxChars: number): CallResult {
  return { content: cut(`Error: ${message}`, maxChars), isError: true };
}

export function toText(value: unknown): { text: string; isJson?: boolean; hasBytes?: boolean } {
  if (typeof value === "string") return { text: value };
  if (value === undefined) return { text: "The call finished, and returned nothing." };
  let hasBytes = false;
  // `this[key]` is the value before its own toJSON, which would spell out a Buffer byte by byte.
  function replace(this: Record<string, unknown>, key: string, item: unknown): unknown {
    const original = this[key];
    if (ArrayBuffer.isView(original) || original instanceof ArrayBuffer) {
      hasBytes = true;
      return `[${original.byteLength} bytes of binary data]`;
    }
    if (typeof item === "bigint") return item.toString();
    if (item instanceof Map)
      return [...item.keys()].every((name) => typeof name === "string") ? Object.fromEntries(item) : [...item];
    if (item instanceof Set) return [...item];
    return item instanceof Error ? { ...item, name: item.name, message: item.message } : item;
  }
  try {
    const text: string | undefined = JSON.stringify(value, replace);
    if (text === undefined) throw new TypeError(`it is a ${typeof value}`);
    return { text, isJson: true, hasBytes };
  } catch (error) {
    const reason = messageOf(error).split("\n")[0];
    return { text: `The call finished, so do not repeat it, but its result cannot be encoded: ${reason}.` };
  }
}

/** A class instance cannot be stored as it is. Its JSON, which `content` holds, stands in for it. */
export function tryToEncode(value: unknown): Encoded | undefined {
  try {
    return codec.encode(value, "The result");
  } catch {
    return undefined;
  }
}

function cut(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;
  const notice = `\n[truncated: the whole result has ${text.length} characters]`;
  const room = maxChars > 2 * notice.length ? maxChars - notice.length : maxChars;
  // The cut may fall inside a surrogate pair, half of which providers refuse.
  return (text.slice(0, room) + notice).toWellFormed();
}
