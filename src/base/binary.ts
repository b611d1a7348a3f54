import { types } from "node:util";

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
