import { parse, stringify } from "devalue";
import { type Codec, type Encoded, FORMAT_VERSION } from "../../actors/index.ts";
import { messageOf, TroupeError } from "../../machines/error.ts";

/** Values that JSON holds exactly stand for themselves. Others are text, in JSON or in devalue's richer form. */
type Form = string | number | boolean | null | { readonly json: string } | { readonly devalue: string };

/** Comparing, copying and decoding all recurse. A much deeper value can be written, and then overflows their stack. */
export const MAX_NESTING = 1000;
/** The depth at which JSON for display is cut. A run's encoded values all fit, but JSON given to `fromJson` may not. */
export const MAX_WRITTEN_DEPTH = MAX_NESTING + 20;

// A Buffer is often a window on a shared pool, and devalue would write the whole pool.
const REDUCERS = {
  Buffer: (value: unknown) => Buffer.isBuffer(value) && [value.toString("base64")],
  Bytes: (value: unknown) => value instanceof Uint8Array && [Buffer.from(value).toString("base64")],
};
const REVIVERS = {
  Buffer: ([text]: [string]) => Buffer.from(text, "base64"),
  Bytes: ([text]: [string]) => new Uint8Array(Buffer.from(text, "base64")),
};

/** Keeps dates, big integers, maps, sets, bytes and cycles. What it cannot bring back whole, it refuses. */
export const codec: Codec = {
  encode(value, what) {
    const isPlain =
      typeof value === "string" ||
      typeof value === "boolean" ||
      value === null ||
      (Number.isFinite(value) && !Object.is(value, -0));
    if (isPlain) return value as unknown as Encoded<never>;
    const devalue = toDevalue(value, what);
    if (isTooDeep(value, devalue)) throw tooDeep(what);
    return { devalue } as unknown as Encoded<never>;
  },

  decode(encoded: Encoded | undefined) {
    const form = encoded as Form | undefined;
    if (typeof form !== "object" || form === null) return form;
    try {
      return "json" in form ? JSON.parse(form.json) : parse(form.devalue, REVIVERS);
    } catch (cause) {
      const message = `A stored value cannot be read in format version ${FORMAT_VERSION}: ${messageOf(cause)}.`;
      throw new TroupeError("UNREADABLE_RUN", message, { cause });
    }
  },
};

/** `text` is the value serialised. Each level adds characters to it, so a value with a short text need not be walked. */
export function isTooDeep(value: unknown, text: string): boolean {
  return text.length > MAX_NESTING && isDeeperThan(MAX_NESTING, value, new Set());
}

function isDeeperThan(levels: number, value: unknown, seen: Set<object>): boolean {
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value) || seen.has(value)) return false;
  if (levels === 0) return true;
  seen.add(value);
  const items = value instanceof Map || value instanceof Set ? [...value] : Object.values(value);
  return items.some((item) => isDeeperThan(levels - 1, item, seen));
}

function tooDeep(what: string): TroupeError {
  return new TroupeError("UNSTORABLE_VALUE", `${what} is nested more than ${MAX_NESTING} levels deep. Flatten it.`);
}

/** A value as devalue's text, to store or to send to another process. */
export function toDevalue(value: unknown, what: string): string {
  try {
    return stringify(value, REDUCERS);
  } catch (cause) {
    if (cause instanceof RangeError && isDeeperThan(MAX_NESTING, value, new Set())) throw tooDeep(what);
    const path = (cause as { path?: string }).path;
    throw new TroupeError(
      "UNSTORABLE_VALUE",
      `${what} cannot be stored${path ? ` at ${path}` : ""} (${messageOf(cause)}). ` +
        "Use plain objects, arrays, primitives, dates, maps, sets or bytes.",
      { cause },
    );
  }
}

export function fromDevalue(text: string): unknown {
  return parse(text, REVIVERS);
}

/** For text that is known to be JSON, which saves parsing it and writing it again. */
export function fromJson(json: string): Encoded {
  return { json } as unknown as Encoded<never>;
}

/** Stored as the arguments of a task, a step or a wait. Their real input is elsewhere in the journal, or in their code. */
export const NO_ARGS = fromJson("{}");

export function encodedBytes(encoded: Encoded | undefined): number {
  const form = encoded as Form | undefined;
  if (typeof form !== "object" || form === null) return typeof form === "string" ? Buffer.byteLength(form) : 0;
  return Buffer.byteLength("json" in form ? form.json : form.devalue);
}
