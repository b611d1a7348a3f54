import { blank } from "../../../base/text.ts";
import { type AnswerIssue, issueAt } from "./issue.ts";
import { piecesOf } from "./pieces.ts";
import { withoutLinks } from "./urls.ts";

/** A name, or a command's flag. */
const NAME = /(?<![\w-])--?[a-z][\w-]*|(?<!\w)[a-z_]\w*/gi;
const DECLARED = /\b(?:const|let|var|def|function|func|fn|class|for|as) +(\w+)|^[ \t]*(\w+) *:?=(?!=)|\b(\w+)\)? ?=>/gm;
export const INLINE_CODE = /`[^`\n]+`/g;
export const STRING =
  /(?:\b[bfru])?(?:"{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3}|(?<!\\)(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'))/g;
const COMMENT = /(?<!\S)(?:(?:\/\/|# |-- ).*|\/\*[\s\S]*?(?:\*\/|$))/;
const PROSE = new RegExp(`${COMMENT.source}|${STRING.source}|\`[^\`]*\``, "g");
/** The words of common languages, which no evidence needs to spell out. */
const COMMON = new Set(
  (
    "and as async await bool boolean break case catch class console const continue def default do elif else except " +
    "export false finally float fn for from func function if import in int is json len let log new nil none not null " +
    "number of or print range return self str string switch this throw true try undefined var void while with"
  ).split(" "),
);

/** Code is supported if each name that it uses, and does not itself declare, is in the evidence. It is never run. */
export function checkCode(answer: string, evidence: string): AnswerIssue[] {
  const snippets = piecesOf(answer).flatMap(({ kind, start, text }) => {
    // A block's first line names its language.
    if (kind === "block") return [{ start, code: text.replace(/^.*|[`~]{3}[`~]{0,9}$/g, (fence) => blank(fence)) }];
    return Array.from(text.matchAll(INLINE_CODE), ({ 0: code, index }) => ({
      start: start + index + 1,
      code: code.slice(1, -1),
    }));
  });
  if (snippets.length === 0) return [];
  const known = new Set(evidence.match(NAME));
  for (const { code } of snippets)
    for (const [, ...names] of code.matchAll(DECLARED)) known.add(names.find(Boolean) as string);

  return snippets.flatMap(({ start, code }) => {
    const bare = withoutLinks(code).replace(PROSE, (prose, at, whole) =>
      isName(prose, at, whole) ? prose : blank(prose),
    );
    return [...bare.matchAll(NAME)]
      .filter(([name]) => !known.has(name) && !COMMON.has(name.toLowerCase()))
      .map(({ 0: name, index }) => issueAt(start + index, name, "The evidence does not have this name."));
  });
}

/** Whether a string literal names a module, an option or a flag. Any other is the code's own data, and is not checked. */
function isName(string: string, at: number, code: string): boolean {
  if (!/^["']\S+$/.test(string)) return false;
  const [before, after] = [code.slice(Math.max(0, at - 16), at), code.charAt(at + string.length)];
  return (
    /\b(?:from|import|require) ?\(?$/.test(before) ||
    /^.--\w/.test(string) ||
    (after === ":" && /(?:^|[{,\s]\s|\{)$/.test(before))
  );
}
