import { z } from "zod";
import { Folder, fold } from "../../../base/fold.ts";
import { validate } from "../../../base/validate.ts";
import { patternRule } from "../pattern.ts";
import type { Rule } from "../rule.ts";
import { asSeen } from "./as-seen.ts";

export interface WordsOptions {
  /** Default: false. */
  readonly caseSensitive?: boolean;
  /** False finds them inside longer words too, as scripts without spaces need. Default: true. */
  readonly wholeWords?: boolean;
}

/** The longest word or phrase. It bounds the work at each place in a text. */
const MAX_PHRASE_CHARS = 200;

const listSchema = z.array(z.string().trim().min(1).max(MAX_PHRASE_CHARS)).min(1);
const optionsSchema = z.strictObject({
  caseSensitive: z.boolean().default(false),
  wholeWords: z.boolean().default(true),
});

const WORD_CHARACTER = String.raw`[\p{L}\p{N}\p{M}]`;

/** Phrases that begin alike share a branch, so a long list costs little more than a short one. "" ends a phrase. */
type Trie = Map<string, Trie>;

/** Words and phrases, taken literally. A space stands for any white space, and the longest phrase wins. */
export function words(list: readonly string[], options: WordsOptions = {}): Rule {
  const phrases = validate(listSchema, list, "INVALID_DEFINITION", "rules.words() needs a list of words");
  const { caseSensitive, wholeWords } = validate(optionsSchema, options, "INVALID_DEFINITION", "rules.words()");
  const root: Trie = new Map();
  for (const phrase of new Set(phrases.flatMap(formsOf))) {
    let node = root;
    for (const character of [...phrase.replace(/\s+/g, " "), ""]) {
      const lower = character.toLowerCase();
      const key = caseSensitive || lower.length !== character.length ? character : lower;
      if (!node.has(key)) node.set(key, new Map());
      node = node.get(key) as Trie;
    }
  }
  const source = wholeWords ? `(?<!${WORD_CHARACTER})${sourceOf(root)}(?!${WORD_CHARACTER})` : sourceOf(root);
  return asSeen(patternRule(new RegExp(source, caseSensitive ? "u" : "iu"), "WORD"));
}

/** As it may stand in either reading of a text, with its accents joined to their letters or not. */
function formsOf(phrase: string): string[] {
  return [fold(phrase).trim(), new Folder({ keepsInvisible: true }).fold(phrase)]
    .filter((form) => form !== "")
    .flatMap((form) => [form, form.normalize("NFC"), form.normalize("NFD")]);
}

function sourceOf(node: Trie): string {
  const branches = [...node]
    .filter(([character]) => character !== "")
    .map(([character, rest]) => literal(character) + sourceOf(rest));
  if (node.has("")) branches.push("");
  return branches.length > 1 ? `(?:${branches.join("|")})` : branches.join("");
}

function literal(character: string): string {
  return character === " " ? String.raw`\s+` : character.replace(/[\\^$.*+?()[\]{}|/]/, "\\$&");
}
