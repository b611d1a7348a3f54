import { blank, type Doubt, doubtAt, piecesOf } from "../pieces.ts";
import { LINK } from "./urls.ts";

/** A name, or a command's flag. */
const NAME = /(?<![\w-])--?[a-z][\w-]*|(?<!\w)[a-z_]\w*/gi;
const DECLARED = /\b(?:const|let|var|def|function|func|fn|class|for|as) +(\w+)|^[ \t]*(\w+) *:?=(?!=)|\b(\w+)\)? ?=>/gm;
/** Comments and strings. A string of one word may be a module or an option, so it is checked. */
const PROSE = /(?<!\S)(?:\/\/|# ).*|"[^"\n]*"|'[^'\n]*'/g;
/** The words of common languages, which no evidence needs to spell out. */
const COMMON = new Set(
  (
    "and as async await bool boolean break case catch class console const continue def default do elif else except " +
    "export false finally float fn for from func function if import in int is json len let log new nil none not null " +
    "number of or print range return self str string switch this throw true try undefined var void while with"
  ).split(" "),
);

/** Code is supported if each name that it uses, and does not itself declare, is in the evidence. It is never run. */
export function checkCode(answer: string, evidence: string): Doubt[] {
  const snippets = piecesOf(answer).flatMap(({ kind, start, text }) => {
    // A block's first line names its language.
    if (kind === "block") return [{ start, code: text.replace(/.*/, blank) }];
    return Array.from(text.matchAll(/`[^`]+`/g), ({ 0: code, index }) => ({ start: start + index, code }));
  });
  if (snippets.length === 0) return [];
  const known = new Set(evidence.match(NAME));
  for (const { code } of snippets)
    for (const [, ...names] of code.matchAll(DECLARED)) known.add(names.find(Boolean) as string);

  return snippets.flatMap(({ start, code }) => {
    const bare = code.replace(LINK, blank).replace(PROSE, (prose) => (prose.includes(" ") ? blank(prose) : prose));
    return [...bare.matchAll(NAME)]
      .filter(([name]) => !known.has(name) && !COMMON.has(name.toLowerCase()))
      .map(({ 0: name, index }) => doubtAt(start + index, name, "The evidence does not have this name."));
  });
}
