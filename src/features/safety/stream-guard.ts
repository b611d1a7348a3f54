import type { Voice } from "../../models/ask.ts";
import type { Scanner, Settled } from "./span.ts";

/** One pass over a text, such as a policy's. */
export interface Filter {
  scan(): Scanner;
  /** The text with its matches replaced, or nothing if they block it. */
  rewrite(matched: Settled): string | undefined;
}

/**
 * A voice that passes each reply through the filters in order, so that each reads what the one before it wrote.
 * Text goes on as soon as nothing that may follow can change it.
 */
export class StreamGuard implements Voice {
  readonly #filters: readonly Filter[];
  readonly #voice: Voice;
  /** One for each filter, from the start of a reply to its end. */
  #scanners: readonly Scanner[] | undefined;
  #isBlocked = false;

  constructor(filters: readonly Filter[], voice: Voice) {
    this.#filters = filters;
    this.#voice = voice;
  }

  say(text: string): void {
    this.#pass(text, false);
  }

  end(isWhole: boolean): void {
    // What is held of a reply that was cut off may be most of a match.
    if (isWhole) this.#pass("", true);
    this.#forget();
    this.#voice.end?.(isWhole);
  }

  reset(): void {
    this.#forget();
    this.#voice.reset();
  }

  #forget(): void {
    this.#scanners = undefined;
    this.#isBlocked = false;
  }

  #pass(piece: string, isLast: boolean): void {
    if (this.#isBlocked) return;
    const text = this.#filter(piece, isLast);
    if (text) this.#voice.say(text);
    if (text !== undefined) return;
    this.#isBlocked = true;
    this.#voice.reset();
  }

  #filter(piece: string, isLast: boolean): string | undefined {
    this.#scanners ??= this.#filters.map((filter) => filter.scan());
    let text = piece;
    for (const [index, scanner] of this.#scanners.entries()) {
      const parts = isLast ? [scanner.push(text), scanner.end()] : [scanner.push(text)];
      text = "";
      for (const part of parts) {
        const rewritten = part.spans.length > 0 ? this.#filters[index]?.rewrite(part) : part.text;
        if (rewritten === undefined) return undefined;
        text += rewritten;
      }
    }
    return text;
  }
}
