import { inspect, styleText } from "node:util";
import { MAX_WRITTEN_DEPTH } from "../../../base/codec.ts";
import { isBinary, withBareBytes } from "../../../base/json.ts";

type Style = Parameters<typeof styleText>[0];

/** What a terminal acts on, or reorders text by: controls other than tab and newline, and bidirectional overrides. */
const CONTROLS = /[^\P{Cc}\t\n]|[\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;
/** Those, and all else that could break a line or hide in it. */
const CONTROLS_AND_INVISIBLES = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

function toUnicodeEscape(character: string): string {
  const units = character.split("").map((unit) => unit.charCodeAt(0).toString(16).padStart(4, "0"));
  return `\\u${units.join("\\u")}`;
}

/** Text that a terminal can only display. */
export function escapeControls(text: string): string {
  return text.replaceAll("\r\n", "\n").replace(CONTROLS, toUnicodeEscape);
}

/** The same on one line, with invisible characters spelled out too. */
export function oneLine(text: string): string {
  return text.replace(CONTROLS_AND_INVISIBLES, toUnicodeEscape);
}

/** One line of JSON that is safe to display and parses to the exact text. What JSON cannot hold is described. */
export function jsonLine(value: unknown): string {
  const ancestors: unknown[] = [];
  const standIns = new Map<object, object>();
  function replace(this: unknown, _key: string, item: unknown): unknown {
    if (typeof item === "bigint") return String(item);
    if (typeof item !== "object" || item === null) return item;
    if (item instanceof Map || item instanceof Set) return inspect(item, { depth: null, maxArrayLength: null });
    if (isBinary(item)) return `[${item.byteLength} bytes of binary data]`;
    ancestors.length = ancestors.indexOf(this) + 1;
    const written = standIns.get(item) ?? withBareBytes(item);
    standIns.set(item, written);
    if (ancestors.includes(written)) return "[Circular]";
    if (ancestors.length > MAX_WRITTEN_DEPTH) return "[too deep]";
    ancestors.push(written);
    return written;
  }
  return oneLine(JSON.stringify(withBareBytes([value])[0], replace) ?? "null");
}

/** Escapes control characters, and then styles the text if the stream shows styles. */
export function paint(stream: NodeJS.WriteStream, text: string, style?: Style): string {
  return style && stream.isTTY && stream.hasColors()
    ? styleText(style, escapeControls(text), { stream })
    : escapeControls(text);
}

/** Writes a line of the result, on standard output. */
export function print(text = "", style?: Style): void {
  process.stdout.write(`${paint(process.stdout, text, style)}\n`);
}

/** Writes a line for the person watching, on standard error. */
export function note(text = "", style?: Style): void {
  process.stderr.write(`${paint(process.stderr, text, style)}\n`);
}

export function printTable(heading: readonly string[], rows: readonly (readonly string[])[]): void {
  const widths = heading.map((title, i) =>
    rows.reduce((most, row) => Math.max(most, row[i]?.length ?? 0), title.length),
  );
  const align = (row: readonly string[]): string =>
    row
      .map((cell, i) => cell.padEnd(widths[i] ?? 0))
      .join("  ")
      .trimEnd();
  print(align(heading), "bold");
  for (const row of rows) print(align(row));
}

/** Counts results on a terminal, on a line that the report writes over. */
export function withProgress<Result>(listener?: (result: Result) => void): (result: Result) => void {
  let done = 0;
  return (result) => {
    if (process.stderr.isTTY) process.stderr.write(`${++done} done\r`);
    listener?.(result);
  };
}
