import type { TextSink } from "../../models/ask.ts";
import { outsidePlaceholders, rewrite } from "./apply.ts";
import type { Policy } from "./policy.ts";
import { moved, type Scanned, type Scanner } from "./span.ts";
import { PLACEHOLDER_START, type Vault } from "./vault.ts";

/**
 * Passes each reply through policies that all stream, in order, so that each reads what the one before it wrote.
 * Text goes on as soon as nothing that may follow can change it. Matches are recorded when the whole answer is read.
 */
export class StreamGuard implements TextSink {
  readonly #policies: readonly Policy[];
  readonly #vault: Vault;
  readonly #sink: TextSink;
  /** One for each policy, from the start of a reply to its end. */
  #scanners: readonly Scanner[] | undefined;
  #isBlocked = false;

  constructor(policies: readonly Policy[], vault: Vault, sink: TextSink) {
    this.#policies = policies.filter(({ action }) => action !== "allow");
    this.#vault = vault;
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
    this.#scanners ??= this.#policies.map(({ rule }) =>
      keepingPlaceholdersWhole(rule.scan?.() as Scanner, this.#vault),
    );
    let text = piece;
    for (const [index, scanner] of this.#scanners.entries()) {
      const policy = this.#policies[index] as Policy;
      const parts = isLast ? [scanner.push(text), scanner.end()] : [scanner.push(text)];
      text = "";
      for (const part of parts) {
        const spans = part.spans.length > 0 ? outsidePlaceholders(part.text, part.spans, this.#vault) : part.spans;
        if (spans.length > 0 && policy.action === "block") return undefined;
        text += spans.length > 0 ? rewrite(part.text, spans, policy, "output", this.#vault) : part.text;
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

/** Whether a policy can do its work on an answer that is still being written. */
export function canStream({ rule, action }: Policy): boolean {
  return rule.scan !== undefined && action !== "feedback";
}

/** A match within a placeholder does not count, and that can only be seen once the placeholder is whole. */
function keepingPlaceholdersWhole(scanner: Scanner, vault: Vault): Scanner {
  if (vault.isEmpty) return scanner;
  let held: Scanned = { text: "", spans: [] };
  const afterHeld = ({ text, spans }: Scanned): Scanned => ({
    text: held.text + text,
    spans: [...held.spans, ...moved(spans, held.text.length)],
  });
  return {
    push(piece) {
      const settled = scanner.push(piece);
      if (settled.text === "") return settled;
      const { text, spans } = afterHeld(settled);
      // One that has just closed waits too: by itself, a match of it would pass for a verdict on the whole text.
      const opening = PLACEHOLDER_START.exec(text.replace(/\]$/, ""))?.index ?? text.length;
      const later = spans.filter(({ end }) => end > opening);
      const cut = Math.min(opening, later[0]?.start ?? opening);
      held = { text: text.slice(cut), spans: moved(later, -cut) };
      return { text: text.slice(0, cut), spans: spans.slice(0, spans.length - later.length) };
    },
    end: () => afterHeld(scanner.end()),
  };
}
