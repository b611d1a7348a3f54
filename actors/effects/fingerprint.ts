import { createHash } from "node:crypto";
import type { Codec, Encoded } from "../journal/entries.ts";
import type { RunState } from "../state/run-state.ts";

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

/** What it takes to tell a call's repeats. A journal has all of it, so no agent's code is needed. */
export interface Likeness {
  readonly tool: string;
  readonly args: Encoded;
  /** Of the arguments as the tool's schema parses them, where they differ from those given. */
  readonly parsed?: string | undefined;
  readonly isTask?: boolean | undefined;
}

/** An input may be large, and its tasks many. */
const inputPrints = new WeakMap<RunState, string>();

/** Two calls that share one of these are the same call made again. A task's arguments are its graph's input. */
export function fingerprintsOf({ tool, args, parsed, isTask }: Likeness, run: RunState, codec: Codec): string[] {
  const given = fingerprintOf(codec.decode(args));
  if (!isTask) return (parsed === undefined ? [given] : [given, parsed]).map((print) => `${tool} ${print}`);
  const input = inputPrints.get(run) ?? fingerprintOf(codec.decode(run.created.input));
  inputPrints.set(run, input);
  return [`${run.created.agent}/${tool} ${input} ${given}`];
}
