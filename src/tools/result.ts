import { type Attempt, type CallResult, type Encoded, resultOf } from "../../actors/index.ts";
import { messageOf } from "../../machines/error.ts";
import { codec } from "../base/codec.ts";
import { isBinary, withBareBytes } from "../base/json.ts";
import type { Attachment } from "../models/attachment.ts";

/** A result with more binary data than this keeps none of it. Providers take no larger request. */
const MAX_RESULT_BYTES = 20 * 2 ** 20;

const ERROR_PREFIX = "Error: ";

/** What models can look at, and what they can read as it is. */
const VIEWABLE = /^(image\/(png|jpeg|gif|webp|\*)|application\/pdf)$/;
const TEXTUAL = /^text\/|[/+](json|xml|yaml)$/;

interface ResultText {
  readonly text: string;
  readonly isJson?: boolean;
  /** The size of its binary data, which `text` leaves out. */
  readonly bytes?: number;
}

interface ShownResult extends ResultText {
  readonly attachments: readonly Attachment[];
  readonly hasTextFiles: boolean;
}

/** A tool's result as the model gets it and the journal keeps it. Never throws: the call has happened either way. */
export function toResult(value: unknown, maxChars: number, stops: boolean): CallResult {
  const shown = show(value);
  const { text, isJson, bytes, attachments } = shown;
  const content = cut(text, maxChars);
  const whole = content === text;
  const result: CallResult = isJson && whole ? { content, isJson } : { content };
  if (stops) return { ...result, value: typeof value === "string" && whole ? undefined : tryToEncode(value), stops };
  if (bytes === undefined ? attachments.length === 0 : bytes > MAX_RESULT_BYTES) return result;
  return { ...result, value: tryToEncode(value) ?? (attachments[0] && tryToEncode(plainFormOf(shown))) };
}

export function toErrorResult(message: string, maxChars: number): CallResult {
  return { content: cut(ERROR_PREFIX + message, maxChars), isError: true };
}

/** The value or the message that a result was made of, as far as it has been kept. */
export function attemptIn(result: CallResult): Attempt {
  if (result.isError) return { type: "error", error: result.content.slice(ERROR_PREFIX.length) };
  return { type: "result", value: resultOf(result, codec) };
}

/** The images and documents in a result. They are read from its value, so that the journal holds them once. */
export function attachmentsOf({ value, stops }: CallResult): readonly Attachment[] | undefined {
  const attachments = value === undefined || stops ? undefined : show(codec.decode(value)).attachments;
  return attachments?.length ? attachments : undefined;
}

/** A result in which all the text that a model would be shown can be found: that of class instances and files too. */
export function asShown(value: unknown): unknown {
  if (typeof value !== "object") return value;
  const shown = show(value);
  const isPlain = !shown.hasTextFiles && (shown.bytes ?? 0) <= MAX_RESULT_BYTES && tryToEncode(value) !== undefined;
  return isPlain ? value : plainFormOf(shown);
}

function plainFormOf({ text, isJson, attachments }: ShownResult): unknown {
  const plain: unknown = isJson ? JSON.parse(text) : text;
  return attachments.length > 0 ? [plain, ...attachments.map((file) => ({ type: "attachment", ...file }))] : plain;
}

/** A file is an object with a media type and its bytes, as MCP has them too, or a message's part with a URL. */
function show(value: unknown): ShownResult {
  const attachments: Attachment[] = [];
  let hasTextFiles = false;
  const { text, isJson, bytes } = toText(value, (item) => {
    const { type, mimeType, mediaType = mimeType, data, url, name } = item as Record<string, unknown>;
    if (typeof mediaType !== "string") return item;
    const file = {
      mediaType: mediaType.replace(/\s*;.*/, "").toLowerCase(),
      ...(typeof name === "string" && { name }),
    };
    if (type === "attachment" && typeof url === "string" && URL.canParse(url)) {
      if (VIEWABLE.test(file.mediaType)) attachments.push({ ...file, url });
      return { ...item, type: undefined };
    }
    if (!(data instanceof Uint8Array) || data.length > MAX_RESULT_BYTES) return item;
    if (VIEWABLE.test(file.mediaType)) attachments.push({ ...file, data });
    if (!TEXTUAL.test(file.mediaType)) return item;
    hasTextFiles = true;
    return { ...item, data: new TextDecoder().decode(data) };
  });
  const isKept = isJson && (bytes ?? 0) <= MAX_RESULT_BYTES;
  return { text, isJson, bytes, attachments: isKept ? attachments : [], hasTextFiles };
}

/** A value as a model reads it. `change` is shown each object in it once, and gives what to write in its place. */
export function toText(value: unknown, change?: (item: object) => object): ResultText {
  if (typeof value === "string") return { text: value };
  if (value === undefined) return { text: "The call finished, and returned nothing." };
  let bytes: number | undefined;
  // One stand-in for each object, or a cycle would go unnoticed.
  const standIns = new Map<object, object>();
  function replace(_key: string, item: unknown): unknown {
    if (typeof item === "bigint") return item.toString();
    if (typeof item !== "object" || item === null) return item;
    if (item instanceof Blob) return `[${item.size} bytes of binary data]`;
    if (isBinary(item)) {
      bytes = (bytes ?? 0) + item.byteLength;
      return `[${item.byteLength} bytes of binary data]`;
    }
    const standIn = standIns.get(item) ?? withBareBytes(jsonFormOf(change?.(item) ?? item));
    standIns.set(item, standIn);
    return standIn;
  }
  try {
    const text: string | undefined = JSON.stringify(withBareBytes([value])[0], replace);
    if (text === undefined) throw new TypeError(`it is a ${typeof value}`);
    return { text, isJson: true, bytes };
  } catch (error) {
    const reason = messageOf(error).split("\n")[0];
    return { text: `The call finished, so do not repeat it, but its result cannot be encoded: ${reason}.` };
  }
}

function jsonFormOf(item: object): object {
  if (item instanceof Map)
    return [...item.keys()].every((name) => typeof name === "string") ? Object.fromEntries(item) : [...item];
  if (item instanceof Set) return [...item];
  return item instanceof Error ? { ...item, name: item.name, message: item.message } : item;
}

/** A value's text, cut as a result's is. */
export function toShortText(value: unknown, maxChars: number): string {
  return cut(toText(value).text, maxChars);
}

/** A class instance cannot be stored as it is. Its JSON, which `content` holds, stands in for it. */
export function tryToEncode(value: unknown): Encoded | undefined {
  try {
    return codec.encode(value, "The result");
  } catch {
    return undefined;
  }
}

/** Keeps the start, which says what a text is, and the end, which says how it came out. */
function cut(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;
  const notice = `\n[truncated: the whole result has ${text.length} characters]\n`;
  const room = maxChars > 2 * notice.length ? maxChars - notice.length : maxChars;
  const tail = Math.floor(room / 2);
  // A cut may fall inside a surrogate pair, half of which providers refuse.
  return (text.slice(0, room - tail) + notice + text.slice(text.length - tail)).toWellFormed();
}
