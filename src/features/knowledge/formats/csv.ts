import Papa from "papaparse";
import { type ParsedDocument, Unreadable } from "./section.ts";

type Row = readonly string[];

/** The comma is last, so it loses a tie: where the others are used, it is often the decimal mark. */
const DELIMITERS = ["\t", ";", "|", ","];
const SAMPLE_ROWS = 100;

/** Excel's way to name the delimiter. */
const DECLARED = /^"?sep=(.)"?\n/i;

/** Around a table that was copied from a chat. */
const FENCE = /^```\w*\n|\n```\s*$/g;

/** One table, after any title or notes that stand above its header. */
export function readCsv(whole: string): ParsedDocument {
  const [declaration = "", declared] = DECLARED.exec(whole) ?? [];
  const text = whole.slice(declaration.length).replace(FENCE, "");
  const { data, errors } = Papa.parse<string[]>(text, { delimiter: declared ?? delimiterOf(text), newline: "\n" });
  const unclosed = errors.find(({ code }) => code === "MissingQuotes");
  if (unclosed)
    throw new Unreadable(
      `has a quotation mark in row ${(unclosed.row ?? 0) + 1} that is not closed. Close it, or remove it.`,
    );

  const rows = data.map(tidy).filter((row) => row.length > 0);
  const usual = commonest(rows.slice(0, SAMPLE_ROWS).map(filled)).value;
  let start = rows.findIndex((row) => filled(row) > usual / 2);
  if (start < 0) return { sections: [] };
  const end = start + (continuesHeader(rows.slice(start, start + 3)) ? 2 : 1);
  if (end === start + 1 && namesGroups(rows[start - 1] ?? [])) start--;
  const notes = rows.slice(0, start).map((row) => row.filter(Boolean).join(" "));
  return {
    sections: [{ blocks: [notes.join("\n"), { header: headerOf(rows.slice(start, end)), rows: rows.slice(end) }] }],
  };
}

/** A second row of names or units: it has words above numbers, and it or the first row has gaps or repeats. */
function continuesHeader([first = [], second = [], third = []]: readonly Row[]): boolean {
  const isPartial = second[0] === "" || new Set(first.filter(Boolean)).size < first.length;
  return isPartial && !/\d/.test(second.join("")) && second.some((cell, at) => cell && /\d/.test(third[at] ?? ""));
}

/** Fewer names than there are columns, as merged cells leave. */
function namesGroups(row: Row): boolean {
  return filled(row) > 1 && !/[\d:]/.test(row.join(""));
}

function headerOf([first = [], second]: readonly Row[]): Row {
  if (!second) return first;
  return Array.from({ length: Math.max(first.length, second.length) }, (_, at) => {
    const group = second[at] ? first.slice(0, at + 1).findLast(Boolean) : first[at];
    return [group, second[at]].filter(Boolean).join(" ");
  });
}

/** Without the empty cells at its end. */
function tidy(row: Row): Row {
  const cells = row.map((cell) => cell.replace(/\s+/g, " ").trim());
  return cells.slice(0, cells.findLastIndex(Boolean) + 1);
}

/** The one that gives the most rows of one width. The library's own guess is misled by titles and decimal commas. */
function delimiterOf(text: string): string {
  const scored = DELIMITERS.map((delimiter) => {
    const { data } = Papa.parse<string[]>(text, { delimiter, preview: SAMPLE_ROWS, skipEmptyLines: true });
    return { delimiter, rows: commonest(data.map(({ length }) => length).filter((width) => width > 1)).count };
  });
  return scored.reduce((best, each) => (each.rows > best.rows ? each : best)).delimiter;
}

function filled(row: Row): number {
  return row.filter(Boolean).length;
}

/** The larger, if two are as common. */
function commonest(values: readonly number[]): { value: number; count: number } {
  const counted = values.map((value) => ({ value, count: values.filter((other) => other === value).length }));
  return counted.sort((a, b) => b.count - a.count || b.value - a.value)[0] ?? { value: 0, count: 0 };
}
