// Servers in other languages write 64-bit ids as JSON numbers, which the SDK's parsing would round. On their way through
// the SDK, such integers are marked strings. Tools and hooks see bigints, and the model strings of digits.

import { randomUUID } from "node:crypto";
import { type CheckedArgs, isPlainObject, JSON_TOKENS } from "../../tools/schema.ts";

/** Random, so that no string of a model's or a server's has it. */
const MARK = `${randomUUID()}:`;
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");

/** Up to 256 bits. Reading a longer one exactly would take long. */
const isLong = (text: string): boolean => /^-?[1-9]\d{15,77}$/.test(text) && !Number.isSafeInteger(Number(text));

type ValuePath = readonly PropertyKey[];

function mapLeaves(value: unknown, change: (leaf: unknown, path: ValuePath) => unknown, path: ValuePath = []): unknown {
  if (Array.isArray(value)) return value.map((item, index) => mapLeaves(item, change, [...path, index]));
  if (!isPlainObject(value)) return change(value, path);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapLeaves(item, change, [...path, key])]));
}

/** For the JSON text of a message from a server. Only a tool's result is changed: a schema's bounds stay numbers. */
export function markIncoming(json: string): string {
  if (!/\d{16}/.test(json) || !json.includes('"structuredContent"')) return json;
  return json.replace(JSON_TOKENS, (token) => (isLong(token) ? `"${MARK}${token}"` : token));
}

/** The same for a body: line by line if it is a stream of events, and otherwise whole. */
export function markResponse(response: Response): Response {
  if (!response.ok || !response.body) return response;
  const isStream = response.headers.get("content-type")?.startsWith("text/event-stream");
  let held = "";
  const marker = new TransformStream<string, string>({
    transform(text, stream) {
      const end = isStream ? Math.max(text.lastIndexOf("\n"), text.lastIndexOf("\r")) + 1 : 0;
      if (end > 0) stream.enqueue((held + text.slice(0, end)).replace(/[^\r\n]+/g, markIncoming));
      held = end > 0 ? text.slice(end) : held + text;
    },
    flush: (stream) => stream.enqueue(markIncoming(held)),
  });
  const text = response.body.pipeThrough(new TextDecoderStream()).pipeThrough(marker);
  return new Response(text.pipeThrough(new TextEncoderStream()), response);
}

export function unmarked(value: unknown, read: (digits: string) => unknown): unknown {
  return mapLeaves(value, (leaf) =>
    typeof leaf === "string" && leaf.startsWith(MARK) ? read(leaf.slice(MARK.length)) : leaf,
  );
}

export function marked(args: unknown): unknown {
  return mapLeaves(args, (leaf) => (typeof leaf === "bigint" ? MARK + leaf : leaf));
}

/** For the JSON text of a message to a server. */
export function unmarkOutgoing(json: string): string {
  return json.replace(MARKED, "$1");
}

/** A model must write a long integer as a string. Where the schema refuses that string, it is read as the integer. */
export function withLongIntegers(check: (args: unknown) => CheckedArgs): (args: unknown) => CheckedArgs {
  return (args) => {
    const exact = new Map<string, bigint>();
    let given = mapLeaves(args, (leaf) => (typeof leaf === "bigint" ? String(leaf) : leaf));
    // A check stops at its first fault, so there is a round for each such field.
    for (;;) {
      const checked = check(given);
      if (!checked.issues)
        return { value: mapLeaves(checked.value, (leaf, path) => exact.get(JSON.stringify(path)) ?? leaf) };
      const refused = new Set(checked.issues.map(({ path = [] }) => fieldAt(path as ValuePath)));
      const known = exact.size;
      given = mapLeaves(given, (leaf, path) => {
        if (typeof leaf !== "string" || !isLong(leaf) || !refused.has(fieldAt(path))) return leaf;
        exact.set(JSON.stringify(path), BigInt(leaf));
        return Number(leaf);
      });
      if (exact.size === known) return checked;
    }
  };
}

/** The items of a list count as one field. */
function fieldAt(path: ValuePath): string {
  return path.map((key) => String(key).replace(/^\d+$/, "*")).join("/");
}
