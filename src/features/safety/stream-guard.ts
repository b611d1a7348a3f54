import type { TextSink } from "../../models/ask.ts";
import type { Scanned, Scanner } from "./span.ts";
import { PLACEHOLDER_START, type Vault } from "./vault.ts";

/** One pass over a text, such as a policy's. */
export interface Filter {
  scan(): Scanner;
  /** The text with its matches replaced, or nothing if they block it. */
  rewrite(matched: Scanned): string | undefined;
}

/**
 * A sink that passes each reply through the filters in order, so that each reads what the one before it wrote.
 * Text goes on as soon as nothing that may follow can change it.
 */
export class StreamGuard implements TextSink {
  readonly #filters: readonly Filter[];
  readonly #sink: TextSink;
  /** One for each filter, from the start of a reply to its end. */
  #scanners: readonly Scanner[] | undefined;
  #isBlocked = false;

  constructor(filters: readonly Filter[], sink: TextSink) {
    this.#filters = filters;
    this.#sink = sink;
  }

  write(text: string): void {
    this.#pass(text, false);
  }

  end(isWhole: boolean): void {
    // What is held of a reply that was cut off may be most of a match.
    if (isWhole) this.#pass("", true);
    this.#forget();
    this.#sink.end?.(isWhole);
  }

  reset(): void {
    this.#forget();
    this.#sink.reset();
  }

  #forget(): void {
    this.#scanners = undefined;
    this.#isBlocked = false;
  }

  #pass(piece: string, isLast: boolean): void {
    if (this.#isBlocked) return;
    const text = this.#filter(piece, isLast);
    if (text) this.#sink.write(text);
    if (text !== undefined) return;
    this.#isBlocked = true;
    this.#sink.reset();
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

/** Turns placeholders back into their values on the way to a reader. It holds back only what may be half of one. */
export function restoring(sink: TextSink, vault: Vault, isJson: boolean): TextSink {
  const spell = isJson ? (value: string): string => JSON.stringify(value).slice(1, -1) : undefined;
  let held = "";
  const write = (text: string): void => {
    if (text) sink.write(vault.restoreText(text, spell));
  };
  return {
    write(piece) {
      const text = held + piece;
      held = (!vault.isEmpty && PLACEHOLDER_START.exec(text)?.[0]) || "";
      write(text.slice(0, text.length - held.length));
    },
    end() {
      write(held);
      held = "";
    },
    reset() {
      held = "";
      sink.reset();
    },
  };
}
