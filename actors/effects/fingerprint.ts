import { createHash } from "node:crypto";
import type { Likeness } from "../journal/call-effects.ts";
import type { Codec } from "../journal/entries.ts";
import type { RunState } from "../journal/run-state.ts";
import { itemsKey } from "../journal/task-results.ts";

/** A short name for a value, the same for equal values in any process, whatever the order of their keys. */
export function fingerprintOf(value: unknown): string {
  return createHash("sha256").update(canonical(value, [])).digest("base64url").slice(0, 22);
}

function canonical(value: unknown, within: object[]): string {
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value !== "object" || value === null) return String(value);
  if (within.includes(value)) return "^";
  if (ArrayBuffer.isView(value))
    return `<${Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString("base64")}>`;
  const inner = (part: unknown): string => canonical(part, [...within, value]);
  if (Array.isArray(value)) return `[${value.map(inner)}]`;
  if (value instanceof Set || value instanceof Map) return `(${Array.from(value as Set<unknown>, inner).sort()})`;
  if ("toJSON" in value && typeof value.toJSON === "function") return inner(value.toJSON());
  const fields = Object.entries(value).filter(([, field]) => field !== undefined);
  return `{${fields.map(inner).sort()}}`;
}

/** Two calls that share one of these are the same call made again. */
export function fingerprintsOf({ tool, args, prints, isTask }: Likeness, run: RunState, codec: Codec): string[] {
  if (isTask && !prints) return [taskPrintOf(tool, run, codec)];
  return (prints ?? [fingerprintOf(codec.decode(args))]).map((print) => `${tool} ${print}`);
}

/** An input may be large, and its tasks and their items many. */
const graphPrints = new WeakMap<RunState, { readonly input: string; readonly items: Map<string, string[]> }>();

/** A task is known by its graph's input. An item is known by its value too, and by how many equal ones come before it. */
function taskPrintOf(id: string, run: RunState, codec: Codec): string {
  const known = graphPrints.get(run) ?? { input: fingerprintOf(codec.decode(run.created.input)), items: new Map() };
  graphPrints.set(run, known);
  // A workflow's step is no item, whatever its name looks like.
  const [name = id, place] = run.created.isWorkflow ? [] : id.split("[");
  if (place !== undefined && !known.items.has(name)) {
    const counts = new Map<string, number>();
    const items = (run.records.get(itemsKey(name)) ?? []).map((item) => {
      const print = fingerprintOf(codec.decode(item));
      counts.set(print, (counts.get(print) ?? 0) + 1);
      return `${print} ${counts.get(print)}`;
    });
    known.items.set(name, items);
  }
  const item = place === undefined ? "" : ` ${known.items.get(name)[Number.parseInt(place, 10)]}`;
  return `${run.created.agent}/${name} ${known.input}${item}`;
}
