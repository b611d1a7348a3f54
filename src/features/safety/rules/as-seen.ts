import { Folder, INVISIBLE } from "../../../base/fold.ts";
import { halfAtEnd, type PatternRule } from "../pattern.ts";
import { merged, moved, type Scanned, type Scanner, type Span } from "../span.ts";

/**
 * Has a rule read the text as a person sees it. An invisible character may be inside a value, or be all that separates it
 * from the word before, so a text that has one is read both without and with them.
 */
export function asSeen(rule: PatternRule): PatternRule {
  const read = (text: string, folder: Folder): Span[] => unfolded(rule.find(folder.fold(text)), folder);
  return {
    version: `seen:${rule.version}`,
    find(text) {
      const parted = INVISIBLE.test(text) ? read(text, new Folder({ keepsInvisible: true })) : [];
      return merged([...read(text, new Folder()), ...parted]);
    },
    scan: () => new SeenScanner(rule),
  };
}

function unfolded(spans: readonly Span[], folder: Folder): Span[] {
  return spans.map((span) => ({ ...folder.originOf(span), label: span.label }));
}

/** One way to read a stream. All that it gives counts from the start of the original text. */
class Reading {
  readonly #scanner: Scanner;
  readonly #folder: Folder;
  #length = 0;

  constructor(scanner: Scanner, folder: Folder) {
    this.#scanner = scanner;
    this.#folder = folder;
  }

  get settledTo(): number {
    return this.#folder.originOf({ start: this.#length, end: this.#length }).start;
  }

  push(piece: string): Span[] {
    return this.#take(this.#scanner.push(this.#folder.fold(piece)));
  }

  end(): Span[] {
    return this.#take(this.#scanner.end());
  }

  #take({ text, spans }: Scanned): Span[] {
    const from = this.#length;
    this.#length += text.length;
    return unfolded(moved(spans, from), this.#folder);
  }
}

class SeenScanner implements Scanner {
  readonly #rule: PatternRule;
  readonly #readings: Reading[];
  /** The text so far, until an invisible character calls for the second reading. */
  #history: string | undefined = "";
  #half = "";
  #held = "";
  #spans: Span[] = [];
  #givenOut = 0;
  #settledTo = 0;

  constructor(rule: PatternRule) {
    this.#rule = rule;
    this.#readings = [new Reading(rule.scan(), new Folder())];
  }

  push(piece: string): Scanned {
    const text = this.#half + piece;
    this.#half = halfAtEnd(text);
    this.#read(text.slice(0, text.length - this.#half.length));
    const settledTo = Math.min(...this.#readings.map((reading) => reading.settledTo));
    return settledTo > this.#settledTo ? this.#settle(settledTo) : { text: "", spans: [] };
  }

  end(): Scanned {
    this.#read(this.#half);
    for (const reading of this.#readings) this.#keep(reading.end());
    return this.#settle(this.#givenOut + this.#held.length);
  }

  #read(piece: string): void {
    if (this.#history !== undefined && INVISIBLE.test(piece)) {
      const second = new Reading(this.#rule.scan(), new Folder({ keepsInvisible: true }));
      // Up to here it finds what the first one has found.
      second.push(this.#history);
      this.#readings.push(second);
      this.#history = undefined;
    }
    if (this.#history !== undefined) this.#history += piece;
    this.#held += piece;
    for (const reading of this.#readings) this.#keep(reading.push(piece));
  }

  #keep(spans: readonly Span[]): void {
    for (const span of spans) this.#spans.push(span);
  }

  #settle(settledTo: number): Scanned {
    this.#settledTo = settledTo;
    const spans = merged(this.#spans);
    // A match that reaches further may yet be joined by one from the other reading.
    this.#spans = spans.filter(({ end }) => end > settledTo);
    const from = this.#givenOut;
    this.#givenOut = Math.min(settledTo, this.#spans[0]?.start ?? settledTo);
    if (this.#givenOut === from) return { text: "", spans: [] };
    const text = this.#held.slice(0, this.#givenOut - from);
    this.#held = this.#held.slice(text.length);
    return { text, spans: moved(spans.slice(0, spans.length - this.#spans.length), -from) };
  }
}
