import { patternRule } from "../pattern.ts";
import type { Rule } from "../rule.ts";
import { asSeen } from "./as-seen.ts";

/** Each is tried only at the start of a word, so that no run of characters is read again and again. */
const TOKENS = [
  /sk-[\w-]{20,}/, // OpenAI, Anthropic
  /(?:[sr]k_(?:live|test)|whsec)_[A-Za-z\d]{16,}/, // Stripe
  /(?:AKIA|ASIA)[A-Z\d]{16}/, // AWS key ids
  /gh[pousr]_[A-Za-z\d]{36,}|github_pat_\w{22,}/,
  /glpat-[\w-]{20,}/, // GitLab
  /(?:xox[abeprs]|xapp)-[A-Za-z\d-]{10,}/, // Slack
  /AIza[\w-]{35,}/, // Google
  /(?:npm|hf)_[A-Za-z\d]{30,}/, // npm, Hugging Face
  /SG\.[\w-]{22}\.[\w-]{43}/, // SendGrid
  /eyJ[\w-]{8,}\.[\w-]{2,}\.[\w-]*/, // JSON Web Tokens
];

const IN_CONTEXT = [
  /(?<=[Bb]earer )[\w.~+/-]{20,}=*/,
  /(?<=:\/\/)[^\s:@/]{0,128}:[^\s@/]{1,256}(?=@)/, // user:password in a URL
  // A key that has lost its last line is still a key.
  /-----BEGIN [A-Z ]{0,16}PRIVATE KEY(?: BLOCK)?-----[^-]*(?:-[^-]+)*(?:-----END [A-Z ]{1,32}-----)?/,
];

/** Keys and tokens that show what they are by their form. */
export function secrets(): Rule {
  const anyOf = (patterns: readonly RegExp[]): string => patterns.map(({ source }) => source).join("|");
  return asSeen(patternRule(new RegExp(String.raw`(?<![\w-])(?:${anyOf(TOKENS)})|${anyOf(IN_CONTEXT)}`), "SECRET"));
}
