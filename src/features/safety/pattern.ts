import { type Automaton, automatonOf, Frontier } from "./automaton.ts";
import { moved, type Scanned, type Scanner, type Span } from "./span.ts";

/** How much of the text before a match its confirmation sees, in UTF-16 units. */
const CONTEXT_CHARS = 48;

export interface PatternMatch {
  readonly value: string;
  readonly before: string;
  /** What a lookahead has put in the group `after`. A stream waits for no more than the pattern reads. */
  readonly after: string;
}

/** How much of a match, from its start, is the real thing: 0 for none of it. */
export type Confirm = (candidate: PatternMatch) => number;

/** The matches that start from `from` and before `before`. */
type PatternSearch = (text: string, from: number, before: number) => Span[];

export interface PatternRule {
  readonly version: string;
  find(text: string): Span[];
  scan(): Scanner;
}

/** Every match counts, whatever the flags, except an empty one. */
export function patternRule(given: RegExp, label: string, confirm?: Confirm): PatternRule {
  const pattern = new RegExp(given.source, `${given.flags.replace(/[dgy]/g, "")}g`);
  const isUnicode = /[uv]/.test(pattern.flags);
  let followed: { readonly automaton: Automaton | undefined } | undefined;

  const search: PatternSearch = (text, from, before) => {
    const spans: Span[] = [];
    for (let at = from; at < before; ) {
      pattern.lastIndex = at;
      const match = pattern.exec(text);
      if (!match || match.index >= before) break;
      const start = match.index;
      const end = start + (confirm ? confirm(candidateOf(match)) : match[0].length);
      if (end > start) spans.push({ start, end, label });
      at = Math.max(end, at + 1, start + (isUnicode && (text.codePointAt(start) ?? 0) > 0xffff ? 2 : 1));
    }
    return spans;
  };

  return {
    version: `${label}:${pattern}`,
    find: (text) => search(text, 0, text.length),
    scan() {
      followed ??= { automaton: automatonOf(pattern) };
      return new PatternScanner(search, followed.automaton);
    },
  };
}

function candidateOf({ 0: value, input, index, groups }: RegExpExecArray): PatternMatch {
  return { value, before: input.slice(Math.max(0, index - CONTEXT_CHARS), index), after: groups?.after ?? "" };
}

/** The first half of a character, if the text ends before its second. */
export function halfAtEnd(text: string): string {
  return /[\ud800-\udbff]/.test(text.slice(-1)) ? text.slice(-1) : "";
}

/** Without an automaton, it keeps everything back until the end. */
class PatternScanner implements Scanner {
  readonly #search: PatternSearch;
  readonly #frontier: Frontier | undefined;
  readonly #reachBack: number;
  /** The end of what has been given out, for the pattern to look back at. */
  #behind = "";
  #held = "";
  #givenOut = 0;
  #half = "";

  constructor(search: PatternSearch, automaton: Automaton | undefined) {
    this.#search = search;
    this.#frontier = automaton && new Frontier(automaton);
    this.#reachBack = Math.max(automaton?.reachBack ?? 0, CONTEXT_CHARS);
  }

  push(piece: string): Scanned {
    const text = this.#half + piece;
    this.#half = halfAtEnd(text);
    const whole = text.slice(0, text.length - this.#half.length);
    this.#held += whole;
    return this.#settle((this.#frontier?.advance(whole) ?? 0) - this.#givenOut);
  }

  end(): Scanned {
    this.#held += this.#half;
    return this.#settle(this.#held.length);
  }

  /** Gives out `count` units of what is held, and the rest of a match that starts among them. */
  #settle(count: number): Scanned {
    // What is held is not touched while it only grows, or a long match would take quadratic time.
    if (count <= 0) return { text: "", spans: [] };
    const text = this.#behind + this.#held;
    const from = this.#behind.length;
    const spans = this.#search(text, from, from + count);
    const to = Math.max(from + count, spans.at(-1)?.end ?? 0);
    this.#behind = text.slice(Math.max(0, to - this.#reachBack), to);
    this.#held = text.slice(to);
    this.#givenOut += to - from;
    return { text: text.slice(from, to), spans: moved(spans, -from) };
  }
}
