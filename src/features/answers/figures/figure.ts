/** Something that is written with digits, such as an amount, a date or a version. It is compared as a whole. */
export interface Figure {
  /** For a figure in the evidence: adds what it shows to be true. */
  addTo(known: Known): void;
  /** For a figure in an answer: whether the evidence supports it. */
  isIn(known: Known): boolean;
}

/** One way to write a figure. */
export interface Notation {
  readonly pattern: RegExp;
  /** `undefined` leaves the match to later notations. `match.input` is the line. */
  read(match: RegExpExecArray, lineBefore: string): Figure | undefined;
}

/** The kind of every number that the evidence gives with a unit, whichever unit that is. */
export const WITH_UNIT = "with unit";

/** The kind of all its other numbers: counts, years, ids and so on. */
export const UNITLESS = "unitless";

/** The kind of the unitless numbers that count nothing either, and so may have any unit. */
export const BARE = "bare";

/** A float holds this many digits. A longer number is an id. */
export const MAX_DIGITS = 15;

/** What the evidence shows: facts that must match exactly, and numbers of each kind. */
export class Known {
  readonly #facts = new Set<string>();
  readonly #numbers = new Map<string, number[]>();
  readonly #sorted = new Map<string, Float64Array>();

  add(...facts: readonly string[]): void {
    for (const fact of facts) this.#facts.add(fact);
  }

  has(...alternatives: readonly string[]): boolean {
    return alternatives.some((fact) => this.#facts.has(fact));
  }

  /** All must be added before any is asked for. */
  addNumber(kind: string, value: number): void {
    const numbers = this.#numbers.get(kind) ?? [];
    this.#numbers.set(kind, numbers);
    numbers.push(withoutFloatError(value));
  }

  /** With a unit or without. */
  hasValue(value: number): boolean {
    return this.hasNumber(UNITLESS, value) || this.hasNumber(WITH_UNIT, value);
  }

  hasNumber(kind: string, min: number, max = min): boolean {
    const sorted = this.#sorted.get(kind) ?? Float64Array.from(this.#numbers.get(kind) ?? []).sort();
    this.#sorted.set(kind, sorted);
    const least = withoutFloatError(min);
    let low = 0;
    for (let high = sorted.length; low < high; ) {
      const middle = (low + high) >>> 1;
      if ((sorted[middle] as number) < least) low = middle + 1;
      else high = middle;
    }
    return low < sorted.length && (sorted[low] as number) <= withoutFloatError(max);
  }
}

function withoutFloatError(value: number): number {
  return Number.isInteger(value) ? value : Number(value.toPrecision(MAX_DIGITS));
}

/** The words just before a match. */
export function textBefore({ input, index }: RegExpExecArray): string {
  return input.slice(Math.max(0, index - 32), index);
}

/** The words just after a match. */
export function textAfter({ 0: written, input, index }: RegExpExecArray): string {
  return input.slice(index + written.length, index + written.length + 32);
}

/** Begins a pattern, so that it cannot match in the middle of an amount or of another figure. */
export const START = String.raw`(?<![\d\p{Sc}]|\d[.,:])`;

/** For a pattern whose parts are named groups. */
export function notation(
  source: string,
  read: (parts: Record<string, string>, match: RegExpExecArray) => Figure | undefined,
): Notation {
  return { pattern: new RegExp(source, "giu"), read: (match) => read(match.groups as Record<string, string>, match) };
}
