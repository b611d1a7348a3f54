import type { Span } from "./span.ts";

export function patternRule(given: RegExp, label: string): { find(text: string): Span[] } {
  const pattern = new RegExp(given.source, `${given.flags.replace(/[dgy]/g, "")}g`);
  return {
    find: (text) =>
      [...text.matchAll(pattern)].flatMap(({ 0: match, index }) =>
        match ? { start: index, end: index + match.length, label } : [],
      ),
  };
}
