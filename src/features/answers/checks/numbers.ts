import { Folder } from "../../../base/fold.ts";
import { blank, type TextRange } from "../../../base/text.ts";
import { dateNotations } from "../figures/dates.ts";
import { type Figure, Known, type Notation } from "../figures/figure.ts";
import { GROUPED_DIGITS, ID, MARKER, TOKEN, VERSION } from "../figures/ids.ts";
import { FRACTION, IN_DIGITS, IN_WORDS } from "../figures/numerals.ts";
import { addCurrencies } from "../figures/quantity.ts";
import { currenciesIn } from "../figures/units.ts";
import { INLINE_CODE, STRING } from "./code.ts";
import { type AnswerIssue, issueAt } from "./issue.ts";
import { piecesOf } from "./pieces.ts";
import { linksIn, withoutLinks } from "./urls.ts";

/** A table whose first column only counts its rows. */
const COUNTED_TABLE = /^\| *(?:#|no\.?|step|rank) *\|.*(?:\r?\n\|.*)+/gim;

/** A number, date, time, version or id is supported if the evidence has the same one, in any notation. */
export function checkNumbers(answer: string, evidence: string): AnswerIssue[] {
  const wholes = [TOKEN, ...dateNotations(), MARKER, GROUPED_DIGITS, VERSION];
  const all = [...wholes, FRACTION, IN_DIGITS, IN_WORDS];
  const known = new Known();
  const add = (figure: Figure): void => figure.addTo(known);
  const prose = withoutLinks(evidence);
  readFigures(prose, all, add);
  addCurrencies(known, currenciesIn(prose));
  // A link may name an order, a version or a day, but it gives no amount.
  const links = linksIn(evidence)
    .map(({ text }) => text)
    .join("\n");
  readFigures(links, [...wholes, ID], add);

  const folder = new Folder();
  const unsupported: TextRange[] = [];
  readFigures(proseOf(answer), all, (figure, span) => figure.isIn(known) || unsupported.push(span), folder);
  return unsupported
    .sort((a, b) => a.start - b.start)
    .map((span) => folder.originOf(span))
    .map(({ start, end }) => issueAt(start, answer.slice(start, end), "The evidence does not have this number."));
}

function proseOf(answer: string): string {
  const blocks = piecesOf(answer).filter(({ kind }) => kind === "block");
  return withoutLinks(blank(answer, blocks))
    .replace(INLINE_CODE, (code) => code.replace(STRING, (string) => blank(string)))
    .replace(COUNTED_TABLE, (table) => table.replace(/^\| *\d+ *(?=\|)/gm, (cell) => blank(cell)));
}

/** Each line is read by the notations in order. What one has matched is hidden from those after it. */
function readFigures(
  text: string,
  notations: readonly Notation[],
  found: (figure: Figure, span: TextRange) => void,
  folder = new Folder(),
): void {
  let lineBefore = "";
  // A full-width comma separates the items of a Chinese list. It marks thousands only between full-width digits.
  const folded = folder.fold(text.replace(/(?<![０-９])，|，(?![０-９]{3})/g, "、"));
  for (const { 0: line, index } of folded.matchAll(/.+/g)) {
    let unread = line;
    for (const { pattern, read } of notations) {
      const spans: TextRange[] = [];
      // Not `matchAll`, which copies the pattern for each line.
      for (let match = pattern.exec(unread); match; match = pattern.exec(unread)) {
        const figure = read(match, lineBefore);
        if (!figure) continue;
        const end = match.index + match[0].length;
        spans.push({ start: match.index, end });
        found(figure, { start: index + match.index, end: index + end });
      }
      unread = blank(unread, spans);
    }
    lineBefore = line;
  }
}
