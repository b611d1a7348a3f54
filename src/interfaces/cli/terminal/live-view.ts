import type { Run, RunEvent } from "../../../../actors/index.ts";
import { describeProgress, textOf } from "./describe.ts";
import { escapeControls, note } from "./output.ts";

/** At a terminal every line of the model's starts with this, so that none can pass for one of Troupe's. */
const GUTTER = "│ ";

/** Shows a run as it happens: the model's text on standard output, and its tools on standard error. */
export class LiveView {
  /** The text of the model's latest turn. */
  #turn = "";
  #isTurnOver = false;
  #isMidLine = false;
  /** A carriage return that ended a delta, and may be half of a line ending. */
  #held = "";

  show(event: RunEvent): void {
    // A child's text is for its parent, not for the reader.
    if (event.rootId !== undefined && event.type.startsWith("text.")) return;
    if (event.type === "text.delta") {
      if (this.#isTurnOver) this.endLine();
      this.#turn = (this.#isTurnOver ? "" : this.#turn) + event.text;
      this.#isTurnOver = false;
      return this.#write(event.text);
    }
    const line = event.type === "text.reset" ? "(the model starts again)" : describeProgress(event);
    if (line === undefined) return;
    this.#isTurnOver = true;
    this.endLine();
    note(line, "dim");
  }

  /** Prints an answer that was not streamed here: a tool gave it, or another process, or an earlier one. */
  finish({ output }: Run): void {
    this.endLine();
    if (output !== undefined && output !== this.#turn) this.#write(textOf(output));
    this.endLine();
  }

  endLine(): void {
    if (this.#isMidLine) this.#write("\n");
  }

  #write(text: string): void {
    const gutter = process.stdout.isTTY ? GUTTER : "";
    const whole = this.#held + text;
    this.#held = whole.endsWith("\r") ? "\r" : "";
    for (const piece of escapeControls(this.#held ? whole.slice(0, -1) : whole).match(/[^\n]*\n|[^\n]+/g) ?? []) {
      process.stdout.write(this.#isMidLine ? piece : gutter + piece);
      this.#isMidLine = !piece.endsWith("\n");
    }
  }
}
