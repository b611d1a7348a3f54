import type { Message } from "../../models/model.ts";
import { parseArguments } from "../../pipeline/conversation.ts";

type TextMapper = (text: string) => string;

/**
 * A value with each text in it changed: strings, keys, and numbers as they are written. If none changes,
 * it is the same value as before.
 */
export function mapTexts<Value>(value: Value, change: TextMapper): Value {
  const copies = new Map<object, unknown>();
  let changes = 0;
  const visit = (item: unknown): unknown => {
    if (typeof item === "object") return item && (copies.get(item) ?? visitObject(item));
    if (typeof item !== "string" && typeof item !== "number" && typeof item !== "bigint") return item;
    const text = change(String(item));
    if (text === String(item)) return item;
    changes++;
    return text;
  };
  const visitObject = (item: object): unknown => {
    if (item instanceof URL || item instanceof URLSearchParams) {
      const text = visit(String(item));
      return text === String(item) ? item : text;
    }
    const copy = emptyLike(item);
    if (!copy) return item;
    // Before its parts, which may lead back to it.
    copies.set(item, copy);
    if (copy instanceof Map) for (const [key, part] of item as typeof copy) copy.set(visit(key), visit(part));
    else if (copy instanceof Set) for (const part of item as typeof copy) copy.add(visit(part));
    else if (Array.isArray(copy)) for (const part of item as unknown[]) copy.push(visit(part));
    else for (const [key, part] of Object.entries(item)) define(copy, visit(key) as string, visit(part));
    return copy;
  };
  const mapped = visit(value);
  return changes > 0 ? (mapped as Value) : value;
}

/** Nothing, for what holds no text. */
function emptyLike(item: object): object | undefined {
  if (item instanceof Date || item instanceof RegExp || item instanceof ArrayBuffer || ArrayBuffer.isView(item))
    return undefined;
  if (item instanceof Map) return new Map();
  if (item instanceof Set) return new Set();
  return Array.isArray(item) ? [] : {};
}

/** Assigning would make a key named `__proto__` the prototype. */
function define(target: object, key: string, value: unknown): void {
  Object.defineProperty(target, key, { value, enumerable: true, writable: true, configurable: true });
}

/** As `mapTexts`, for what people, models and tools wrote in messages. Roles, names and ids stay. */
export function mapMessages(messages: readonly Message[], change: TextMapper): readonly Message[] {
  return messages.map((message) => {
    const content =
      typeof message.content === "string"
        ? change(message.content)
        : message.content.map((part) => (part.type === "text" ? { ...part, text: change(part.text) } : part));
    if (message.role !== "assistant" || !message.toolCalls)
      return content === message.content ? message : ({ ...message, content } as Message);
    const toolCalls = message.toolCalls.map((call) => {
      const { args } = parseArguments(call);
      const changed = mapTexts(args, change);
      return changed === args ? call : { ...call, arguments: JSON.stringify(changed) };
    });
    return { ...message, content, toolCalls } as Message;
  });
}
