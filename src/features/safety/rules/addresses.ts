import { isIP } from "node:net";
import { type PatternMatch, patternRule } from "../pattern.ts";
import type { Rule } from "../rule.ts";
import { asSeen } from "./as-seen.ts";

// Only scripts that put spaces between words: in the others, a match would swallow the sentence around it.
const LETTER = String.raw`\p{sc=Latin}\p{sc=Cyrillic}\p{sc=Greek}\p{M}`;
const LOCAL = String.raw`[${LETTER}\d_%+\-]`;
const DOMAIN = String.raw`(?:[${LETTER}\d\-]{1,63}\.){1,8}(?:xn--[a-z\d\-]{1,59}|[${LETTER}]{2,63})`;
const EMAIL = String.raw`${LOCAL}[${LETTER}\d_%+\-.']{0,63}@${DOMAIN}`;

const V4 = String.raw`\d{1,3}(?:\.\d{1,3}){3}`;
const V6 = String.raw`(?:[\da-f]{0,4}:){2,8}(?:${V4}|[\da-f]{1,4})?`;
const IP = String.raw`(?<![a-z\d]|\d\.)(?:${V6}|${V4})(?![a-z\d]|\.\d)`;

export function email(): Rule {
  return asSeen(patternRule(new RegExp(EMAIL, "u"), "EMAIL"));
}

/** IPv4 and IPv6 addresses. */
export function ip(): Rule {
  return asSeen(patternRule(new RegExp(IP, "i"), "IP", addressLength));
}

function addressLength({ value, before }: PatternMatch): number {
  // Without a digit it is more likely code, such as `a::b`.
  if (!/\d/.test(value) || (!value.includes(":") && /version(?: is|["':= ]*) ?$/i.test(before))) return 0;
  // What follows the last colon may be a port, or the rest of the sentence.
  return [value, value.replace(/:\d*$/, "")].find((address) => isIP(address))?.length ?? 0;
}
