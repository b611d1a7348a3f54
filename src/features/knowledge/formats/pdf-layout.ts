// A PDF has no lines or paragraphs, only pieces of text at places. Distances here are in units of the font's size.
import { hasRightToLeft, isRightToLeft, toDrawnOrder, toReadingOrder } from "./pdf-direction.ts";
import { markShifted } from "./typography.ts";

/** A piece of text as PDF.js gives it. */
interface TextItem {
  readonly str: string;
  readonly dir: string;
  readonly transform: readonly number[];
  readonly width: number;
  readonly height: number;
}

/** A value that lies on top of the page. */
export interface FormValue {
  readonly text: string;
  readonly label: string | undefined;
  readonly rect: readonly [number, number, number, number];
}

/** Measured along the text's own direction, so that rotated text is like any other. `y` is the baseline, and grows up. */
interface Box {
  left: number;
  right: number;
  y: number;
  size: number;
  readonly angle: number;
}

interface TextSpan extends Box {
  /** From left to right. */
  readonly text: string;
}

interface TextLine extends Box {
  readonly spans: TextSpan[];
}

const SAME_LINE = 0.6;
const WORD_GAP = 0.15;
const COLUMN_GAP = 1.2;
const LABEL_GAP = 10;
const PARAGRAPH_GAP = 1.7;
/** A superscript or subscript is at most this large, and at least this far off the baseline. */
const SHIFTED = { size: 0.9, offset: 0.12 };
/** A column of this many lines, none of more words than this, holds values and not prose. */
const VALUES = { lines: 4, words: 3 };
const FIELD_SIZE = 10;
/** How many lines back a place is looked for. A page of text has fewer; a map may have thousands. */
const LOOK_BACK = 300;

/**
 * A page's text in reading order. That is mostly the order of drawing, which keeps columns and a table's cells apart.
 * What was drawn out of order, such as a footer or a form's values, is moved to its place.
 */
export function layOut(pieces: readonly TextItem[], fields: readonly FormValue[]): string {
  const spans = pieces.filter(({ str }) => str.trim() !== "").map(spanOf);
  const lines = inReadingOrder(paragraphsOf(linesOf(spans)));
  for (const field of fields.toSorted((a, b) => a.rect[0] - b.rect[0])) place(field, lines);
  const isPageRightToLeft = isRightToLeft(spans.map(({ text }) => text).join(""));
  return lines
    .map((line, at) => {
      const above = lines[at - 1] ?? line;
      return (endsParagraph(above, line) ? "\n" : "") + lineText(line, isPageRightToLeft);
    })
    .join("\n");
}

function spanOf({
  str,
  dir,
  transform: [a = 1, b = 0, c = 0, d = 1, x = 0, y = 0],
  width,
  height,
}: TextItem): TextSpan {
  const isVertical = dir === "ttb";
  const angle = Math.round((Math.atan2(b, a) * 180) / Math.PI) - (isVertical ? 90 : 0);
  const [left, baseline] = rotate(x, y, angle);
  // Letters that are set wide, as in a title, come with spaces between them.
  const text = /^(?:\p{Lu} ){3,}\p{Lu}$/u.test(str) && /[EIOU]/.test(str) ? str.replaceAll(" ", "") : str;
  const right = left + (isVertical ? height : width);
  return { text: toDrawnOrder(text, dir === "rtl"), left, right, y: baseline, size: Math.hypot(c, d), angle };
}

function rotate(x: number, y: number, degrees: number): [number, number] {
  const [cos, sin] = [Math.cos((degrees * Math.PI) / 180), Math.sin((degrees * Math.PI) / 180)];
  return [x * cos + y * sin, y * cos - x * sin];
}

function isLevel(a: Box, b: Box): boolean {
  // A large initial letter stands beside several lines.
  const size = Math.min(Math.max(a.size, b.size), 2 * Math.min(a.size, b.size));
  return a.angle === b.angle && Math.abs(a.y - b.y) < SAME_LINE * size;
}

/** Below zero if they overlap. */
function gapBetween(a: Box, b: Box): number {
  return Math.max(a.left, b.left) - Math.min(a.right, b.right);
}

function add(line: TextLine, span: TextSpan): void {
  // Bold type and shadows are often the same text drawn twice.
  const isCopy = (other: TextSpan): boolean =>
    other.text === span.text && Math.abs(other.left - span.left) < (span.right - span.left) / 4;
  if (line.spans.some(isCopy)) return;
  line.spans.push(span);
  line.left = Math.min(line.left, span.left);
  line.right = Math.max(line.right, span.right);
  if (span.size > line.size) Object.assign(line, { size: span.size, y: span.y });
}

function linesOf(spans: readonly TextSpan[]): TextLine[] {
  const lines: TextLine[] = [];
  for (const span of spans) {
    const last = lines.at(-1);
    const touches = (line: TextLine): boolean =>
      isLevel(line, span) && line.spans.some((other) => gapBetween(other, span) < span.size / 3);
    const line = last && isLevel(last, span) ? last : lines.slice(-LOOK_BACK).findLast(touches);
    if (line) add(line, span);
    else lines.push({ ...span, spans: [span] });
  }
  return lines;
}

/** Groups lines that were drawn one under another, unless they are `isApart`. */
function stacksOf(lines: readonly TextLine[], isApart?: (above: TextLine, line: TextLine) => boolean): TextLine[][] {
  const stacks: TextLine[][] = [];
  for (const line of lines) {
    const above = stacks.at(-1)?.at(-1);
    const isUnder = above?.angle === line.angle && above.y > line.y && gapBetween(above, line) < 0;
    if (isUnder && !isApart?.(above, line)) stacks.at(-1)?.push(line);
    else stacks.push([line]);
  }
  return stacks;
}

function endsParagraph(above: TextLine, line: TextLine): boolean {
  return above.y - line.y > PARAGRAPH_GAP * Math.min(above.size, line.size);
}

/** Values that were drawn after their labels join those, and the rest is grouped in paragraphs. */
function paragraphsOf(lines: readonly TextLine[]): TextLine[][] {
  const paragraphs: TextLine[][] = [];
  const earlier: TextLine[] = [];
  const labelOf = (line: TextLine): TextLine | undefined =>
    nearest(
      earlier.slice(-LOOK_BACK).filter((other) => isLevel(other, line)),
      (other) => gapBetween(other, line),
    );
  for (const column of stacksOf(lines)) {
    const isValues = holdsValues(column) && column.every(labelOf);
    const rest = stacksOf(column, endsParagraph).flatMap((paragraph) => {
      const kept = paragraph.filter((line) => {
        const label = labelOf(line);
        if (!label || !(isValues || fillsIn(label, line, paragraph))) return true;
        for (const span of line.spans) add(label, span);
        return false;
      });
      return kept.length > 0 ? [kept] : [];
    });
    earlier.push(...rest.flat());
    paragraphs.push(...rest);
  }
  return paragraphs;
}

/** After a colon, or by itself close to a short label, as in a form that was flattened. */
function fillsIn(label: TextLine, line: TextLine, paragraph: readonly TextLine[]): boolean {
  if (label.left > line.left || isProse(paragraph) || !isShort(line, 3 * VALUES.words)) return false;
  if (/[:：]$/.test(label.spans.at(-1)?.text ?? "")) return true;
  return paragraph.length === 1 && isShort(label, VALUES.words) && gapBetween(label, line) < LABEL_GAP * line.size;
}

function isShort({ spans }: TextLine, words: number): boolean {
  return spans.every(({ text }) => text.split(" ").length <= words && text.length <= 8 * words);
}

function isProse(column: readonly TextLine[]): boolean {
  return column.length > 1 && column.filter((line) => !isShort(line, VALUES.words)).length > column.length / 2;
}

function holdsValues(column: readonly TextLine[]): boolean {
  const hasDigit = ({ spans }: TextLine): boolean => spans.some(({ text }) => /\d/.test(text));
  return (
    column.every((line) => isShort(line, VALUES.words)) && (column.length >= VALUES.lines || column.every(hasDigit))
  );
}

/** A paragraph goes before any that was drawn earlier and stands below it. */
function inReadingOrder(paragraphs: readonly TextLine[][]): TextLine[] {
  const ordered: TextLine[][] = [];
  for (const paragraph of paragraphs) {
    const end = paragraph.at(-1) as TextLine;
    const isBelow = ([top]: TextLine[]): boolean =>
      top?.angle === end.angle && top.y < end.y && paragraph.some((line) => gapBetween(line, top) < 0);
    const below = ordered.slice(-LOOK_BACK).find(isBelow);
    ordered.splice(below ? ordered.lastIndexOf(below) : ordered.length, 0, paragraph);
  }
  return ordered.flat();
}

/** On the line that is level with the field, or else after the nearest one above it. */
function place({ text, label, rect: [x1, y1, x2, y2] }: FormValue, lines: TextLine[]): void {
  const angle = lines[0]?.angle ?? 0;
  const [[xa, ya], [xb, yb]] = [rotate(x1, y1, angle), rotate(x2, y2, angle)];
  const [bottom, top] = [Math.min(ya, yb), Math.max(ya, yb)];
  const box: Box = { left: Math.min(xa, xb), right: Math.max(xa, xb), y: (bottom + top) / 2, size: FIELD_SIZE, angle };
  const distance = (line: TextLine): number => Math.max(gapBetween(line, box), 0) + 4 * Math.abs(line.y - box.y);
  const level = nearest(
    lines.filter(({ y, size }) => y + size / 3 > bottom && y + size / 3 < top),
    distance,
  );
  const drawn = (words: string): string => toDrawnOrder(` ${words} `, isRightToLeft(words));
  if (level)
    return add(level, { ...box, right: box.left + FIELD_SIZE, y: level.y, size: level.size, text: drawn(text) });
  const above = nearest(
    lines.filter(({ y }) => y > box.y),
    distance,
  );
  const span = { ...box, text: drawn(label ? `${label}: ${text}` : text) };
  lines.splice(above ? lines.indexOf(above) + 1 : 0, 0, { ...box, spans: [span] });
}

function nearest(lines: readonly TextLine[], distance: (line: TextLine) => number): TextLine | undefined {
  return lines.toSorted((a, b) => distance(a) - distance(b))[0];
}

function lineText(line: TextLine, isPageRightToLeft: boolean): string {
  const spans = line.spans.toSorted((a, b) => a.left - b.left);
  const isMixed = spans.some(({ text }) => hasRightToLeft(text));
  const texts = spans.map((span, at) => {
    const before = spans[at - 1];
    if (!before) return span.text;
    const gap = (span.left - before.right) / Math.max(span.size, before.size);
    if (gap > COLUMN_GAP) return `\t${span.text}`;
    if (gap > WORD_GAP) return ` ${span.text}`;
    const shift = shiftOf(span, before);
    if (shift) return markShifted(before.text, span.text, shift);
    // A note's number, and then the note.
    const followsMark = shiftOf(before, span) === "raised" && /^[\p{L}\d]/u.test(span.text);
    return followsMark ? ` ${span.text}` : span.text;
  });
  const text = texts
    .join("")
    .replace(/ *\t[ \t]*/g, "\t")
    .replace(/ {2,}/g, " ")
    .trim();
  return isMixed ? toReadingOrder(text, isPageRightToLeft) : text;
}

function shiftOf(span: TextSpan, base: TextSpan): "raised" | "lowered" | undefined {
  const offset = (span.y - base.y) / base.size;
  if (span.size > SHIFTED.size * base.size || Math.abs(offset) < SHIFTED.offset) return undefined;
  return offset > 0 ? "raised" : "lowered";
}
