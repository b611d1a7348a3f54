import type { Voice } from "../../models/ask.ts";
import { PLACEHOLDER_START, type Vault } from "./vault.ts";

/** Turns placeholders back into their values on the way to a reader. It holds back only what may be half of one. */
export function restoring(voice: Voice, vault: Vault, isJson: boolean): Voice {
  const write = isJson ? (value: string): string => JSON.stringify(value).slice(1, -1) : undefined;
  let held = "";
  const say = (text: string): void => {
    if (text) voice.say(vault.restoreText(text, write));
  };
  return {
    say(piece) {
      const text = held + piece;
      held = (!vault.isEmpty && PLACEHOLDER_START.exec(text)?.[0]) || "";
      say(text.slice(0, text.length - held.length));
    },
    end() {
      say(held);
      held = "";
    },
    reset() {
      held = "";
      voice.reset();
    },
  };
}
