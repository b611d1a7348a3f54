import { getHeapStatistics } from "node:v8";
import { TroupeError } from "../../machines/error.ts";

/** The largest journal that this process reads. While it is read, a journal is in memory twice: as text, and parsed. */
export const MAX_READ_BYTES = Math.floor(getHeapStatistics().heap_size_limit / 3);

/** Up to this length, counting a text's bytes costs more than it corrects. */
const SHORT_TEXT = 200;

/** About how many bytes a part of an entry takes in a store, without the cost of writing it out. */
export function bytesOf(value: unknown): number {
  if (typeof value === "string") return 2 + (value.length > SHORT_TEXT ? Buffer.byteLength(value) : value.length);
  if (typeof value !== "object" || value === null) return value === undefined ? 0 : 4;
  let bytes = 2;
  if (Array.isArray(value)) for (const item of value) bytes += 1 + bytesOf(item);
  else for (const key in value) bytes += key.length + 4 + bytesOf(value[key as keyof typeof value]);
  return bytes;
}

/** The error for a run of this size, if it is too large. On a small heap the limit is lower, so that it can be read back. */
export function sizeError(bytes: number, maxRunBytes: number, consequence: string): TroupeError | undefined {
  const limit = Math.min(maxRunBytes, Math.floor(MAX_READ_BYTES / 2));
  if (bytes <= limit) return undefined;
  const [what, remedy] =
    limit === maxRunBytes ? ["the maxRunBytes", "maxRunBytes"] : ["a sixth of the heap", "--max-old-space-size"];
  return new TroupeError(
    "RUN_TOO_LARGE",
    `${consequence}: a run may store ${limit} bytes, which is ${what}. ` +
      `Keep large values elsewhere and pass references, split the work, or raise ${remedy}.`,
  );
}
