import { parse as parsePartialJson } from "partial-json";
import type { Run } from "../../../actors/index.ts";
import type { ChatAnswer } from "./answer.ts";
import { type DataPart, idWithin, type WordsPart } from "./parts.ts";

/** What is sent whole each time waits to grow by this share, so that the cost stays linear. */
const GROWTH = 1.1;

export class GrowingText {
  text = "";
  #sentLength = 0;

  /** Says whether it is worth sending again. */
  add(delta: string): boolean {
    this.text += delta;
    if (this.text.length < this.#sentLength * GROWTH) return false;
    this.#sentLength = this.text.length;
    return true;
  }
}

/** The reply that the model is writing. Nothing in it is sure until it has been checked against the journal. */
export class ReplyDraft {
  readonly #answer: ChatAnswer;
  #parts: { text?: WordsPart; reasoning?: WordsPart; output?: DataPart } = {};
  #json = new GrowingText();

  constructor(answer: ChatAnswer) {
    this.#answer = answer;
  }

  get hasText(): boolean {
    return this.#parts.text !== undefined || this.#json.text !== "";
  }

  write(type: WordsPart["type"], delta: string): void {
    if (delta === "") return;
    let part = this.#parts[type];
    if (!part) {
      const step = this.#answer.openStep();
      part = this.#parts[type] = { type, id: type === "text" ? step : `${step}:reasoning`, step, text: "" };
      this.#answer.parts.push(part);
    }
    part.text += delta;
    this.#answer.listener?.wrote(part, delta);
  }

  writeJson(delta: string): void {
    const output = this.#json.add(delta) && objectSoFar(this.#json.text);
    if (output) this.showOutput(output);
  }

  showOutput(data: unknown): void {
    if (this.#parts.output) return this.#answer.update(this.#parts.output, { data });
    this.#answer.openStep();
    this.#parts.output = { type: "output", id: idWithin(this.#answer.runId, "output"), data };
    this.#answer.add(this.#parts.output);
  }

  /** Makes it say what the journal does. */
  complete(type: WordsPart["type"], stored: string): void {
    if (!stored.startsWith(this.#parts[type]?.text ?? "")) this.retract([type]);
    this.write(type, stored.slice(this.#parts[type]?.text.length));
  }

  retract(types: readonly ("text" | "reasoning" | "output")[], run?: Run): void {
    const { parts, listener } = this.#answer;
    const gone = types.flatMap((type) => this.#parts[type] ?? []);
    for (const type of types) this.#parts[type] = undefined;
    if (types.includes("output")) this.#json = new GrowingText();
    for (const part of gone) parts.splice(parts.lastIndexOf(part), 1);
    if (gone.length > 0) listener?.retracted(gone, run);
  }
}

/** Nothing for other text, such as what the model says before a call. */
export function objectSoFar(json: string): unknown {
  try {
    return json.trimStart().startsWith("{") ? parsePartialJson(json) : undefined;
  } catch {
    return undefined;
  }
}
