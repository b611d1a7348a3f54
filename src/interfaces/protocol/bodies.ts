import { z } from "zod";
import { messageOf, TroupeError } from "../../../machines/error.ts";
import { fromDevalue, toDevalue } from "../../base/codec.ts";
import * as shapes from "../../base/shapes.ts";
import { faultInNumbers } from "../../tools/schema.ts";

/** The rich form keeps all that a journal does. Only Troupe's own clients send it or are sent it. */
export type WireFormat = "json" | "rich";

export interface BodyLimits {
  readonly maxBodyBytes: number;
  readonly maxBodyDepth: number;
}

export const bodyLimitsSchema = z.object({
  /** The most that a request may come to. It leaves room for `maxInputBytes` of attachments in base64. */
  maxBodyBytes: shapes.count.default(64 * 2 ** 20),
  /** How deeply a request's values may be nested. */
  maxBodyDepth: shapes.count.max(1000).default(200),
});

const UTF8 = new TextDecoder("utf-8", { fatal: true });

/** Past this many values a body takes the rich form unexamined. That also ends the walk of a cycle. */
const MAX_PLAIN_VALUES = 1000;

/** For another Troupe process. Plain JSON is several times quicker, so it is used where it loses nothing. */
export function encodeLossless(value: object): [Uint8Array, WireFormat] {
  return isPlain(value)
    ? [Buffer.from(JSON.stringify(value)), "json"]
    : [Buffer.from(toDevalue(value, "The request")), "rich"];
}

function isPlain(root: object): boolean {
  const values: unknown[] = [root];
  for (const value of values) {
    if (typeof value === "string" || typeof value === "boolean" || value === null) continue;
    // A larger number would be refused, as an integer that may have been rounded.
    if (typeof value === "number" && Math.abs(value) <= Number.MAX_SAFE_INTEGER && !Object.is(value, -0)) continue;
    if (typeof value !== "object") return false;
    if (!Array.isArray(value) && Object.getPrototypeOf(value) !== Object.prototype) return false;
    const items = Array.isArray(value) ? value : Object.values(value);
    if (values.length + items.length > MAX_PLAIN_VALUES) return false;
    values.push(...items);
  }
  return true;
}

export function decodeBody(body: Uint8Array, format: WireFormat): unknown {
  return (format === "rich" ? fromDevalue : JSON.parse)(UTF8.decode(body));
}

/** Decodes what a caller sent, and refuses what would be too much for the code that walks it next. */
export function readRequest(body: Uint8Array, format: WireFormat, limits: BodyLimits): unknown {
  checkBodyBytes(body.length, limits);
  let value: unknown;
  try {
    value = decodeBody(body, format);
  } catch (cause) {
    throw new TroupeError("INVALID_REQUEST", `The request must be JSON in UTF-8: ${messageOf(cause)}`, { cause });
  }
  checkBodyBytes(weigh(value, limits.maxBodyDepth), limits);
  return value;
}

/** Refuses JSON with an integer that parsing would round, so that no run acts on the wrong 64-bit id. */
export function checkIntegers(json: string | Uint8Array, what: string): void {
  const fault = faultInNumbers(typeof json === "string" ? json : UTF8.decode(json));
  if (fault) throw new TroupeError("INVALID_REQUEST", `In ${what}, ${fault}.`);
}

export function checkBodyBytes(bytes: number, { maxBodyBytes }: Pick<BodyLimits, "maxBodyBytes">): void {
  if (bytes <= maxBodyBytes) return;
  throw new TroupeError("BODY_TOO_LARGE", `The request has ${bytes} bytes, over the maxBodyBytes of ${maxBodyBytes}.`);
}

/**
 * A lower bound on a value's bytes when it is written out in full. The rich form can name one value many times, and
 * a long array without its items, so a small body may stand for a huge one.
 */
export function weigh(root: unknown, maxDepth = Number.POSITIVE_INFINITY): number {
  const weights = new Map<object, number>();
  function visit(value: unknown, depth: number): number {
    if (typeof value === "string") return value.length + 1;
    if (typeof value !== "object" || value === null) return 1;
    if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) return value.byteLength;
    const known = weights.get(value);
    if (known !== undefined) return known;
    if (depth > maxDepth)
      throw new TroupeError("INVALID_REQUEST", `The request is nested deeper than the maxBodyDepth of ${maxDepth}.`);
    let weight = Array.isArray(value) ? value.length + 1 : 1;
    weights.set(value, weight);
    for (const item of value instanceof Map || value instanceof Set ? value : Object.values(value))
      weight += visit(item, depth + 1);
    weights.set(value, weight);
    return weight;
  }
  return visit(root, 1);
}
