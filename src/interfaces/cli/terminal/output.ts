import { delimiter, dirname, relative } from "node:path";
import { inspect, styleText } from "node:util";
import { MAX_WRITTEN_DEPTH } from "../../../base/codec.ts";
import { isBinary, withBareBytes } from "../../../base/json.ts";

export type Style = Parameters<typeof styleText>[0];

/** What a terminal acts on, or reorders text by: controls other than tab and newline, and bidirectional overrides. */
const ACTIVE = /[^\P{Cc}\t\n]|[\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;
/** Those, and all else that could break a line or hide in it. */
const UNSEEN = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

function toUnicodeEscape(character: string): string {
  const units = character.split("").map((unit) => unit.charCodeAt(0).toString(16).padStart(4, "0"));
  return `\\u${units.join("\\u")}`;
}

/** Text that a terminal can only display. */
export function escapeControls(text: string): string {
  return text.replaceAll("\r\n", "\n").replace(ACTIVE, toUnicodeEscape);
}

/** Inert text on one line, with nothing hidden. */
export function oneLine(text: string): string {
  return text.replace(UNSEEN, toUnicodeEscape);
}

/** One line of JSON that is safe to display and parses to the exact text. What JSON cannot hold is described. */
export function toJson(value: unknown): string {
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

/** A troupe command that can be pasted into a POSIX shell in this folder. */
export function commandLine(name: string, operands: readonly string[], options: readonly string[] = []): string {
  const words = operands.some((word) => word.startsWith("-"))
    ? [...options, "--", ...operands]
    : [...operands, ...options];
  return oneLine([...launcher(), name, ...words].map(quote).join(" "));
}

/** The shorter way to name a file from the working directory. */
export function nearPath(path: string): string {
  const near = relative(".", path);
  return near.startsWith("..") ? path : near;
}

/** How this process was started, which is the one way known to work here. */
function launcher(): string[] {
  const script = process.argv[1] ?? "";
  if (!process.env.PATH?.split(delimiter).includes(dirname(script))) return ["node", nearPath(script)];
  return process.env.npm_command ? ["npx", "troupe"] : ["troupe"];
}

function quote(word: string): string {
  return /^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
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
