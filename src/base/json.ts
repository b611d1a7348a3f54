import { types } from "node:util";
import { MAX_WRITTEN_DEPTH } from "./codec.ts";

/** JSON for anything that a journal can hold: big integers as digits, bytes as base64, and cycles and extreme depths cut. */
export function toJson(root: unknown): string {
  /** The way down to the value in hand: each object, and what stands for it. */
  const above: { readonly original: unknown; readonly written: unknown }[] = [];
  // `this[key]` is the value before its own toJSON.
  return JSON.stringify(
    withBareBytes([root])[0],
    function replace(this: Record<string, unknown>, key, item: unknown): unknown {
      if (typeof item === "bigint") return item.toString();
      if (typeof item !== "object" || item === null) return item;
      const original = this[key];
      while (above.length > 0 && above.at(-1)?.written !== this) above.pop();
      if (above.some((step) => step.original === original)) return "[circular]";
      if (above.length > MAX_WRITTEN_DEPTH) return "[too deep]";
      const plain = plainFormOf(original) ?? item;
      const written = typeof plain === "object" ? withBareBytes(plain) : plain;
      above.push({ original, written });
      return written;
    },
  );
}

function plainFormOf(value: unknown): unknown {
  if (ArrayBuffer.isView(value))
    return Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString("base64");
  if (value instanceof ArrayBuffer) return Buffer.from(value).toString("base64");
  if (value instanceof BigInt || value instanceof RegExp) return String(value);
  if (value instanceof Set) return [...value];
  if (!(value instanceof Map)) return undefined;
  return [...value.keys()].every((key) => typeof key === "string") ? Object.fromEntries(value) : [...value];
}

export function isBinary(value: unknown): value is ArrayBufferView | ArrayBufferLike {
  return ArrayBuffer.isView(value) || types.isAnyArrayBuffer(value);
}

/**
 * For a replacer to return. `JSON.stringify` calls a Buffer's `toJSON` before any replacer, and the array of numbers
 * that it makes can fill the heap. So the Buffers directly in an object or a list become plain views of their bytes.
 */
export function withBareBytes<Holder extends object>(holder: Holder): Holder {
  if (isBinary(holder) || !Object.values(holder).some(Buffer.isBuffer)) return holder;
  const bare = (item: unknown): unknown =>
    Buffer.isBuffer(item) ? new Uint8Array(item.buffer, item.byteOffset, item.length) : item;
  if (Array.isArray(holder)) return holder.map(bare) as Holder;
  return Object.fromEntries(Object.entries(holder).map(([key, item]) => [key, bare(item)])) as Holder;
}

export function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
