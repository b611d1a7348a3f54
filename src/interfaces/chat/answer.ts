import { type AnswerListener, type CallPart, type ChatPart, type DataPart, idWithin, type WordsPart } from "./parts.ts";

/** The parts of one run's answer, and whoever hears them change. */
export class ChatAnswer {
  readonly parts: ChatPart[] = [];
  readonly runId: string;
  readonly listener: AnswerListener | undefined;
  /** What comes next belongs to the latest step. */
  isStepOpen = false;
  /** When the event that is being heard happened. History hears all of a child's before its parent's next. */
  at = "";
  #steps = 0;
  #order = 0;

  constructor(runId: string, listener: AnswerListener | undefined) {
    this.runId = runId;
    this.listener = listener;
  }

  /** Gives the id of the open step, which it begins if there is none. */
  openStep(): string {
    const id = idWithin(this.runId, `step:${this.isStepOpen ? this.#steps : ++this.#steps}`);
    if (!this.isStepOpen) this.add({ type: "step", id });
    this.isStepOpen = true;
    return id;
  }

  add(part: Exclude<ChatPart, WordsPart>): void {
    if (part.type !== "step" && part.type !== "call") part.order = this.#nextOrder();
    this.parts.push(part);
    this.listener?.changed(part);
  }

  update<Part extends CallPart | DataPart>(part: Part, changes: Partial<Part>): void {
    Object.assign(part, changes, "output" in changes && { order: this.#nextOrder() });
    this.listener?.changed(part);
  }

  #nextOrder(): string {
    return `${this.at} ${String(++this.#order).padStart(9, "0")}`;
  }
}
