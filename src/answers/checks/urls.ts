import { type Doubt, doubtAt } from "../pieces.ts";

export const LINK = /\b(?:https?:\/\/|www\.)[^\s<>"`\]|]+/gi;
/** Evidence often names a page without its scheme. */
const ADDRESS = new RegExp(`${LINK.source}|(?<![\\w.@/-])[a-z][\\w-]*\\.[a-z][^\\s<>"\`\\]|]+`, "gi");

/** A URL is supported if the evidence has it. None is fetched. */
export function checkUrls(answer: string, evidence: string): Doubt[] {
  const known = new Set(Array.from(evidence.matchAll(ADDRESS), ([found]) => pageOf(trimmed(found))));
  return Array.from(answer.matchAll(LINK), ({ 0: found, index }) =>
    doubtAt(index, trimmed(found), "The evidence does not have this URL."),
  ).filter(({ text }) => !known.has(pageOf(text)));
}

/** Without the punctuation of the sentence around it. */
function trimmed(found: string): string {
  let end = 0;
  for (let depth = 0; end < found.length; end++) {
    if (found[end] === "(") depth++;
    if (found[end] === ")" && --depth < 0) break;
  }
  while (end > 0 && ".,;:!?'*_。".includes(found.charAt(end - 1))) end--;
  return found.slice(0, end);
}

function pageOf(address: string): string {
  const url = /^https?:/i.test(address) ? address : `https://${address}`;
  if (!URL.canParse(url)) return address;
  const { host, pathname, search } = new URL(url);
  return host + pathname.replace(/\/$/, "") + search;
}
