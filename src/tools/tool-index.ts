import { shortened } from "../search/query.ts";
import { TextIndex } from "../search/text-index.ts";
import type { Tool } from "./tool.ts";

/** How many times a word in a tool's name is counted. */
const NAME_WEIGHT = 3;

/** Where one word ends within `camelCase`, `HTTPServer`, `listPDFs` or `s3Bucket`. */
const HUMP = /(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}(?!s\b)\p{Ll})|(?<=\p{L})(?=\d)|(?<=\d)(?=\p{L})/gu;
/** A word that may have humps. Names are in ASCII. */
const MIXED_WORD = /\b\w*?(?:[a-zA-Z][A-Z\d]|\d[a-zA-Z])\w*/g;

/** Such a word is read both whole and in parts, so that "GitHub" is found by "github" too. */
function withParts(text: string): string {
  return text.replace(MIXED_WORD, (word) => `${word} ${word.replace(HUMP, " ")}`);
}

/** Ranks tools by their names, descriptions and parameters' names. */
export class ToolIndex {
  /** By row. The index prefers the latest of equals, so the first tool is added last. */
  readonly #tools: readonly Tool[];
  readonly #texts = new TextIndex();

  constructor(tools: readonly Tool[]) {
    this.#tools = tools.toReversed();
    for (const { spec } of this.#tools) {
      const parameters = Object.keys(spec.inputSchema.properties ?? {}).join(" ");
      this.#texts.add(withParts(`${`${spec.name} `.repeat(NAME_WEIGHT)}${shortened(spec.description)} ${parameters}`));
    }
  }

  /** Up to `limit` of the eligible tools that share a word with the texts, best first. */
  find(texts: readonly string[], limit: number, isEligible: (tool: Tool) => boolean): Tool[] {
    const query = texts.map((text) => withParts(shortened(text))).join(" ");
    const toolAt = (row: number): Tool => this.#tools[row] as Tool;
    return this.#texts.find(query, limit, (row) => isEligible(toolAt(row))).map(toolAt);
  }
}
