import { outsidePlaceholders, rewrite } from "./apply.ts";
import type { Policy } from "./policy.ts";
import { moved, type Scanned, type Scanner } from "./span.ts";
import type { Filter } from "./stream-guard.ts";
import { PLACEHOLDER_START, type Vault } from "./vault.ts";

/** Whether a policy can do its work on an answer that is still being written. */
export function streams({ rule, action }: Policy): boolean {
  return rule.scan !== undefined && action !== "feedback";
}

/** What output policies that all stream do to a text. Their matches are recorded when the whole answer is read. */
export function filtersOf(policies: readonly Policy[], vault: Vault): Filter[] {
  return policies
    .filter(({ action }) => action !== "allow")
    .map((policy) => ({
      scan: () => keepingPlaceholdersWhole(policy.rule.scan?.() as Scanner, vault),
      rewrite({ text, spans: all }) {
        const spans = outsidePlaceholders(text, all, vault);
        if (spans.length > 0 && policy.action === "block") return undefined;
        return rewrite(text, spans, policy, "output", vault);
      },
    }));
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
