import { blank, type TextRange } from "../../../base/text.ts";
import { type AnswerIssue, issueAt } from "./issue.ts";

/** Up to a space, a quote, the punctuation of Chinese and Japanese, or the next URL of a list. */
const REST = String.raw`(?:(?![,;]https?://)[^\s<>"\x60\]|“”‘’«»—…\u200b\u3000-\u3004\u3008-\u301f\uff01-\uff0f\uff1a-\uff20])+`;
const LINK = new RegExp(String.raw`(?<![a-z\d])(?:https?://|www\.)${REST}`, "gi");
/** Evidence often names a page without its scheme. */
const ADDRESS = new RegExp(String.raw`${LINK.source}|(?<![\w.@/-])[a-z][\w-]*\.[a-z]${REST}`, "gi");
/** Where a script without spaces may have gone on with the sentence. */
const NEXT_WORD = /(?<=[a-z\d])[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}]/iu;

interface FoundUrl extends TextRange {
  readonly text: string;
}

/** A URL is supported if the evidence has it. None is fetched. */
export function checkUrls(answer: string, evidence: string): AnswerIssue[] {
  const known = new Set<string>();
  for (const { start, text } of linksIn(evidence, ADDRESS)) {
    known.add(pageOf(text)).add(pageOf(withoutNextWords(text)));
    // It may be the first field of a row.
    if (start === 0 || evidence[start - 1] === "\n") known.add(pageOf(text.replace(/[,;].*/, "")));
  }
  return linksIn(answer)
    .filter(({ text }) => !known.has(pageOf(text)) && !known.has(pageOf(withoutNextWords(text))))
    .map(({ start, text }) => issueAt(start, text, "The evidence does not have this URL."));
}

export function linksIn(text: string, pattern = LINK): FoundUrl[] {
  return Array.from(text.matchAll(pattern), ({ 0: found, index }) => {
    // After a comma or a semicolon it is a field of a row, and ends at the next one.
    const separator = text.charAt(index - 1);
    const link = trimmed(/[,;]/.test(separator) ? (found.split(separator, 1)[0] as string) : found);
    return { start: index, end: index + link.length, text: link };
  });
}

/** Words that follow a link without a space stay. */
export function withoutLinks(text: string): string {
  const spans = linksIn(text).map(({ start, text }) => ({ start, end: start + withoutNextWords(text).length }));
  return blank(text, spans);
}

function withoutNextWords(link: string): string {
  const lastPart = link.lastIndexOf("/") + 1;
  const at = link.slice(lastPart).search(NEXT_WORD);
  return at < 0 ? link : link.slice(0, lastPart + at);
}

/** Without the punctuation of the sentence around it. */
function trimmed(found: string): string {
  let end = 0;
  for (let depth = 0; end < found.length; end++) {
    if (found[end] === "(") depth++;
    if (found[end] === ")" && --depth < 0) break;
  }
  while (end > 0 && ".,;:!?'*_~\\".includes(found.charAt(end - 1))) end--;
  // A citation, such as [1], whose closing bracket ended the match.
  return found.slice(0, end).replace(/[.,]?\[\^?\d{1,2}$/, "");
}

function pageOf(written: string): string {
  // As HTML and Markdown escape it.
  const address = written.replace(/&(?:amp|#0?38|#x26);/gi, "&").replace(/\\(?=[_*&()#~])/g, "");
  const url = /^https?:/i.test(address) ? address : `https://${address}`;
  if (!URL.canParse(url)) return address;
  const { host, pathname, searchParams } = new URL(url);
  searchParams.sort();
  return `${host}${pathname.replace(/\/$/, "").replace(/%[\da-f]{2}/gi, unescaped)}?${searchParams}`;
}

/** An escaped slash is not a slash, and a byte of a longer character is none by itself. */
function unescaped(code: string): string {
  return /%(?:2f|25|[89a-f])/i.test(code) ? code.toUpperCase() : decodeURIComponent(code);
}
