import { type Element, isTag } from "domhandler";
import { DomUtils } from "htmlparser2";
import { isShown } from "./html-visibility.ts";
import type { Table } from "./section.ts";

/** As in browsers. */
const MAX_COLSPAN = 1000;

/** Pages and letters also use tables only to place things. */
export function isDataTable(table: Element): boolean {
  const rows = rowsOf(table);
  const isStructure = ({ name }: Element): boolean => /^(?:table|h[1-6])$/.test(name);
  if (rows.length < 2) return false;
  if (cellsOf(rows[0]).some(({ name }) => name === "th")) return true;
  const body = rows.slice(1).flatMap(cellsOf);
  return body.length >= rows.length && !DomUtils.existsOne(isStructure, body);
}

/** A merged cell's text is repeated in each place that it covers, so that every row is whole by itself. */
export function tableOf(table: Element, textOf: (cell: Element, copies: number) => string): Table {
  const rows = rowsOf(table).filter(isShown);
  const grid = rows.map((): string[] => []);
  for (const [y, row] of rows.entries()) {
    let x = 0;
    for (const cell of cellsOf(row).filter(isShown)) {
      while (grid[y]?.[x] !== undefined) x++;
      const width = Math.min(spanOf(cell.attribs.colspan), MAX_COLSPAN);
      const covered = grid.slice(y, y + spanOf(cell.attribs.rowspan));
      const text = textOf(cell, width * covered.length);
      for (const cells of covered) for (let at = x; at < x + width; at++) cells[at] = text;
      x += width;
    }
  }
  const depth = headerDepth(rows);
  const [top, body] = [grid.slice(0, depth), grid.slice(depth)];
  const nameOf = (x: number): string => [...new Set(top.map((cells) => cells[x]))].filter(Boolean).join(" ");
  return {
    header: Array.from({ length: Math.max(0, ...top.map(({ length }) => length)) }, (_, x) => nameOf(x)),
    rows: body.map((cells) => Array.from(cells, (cell = "") => cell)).filter((cells) => cells.some(Boolean)),
  };
}

/** The first row, and the second if the first has merged cells or both are marked as headers. */
function headerDepth([first, second, third]: readonly Element[]): number {
  const isMerged = cellsOf(first).some(({ attribs }) => spanOf(attribs.colspan) * spanOf(attribs.rowspan) > 1);
  const isMarked = cellsOf(second).every(({ name }) => name === "th");
  const hasDigits = /\d/.test(second ? DomUtils.textContent(second) : "");
  return third && (isMarked || (isMerged && !hasDigits)) ? 2 : 1;
}

function spanOf(attribute: string | undefined): number {
  return Math.max(Number.parseInt(attribute ?? "", 10) || 1, 1);
}

function rowsOf(parent: Element): Element[] {
  return parent.children.filter(isTag).flatMap((child) => (child.name === "tr" ? [child] : rowsOf(child)));
}

function cellsOf(row: Element | undefined): Element[] {
  return row?.children.filter(isTag).flatMap((child) => (/^t[dh]$/.test(child.name) ? [child] : cellsOf(child))) ?? [];
}
