import type { Automaton, AutomatonState } from "./automaton.ts";

/** Follows all the matches that may be forming in a growing text. Each character is read once. */
export class Frontier {
  readonly #automaton: Automaton;
  /** The earliest start of a match that has come to each state. The earliest come first. */
  #forming = new Map<AutomatonState, number>();
  /** The end of the text, for assertions to look back at. */
  #tail = "";
  #length = 0;

  constructor(automaton: Automaton) {
    this.#automaton = automaton;
  }

  /** Reads on, and gives the first place in the whole text at which more text could change what matches. */
  advance(piece: string): number {
    const { first, isUnicode, reachBack } = this.#automaton;
    const text = this.#tail + piece;
    const offset = this.#length - this.#tail.length;
    for (let at = this.#tail.length; at < text.length; ) {
      if (first && !this.#forming.has(first)) this.#forming.set(first, offset + at);
      this.#forming = stepOver(this.#forming, text, at);
      at += isUnicode && (text.codePointAt(at) as number) > 0xffff ? 2 : 1;
    }
    this.#tail = text.slice(-reachBack);
    this.#length += piece.length;
    return this.#forming.values().next().value ?? this.#length;
  }
}

function stepOver(forming: ReadonlyMap<AutomatonState, number>, text: string, at: number): Map<AutomatonState, number> {
  const after = new Map<AutomatonState, number>();
  const seen = new Set<AutomatonState>();
  for (const [from, start] of forming) {
    const open: (AutomatonState | undefined)[] = [from];
    while (open.length > 0) {
      const state = open.pop();
      if (!state || seen.has(state)) continue;
      seen.add(state);
      if (state.type === "fork") {
        for (const way of state.ways) open.push(way);
        continue;
      }
      state.test.lastIndex = at;
      if (!state.next || !state.test.test(text)) continue;
      if (state.type === "check") open.push(state.next);
      else if (!after.has(state.next)) after.set(state.next, start);
    }
  }
  return after;
}
