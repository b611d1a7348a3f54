import { Folder } from "../../fold.ts";
import { dateNotations } from "../figures/dates.ts";
import { ANY, type Figure, Known } from "../figures/figure.ts";
import { GROUPED_DIGITS, MARKER, TOKEN, VERSION } from "../figures/ids.ts";
import { quantityNotations } from "../figures/quantities.ts";
import { blank, type Doubt, doubtAt, piecesOf, type Span } from "../pieces.ts";
import { INLINE_CODE, STRING } from "./code.ts";
import { linksIn, withoutLinks } from "./urls.ts";

/** A table whose first column only counts its rows. */
const COUNTED_TABLE = /^\| *(?:#|no\.?|step|rank) *\|.*(?:\r?\n\|.*)+/gim;

/** A number, date, time, version or id is supported if the evidence has the same one, in any notation. */
export function checkNumbers(answer: string, evidence: string): Doubt[] {
  const known = new Known();
  readFigures(withoutLinks(evidence), (figure) => figure.tell(known));
  for (const { text } of linksIn(evidence)) {
    for (const [digits] of text.matchAll(/\d+/g)) known.addNumber(ANY, Number(digits));
    // A link may name an order, a version or a day, but it gives no amount.
    readFigures(text.replace(/(?<=[^\w.-])(?<!\d\/)(?=\d+(?![\w.-]|\/\d))/g, "#"), (figure) => figure.tell(known));
  }

  const folder = new Folder();
  const unsupported: Span[] = [];
  readFigures(proseOf(answer), (figure, span) => figure.isIn(known) || unsupported.push(span), folder);
  return unsupported
    .sort((a, b) => a.start - b.start)
    .map((span) => folder.originOf(span))
    .map(({ start, end }) => doubtAt(start, answer.slice(start, end), "The evidence does not have this number."));
}

function proseOf(answer: string): string {
  const blocks = piecesOf(answer).filter(({ kind }) => kind === "block");
  return withoutLinks(blank(answer, blocks))
    .replace(INLINE_CODE, (code) => code.replace(STRING, (string) => blank(string)))
    .replace(COUNTED_TABLE, (table) => table.replace(/^\| *\d+ *(?=\|)/gm, (cell) => blank(cell)));
}

/** The notations take their turns at each line, and what one has read is hidden from the rest. */
function readFigures(text: string, found: (figure: Figure, span: Span) => void, folder = new Folder()): void {
  let label = "";
  const notations = [TOKEN, ...dateNotations(), MARKER, GROUPED_DIGITS, VERSION, ...quantityNotations(() => label)];
  // Chinese parts a list with a full-width comma. It marks thousands only among full-width digits.
  const folded = folder.fold(text.replace(/(?<![０-９])，|，(?![０-９]{3})/g, "、"));
  for (const { 0: line, index } of folded.matchAll(/.+/g)) {
    let unread = line;
    for (const { pattern, read } of notations) {
      const spans: Span[] = [];
      // Not `matchAll`, which copies the pattern for each line.
      for (let match = pattern.exec(unread); match; match = pattern.exec(unread)) {
        const figure = read(match);
        if (!figure) continue;
        const end = match.index + match[0].length;
        spans.push({ start: match.index, end });
        found(figure, { start: index + match.index, end: index + end });
      }
      unread = blank(unread, spans);
    }
    label = line;
  }
}
