import { checkLength, type DocumentLimits, type SectionBlock, type Table } from "./formats/section.ts";

/** About 400 tokens of English: room for a thought, and six of them are still a small part of a prompt. */
const MAX_PASSAGE_CHARS = 1500;
/** A passage is cut no shorter than this for the sake of a better break. */
const MIN_PASSAGE_CHARS = 500;
/** Of a row's first cell, this much is repeated in each passage of a row that needs several. */
const MAX_KEY_CHARS = 100;
/** Repeating its header may make a table this many times longer than a document may be. */
const MAX_TABLE_GROWTH = 5;

/** Best first: after a paragraph, a line that a list's item follows, a sentence, a line, a word. */
const BREAKS = [/\n[^\S\n]*\n/g, /\n(?= *(?:[-*•]|\d+\.) )/g, /(?<!\n *\d+)[.!?]["')”’]?\s|[。！？।]/g, /\n/g, /\s/g];

/** Cuts a section into passages. Blocks that fit in one stay together. */
export function split(blocks: readonly SectionBlock[], limits: DocumentLimits): string[] {
  const passages: string[] = [];
  for (const block of blocks) {
    const pieces = typeof block === "string" ? splitText(block, MAX_PASSAGE_CHARS) : splitTable(block, limits);
    for (const piece of pieces) {
      const last = passages.at(-1);
      if (last && last.length + 2 + piece.length <= MAX_PASSAGE_CHARS) passages[passages.length - 1] += `\n\n${piece}`;
      else passages.push(piece);
    }
  }
  return passages;
}

/** Each piece ends at the best break that leaves it a fair length. */
function splitText(text: string, maxChars: number): string[] {
  const pieces: string[] = [];
  for (let rest = text.trim(); rest !== ""; ) {
    const end = rest.length <= maxChars ? rest.length : lastBreak(rest.slice(0, maxChars));
    pieces.push(rest.slice(0, end).trimEnd());
    rest = rest.slice(end).trimStart();
  }
  return pieces;
}

function lastBreak(window: string): number {
  for (const pattern of BREAKS) {
    const last = [...window.matchAll(pattern)].at(-1);
    if (last && last.index >= MIN_PASSAGE_CHARS) return last.index + last[0].length;
  }
  return window.replace(/\p{Surrogate}$/u, "").length;
}

/** Each piece has the header and whole rows. */
function splitTable({ header, rows }: Table, limits: DocumentLimits): string[] {
  const top = `${rowLine(header)}\n|${"---|".repeat(header.length)}`;
  if (rows.length === 0) return splitText(rowLine(header), MAX_PASSAGE_CHARS);
  const pieces: string[] = [];
  let hasRoom = false;
  for (const row of rows) {
    const line = `\n${rowLine([...row, ...header.slice(row.length).fill("")])}`;
    const fits = (piece = ""): boolean => piece.length + line.length <= MAX_PASSAGE_CHARS;
    if (hasRoom && fits(pieces.at(-1))) pieces[pieces.length - 1] += line;
    else pieces.push(...(fits(top) ? [top + line] : splitRow(header, row)));
    hasRoom = fits(top);
    checkLength((pieces.length * MAX_PASSAGE_CHARS) / MAX_TABLE_GROWTH, limits);
  }
  return pieces;
}

function rowLine(cells: readonly string[]): string {
  return `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
}

/** A row that does not fit under the header names its own columns, and each piece begins with its first cell. */
function splitRow(header: readonly string[], row: readonly string[]): string[] {
  const fields = row.flatMap((cell, at) => (cell ? [header[at] ? `${header[at]}: ${cell}` : cell] : []));
  const key = `${fields[0]?.slice(0, MAX_KEY_CHARS).toWellFormed()}\n`;
  return splitText(fields.join("\n"), MAX_PASSAGE_CHARS - key.length).map((piece, at) => (at > 0 ? key : "") + piece);
}
