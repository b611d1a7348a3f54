import type { TextRange } from "../../base/text.ts";
import { LINE_LEAD, type Piece, piecesOf } from "./checks/pieces.ts";

const MARK = "[unverified]";
const NOTHING_LEFT = "[Nothing in this answer could be verified.]";

/** Marks or removes each piece that an issue touches. It asks no model, so it can add nothing new. */
export function edit(answer: string, issues: readonly TextRange[], action: "mark" | "remove"): string {
  const flagged = new Uint8Array(answer.length);
  for (const { start, end } of issues) flagged.fill(1, start, end);
  const pieces = piecesOf(answer).filter(({ start, end }) => flagged.subarray(start, end).includes(1));
  return action === "mark" ? mark(answer, pieces) : remove(answer, pieces).trim() || NOTHING_LEFT;
}

function mark(answer: string, pieces: readonly Piece[]): string {
  const parts = pieces.map((piece, index) => answer.slice(pieces[index - 1]?.end ?? 0, piece.start) + marked(piece));
  return parts.join("") + answer.slice(pieces.at(-1)?.end ?? 0);
}

function marked({ kind, text }: Piece): string {
  // Before it, because the block may have no end.
  if (kind === "block") return `${MARK}\n${text}`;
  // Markdown does not show what follows a row's last cell.
  return kind === "row" && text.endsWith("|") ? `${text.slice(0, -1)}${MARK} |` : `${text} ${MARK}`;
}

/** A line that loses all its words goes too, with its bullet. */
function remove(answer: string, pieces: readonly Piece[]): string {
  const lines: string[] = [];
  let line = "";
  let isCut = false;
  const endLine = (): void => {
    if (!isCut) lines.push(line);
    else if (line.replace(LINE_LEAD, "").trim()) lines.push(line.trimEnd());
  };
  for (let index = 0; index <= pieces.length; index++) {
    const between = answer.slice(pieces[index - 1]?.end ?? 0, pieces[index]?.start);
    const [rest = "", ...others] = between.split("\n");
    line += index > 0 ? rest.trimStart() : rest;
    for (const next of others) {
      endLine();
      line = next;
      isCut = false;
    }
    isCut ||= index < pieces.length;
  }
  endLine();
  return lines.join("\n");
}
