/** A part of a text, from `start` up to but not including `end`, in UTF-16 units as `slice` counts them. */
export interface Span {
  readonly start: number;
  readonly end: number;
  /** The kind of thing that it is, such as "EMAIL". Never the thing itself. */
  readonly label: string;
}

/** Text that nothing still to come can change the verdict on, with the matches in it. */
export interface Scanned {
  readonly text: string;
  readonly spans: readonly Span[];
}

/** Reads one text piece by piece. It keeps back the text from where a match may still be forming. */
export interface Scanner {
  push(piece: string): Scanned;
  /** The text is whole: gives all that was kept back. */
  end(): Scanned;
}

export function moved(spans: readonly Span[], by: number): Span[] {
  return spans.map(({ start, end, label }) => ({ start: start + by, end: end + by, label }));
}

/** Spans that overlap become one, with the label of the first. */
export function merged(spans: Span[]): Span[] {
  const apart: Span[] = [];
  for (const span of spans.sort((a, b) => a.start - b.start || b.end - a.end)) {
    const last = apart.at(-1);
    if (!last || last.end <= span.start) apart.push(span);
    else if (last.end < span.end) apart[apart.length - 1] = { ...last, end: span.end };
  }
  return apart;
}
