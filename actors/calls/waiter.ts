import { isDeepStrictEqual } from "node:util";
import type { ErrorInfo } from "../../machines/error.ts";
import type { Question } from "../journal/entries.ts";
import { nextQuestionId, type Wait } from "../journal/waits.ts";
import type { RunContext } from "../steps/run-context.ts";

/** What a function asks to wait for. */
export interface WaitRequest extends Omit<Question, "id"> {
  /** Tells apart the waits of one kind and name. */
  readonly place?: number;
  /** Why a signal cannot be received, if it cannot. */
  refusalOf?(answer: unknown): ErrorInfo | undefined;
  /** What the function is given for an answer. */
  resultOf?(answer: unknown): unknown;
}

/** A replay ends its waits in the order in which they ended. So none may end by the clock, though its date has passed. */
const HELD_MS = 86_400_000;

/** One wait's dealings with the journal. */
export class Waiter {
  readonly request: WaitRequest;
  readonly #holder: { readonly context: RunContext };
  readonly #call: string;
  readonly #name: string;

  constructor(holder: { readonly context: RunContext }, call: string, request: WaitRequest) {
    const { kind, tool, place } = request;
    this.request = request;
    this.#holder = holder;
    this.#call = call;
    this.#name = `${call}:${kind}:${encodeURIComponent(tool.toWellFormed())}${place === undefined ? "" : `:${place}`}`;
  }

  /** A function that is kept through a pause goes on in another. */
  get #context(): RunContext {
    return this.#holder.context;
  }

  get stored(): Wait | undefined {
    return this.#context.run.waits.byName.get(this.#name);
  }

  get answer(): unknown {
    return this.#context.codec.decode(this.stored?.asked?.answer);
  }

  /** An approval is of what was shown. */
  get hasOtherArgs(): boolean {
    return this.request.kind === "approval" && this.#differsFrom(this.stored?.asked?.question);
  }

  #differsFrom(shown: Question | undefined): boolean {
    const { codec } = this.#context;
    return shown?.args !== undefined && !isDeepStrictEqual(codec.decode(shown.args), codec.decode(this.request.args));
  }

  /** Puts the question, unless it stands. It keeps the times that it was first given, unless it now asks something else. */
  put(): void {
    const { stored } = this;
    if (stored?.asked) return;
    const { place, refusalOf, resultOf, ...question } = this.request;
    let { wakeAt } = stored?.question ?? question;
    if (wakeAt !== undefined && this.#context.sandbox?.past) wakeAt = Math.max(wakeAt, Date.now() + HELD_MS);
    const { expiresAt } = stored && !this.#differsFrom(stored.question) ? stored.question : question;
    const id = nextQuestionId(this.#name, stored);
    this.#context.add({ type: "wait.started", call: this.#call, question: { ...question, id, wakeAt, expiresAt } });
  }

  /** Journals that the answer has been taken up, and says whether the function can be given it. */
  end(): boolean {
    const context = this.#context;
    const reason = this.request.refusalOf?.(this.answer);
    const refusal = reason && context.shownError(reason);
    context.add({ type: "wait.ended", id: (this.stored as Wait).question.id, refusal });
    // Its sender has been told that it was stored.
    if (refusal) context.log.warn({ runId: context.run.id, error: refusal.message }, "signal dropped");
    return !refusal;
  }
}

export function withdraw(context: RunContext, waits: readonly (Wait | undefined)[]): void {
  const ids = waits.flatMap((wait) => wait?.asked?.question.id ?? []);
  if (ids.length > 0) context.add({ type: "wait.withdrawn", ids });
}
