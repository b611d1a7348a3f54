import MiniSearch from "minisearch";
import { stemmer } from "stemmer";
import type { Tool } from "./tool.ts";

/** Of a longer text only this much is read, half from each end, which is where people put what they want. */
const MAX_TEXT_CHARS = 2000;
/** How much more a word counts in a tool's name than in its description. */
const NAME_BOOST = 3;
/** How many words of queries are remembered with their matches. */
const MAX_REMEMBERED_WORDS = 20_000;

const UNSPACED = "\\p{scx=Han}\\p{scx=Hiragana}\\p{scx=Katakana}\\p{sc=Hangul}\\p{sc=Thai}";
/** A run of a script that has no spaces, or one word of `snake_case`, `camelCase`, `HTTPServer` or prose. */
const WORD = new RegExp(
  `((?:(?=[\\p{L}\\p{M}])[${UNSPACED}])+)|\\p{Lu}{2,}s?(?!\\p{Ll})|\\p{Lu}+(?!\\p{Ll})|\\p{Lu}?[\\p{Ll}\\p{M}]+|\\p{N}+|(?:(?![${UNSPACED}])[\\p{Lo}\\p{M}])+`,
  "gu",
);

/** Text without spaces is read as its characters and their pairs, which needs no dictionary. */
function wordsOf(text: string): string[] {
  const half = MAX_TEXT_CHARS / 2;
  const read = text.length > MAX_TEXT_CHARS ? `${text.slice(0, half)} ${text.slice(-half)}` : text;
  const words: string[] = [];
  WORD.lastIndex = 0;
  for (let match = WORD.exec(read); match; match = WORD.exec(read)) {
    if (match[1] === undefined) {
      words.push(match[0]);
      continue;
    }
    let previous = "";
    for (const character of match[1]) {
      words.push(character);
      if (previous) words.push(previous + character);
      previous = character;
    }
  }
  return words;
}

/** The tools that have a word, by their place in the list, and the word's score in each. */
interface Matches {
  readonly places: Uint32Array;
  readonly scores: Float32Array;
}

/**
 * Ranks tools by BM25. MiniSearch takes far longer than a whole run over a word that many tools have, so it is asked
 * once for each word, and a query only adds up its words' scores.
 */
export class ToolIndex {
  readonly #tools: readonly Tool[];
  readonly #search = new MiniSearch({
    fields: ["name", "description", "parameters"],
    tokenize: wordsOf,
    processTerm: stemmer,
    searchOptions: { boost: { name: NAME_BOOST }, tokenize: (word) => [word] },
  });
  readonly #byWord = new Map<string, Matches | null>();
  readonly #byStem = new Map<string, Matches>();
  readonly #totals: Float32Array;

  constructor(tools: readonly Tool[]) {
    this.#tools = tools;
    this.#totals = new Float32Array(tools.length);
    for (const [id, { spec }] of tools.entries()) {
      const parameters = Object.keys(spec.inputSchema.properties ?? {}).join(" ");
      this.#search.add({ id, name: spec.name, description: spec.description, parameters });
    }
  }

  /** Up to `limit` of the eligible tools that share a word with the texts, best first. */
  find(texts: readonly string[], limit: number, isEligible: (tool: Tool) => boolean): Tool[] {
    const matched = new Set<Matches>();
    for (const text of texts) {
      for (const word of wordsOf(text)) {
        const matches = this.#matchesOf(word);
        if (matches) matched.add(matches);
      }
    }
    if (matched.size === 0) return [];

    const totals = this.#totals.fill(0);
    for (const { places, scores } of matched) {
      for (let i = 0; i < places.length; i++) (totals[places[i] as number] as number) += scores[i] as number;
    }
    const best: { tool: Tool; score: number }[] = [];
    let toBeat = 0;
    for (let place = 0; place < totals.length; place++) {
      const score = totals[place] as number;
      if (score <= toBeat) continue;
      const tool = this.#tools[place] as Tool;
      if (!isEligible(tool)) continue;
      let rank = Math.min(best.length, limit - 1);
      for (let above = best[rank - 1]; above && above.score < score; above = best[rank - 1]) best[rank--] = above;
      best[rank] = { tool, score };
      toBeat = best[limit - 1]?.score ?? 0;
    }
    return best.map(({ tool }) => tool);
  }

  #matchesOf(word: string): Matches | null {
    let matches = this.#byWord.get(word);
    if (matches !== undefined) return matches;
    const stem = stemmer(word);
    matches = this.#byStem.get(stem) ?? null;
    const results = matches ? [] : this.#search.search(word);
    if (results.length > 0) {
      matches = {
        places: Uint32Array.from(results, ({ id }) => id),
        scores: Float32Array.from(results, ({ score }) => score),
      };
      this.#byStem.set(stem, matches);
    }
    if (this.#byWord.size >= MAX_REMEMBERED_WORDS) this.#byWord.clear();
    // A piece of a string keeps the whole of it alive, and an input may be megabytes.
    this.#byWord.set(structuredClone(word), matches);
    return matches;
  }
}
