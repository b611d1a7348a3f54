/** A part of a text, from `start` up to but not including `end`. */
export interface TextRange {
  readonly start: number;
  readonly end: number;
}

/** Where a part that is not empty occurs in a text, without overlaps. */
export function placesOf(part: string, text: string): number[] {
  const places: number[] = [];
  for (let at = text.indexOf(part); at >= 0; at = text.indexOf(part, at + part.length)) places.push(at);
  return places;
}

/** Overwrites the spans, which must be in order, or else the whole text with spaces. No position changes. */
export function blank(text: string, spans: readonly TextRange[] = [{ start: 0, end: text.length }]): string {
  const parts = spans.map(({ start, end }, at) => text.slice(spans[at - 1]?.end ?? 0, start) + " ".repeat(end - start));
  return parts.join("") + text.slice(spans.at(-1)?.end ?? 0);
}
