import type { AST } from "@eslint-community/regexpp";
import libraries from "../../base/libraries.cts";

/** A repeat of more than this is followed as if it had no upper bound, which holds more back and never less. */
const MAX_COUNTED_REPEATS = 32;

/** A pattern that unfolds into more states than this is not followed. A list of 20,000 words fits. */
const MAX_STATES = 250_000;

/** The furthest that a lookbehind may reach, in characters, since so much text is searched again with each piece. */
const MAX_LOOKBEHIND = 1024;

/** A state takes a character, checks an assertion, or forks. `undefined` is the end of the pattern. */
type AutomatonState =
  | { readonly type: "take" | "check"; readonly test: RegExp; readonly next: AutomatonState | undefined }
  | { readonly type: "fork"; readonly branches: (AutomatonState | undefined)[] };

/** An NFA that follows every path of a pattern, and perhaps a few more. It tells a stream what must be held back. */
export interface Automaton {
  readonly first: AutomatonState | undefined;
  /** How many UTF-16 units before a place the pattern may look at. */
  readonly reachBack: number;
  readonly isUnicode: boolean;
}

class Unsupported extends Error {}

/** Gives nothing for a pattern whose reach cannot be told from its syntax. */
export function automatonOf({ source, flags }: RegExp): Automaton | undefined {
  const tests = new Map<string, RegExp>();
  let states = 0;
  let behind = 0;

  /** The engine itself says what a class or an assertion means under these flags. */
  function step(type: "take" | "check", raw: string, next: AutomatonState | undefined): AutomatonState {
    const test = tests.get(raw) ?? new RegExp(raw, `${flags.replace(/[dgy]/g, "")}y`);
    tests.set(raw, test);
    return { type, test, next };
  }

  function either(
    alternatives: readonly AST.Alternative[],
    next: AutomatonState | undefined,
  ): AutomatonState | undefined {
    return fork(alternatives.map(({ elements }) => elements.reduceRight((rest, item) => build(item, rest), next)));
  }

  function build(node: AST.Element, next: AutomatonState | undefined): AutomatonState | undefined {
    if (++states > MAX_STATES) throw new Unsupported();
    switch (node.type) {
      case "Group":
      case "CapturingGroup":
        return either(node.alternatives, next);
      case "Quantifier":
        return repeat(node, next);
      case "Assertion":
        // A lookahead reads on by itself, and the match is taken to go on whatever it finds.
        if (node.kind === "lookahead") return fork([either(node.alternatives, undefined), next]);
        if (node.kind === "lookbehind") behind = Math.max(behind, widthOf(node));
        return step("check", node.raw, next);
      case "Character": {
        const hex = node.value.toString(16);
        return step("take", node.value > 0xffff ? `\\u{${hex}}` : `\\u${hex.padStart(4, "0")}`, next);
      }
      default:
        return step("take", node.raw, next);
    }
  }

  function repeat({ element, min, max }: AST.Quantifier, next: AutomatonState | undefined): AutomatonState | undefined {
    let rest = next;
    if (max > MAX_COUNTED_REPEATS) {
      const branches = [next];
      rest = { type: "fork", branches };
      branches.push(build(element, rest));
    } else for (let count = min; count < max; count++) rest = fork([next, build(element, rest)]);
    for (let count = Math.min(min, MAX_COUNTED_REPEATS); count > 0; count--) rest = build(element, rest);
    return rest;
  }

  try {
    const tree = treeOf({ source, flags });
    const refuseIf = (isUnsupported: unknown): void => {
      if (isUnsupported) throw new Unsupported();
    };
    libraries.regexpp().visitRegExpAST(tree, {
      onBackreferenceEnter: refuseIf,
      onModifiersEnter: refuseIf,
      onClassStringDisjunctionEnter: refuseIf,
      onCharacterSetEnter: (set) => refuseIf(set.kind === "property" && set.strings),
    });
    const first = either(tree.alternatives, undefined);
    if (behind > MAX_LOOKBEHIND) return undefined;
    // One more character for `^` and `\b`, and two units to a character.
    return { first, reachBack: 2 * (behind + 1), isUnicode: /[uv]/.test(flags) };
  } catch {
    // Syntax that is newer than the parser is unsupported too.
    return undefined;
  }
}

/** Whether a pattern is made of assertions alone, such as `/(?=.*a)(?=.*b)/`, so that all its matches are empty. */
export function takesNothing(pattern: RegExp): boolean {
  const isEmpty = (node: AST.Pattern | AST.Element): boolean =>
    node.type === "Assertion" ||
    ("alternatives" in node && node.alternatives.every(({ elements }) => elements.every(isEmpty)));
  try {
    return isEmpty(treeOf(pattern));
  } catch {
    return false;
  }
}

function treeOf({ source, flags }: Pick<RegExp, "source" | "flags">): AST.Pattern {
  const mode = { unicode: flags.includes("u"), unicodeSets: flags.includes("v") };
  return new (libraries.regexpp().RegExpParser)().parsePattern(source, 0, source.length, mode);
}

function fork(branches: (AutomatonState | undefined)[]): AutomatonState | undefined {
  const open = branches.filter((branch) => branch !== undefined);
  return open.length > 1 ? { type: "fork", branches: open } : open[0];
}

/** The most characters that a part of a lookbehind can cover. */
function widthOf(node: AST.Element): number {
  if (node.type === "Assertion" && node.kind === "lookahead") throw new Unsupported();
  if (node.type === "Quantifier") return node.max * widthOf(node.element) || 0;
  if (!("alternatives" in node)) return node.type === "Assertion" ? 0 : 1;
  return Math.max(...node.alternatives.map(({ elements }) => elements.reduce((sum, item) => sum + widthOf(item), 0)));
}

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
        for (const branch of state.branches) open.push(branch);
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
