import { isDeepStrictEqual } from "node:util";
import type { RunEvent, RunState } from "../../../actors/index.ts";
import { isUnderPolicies } from "../../features/safety/redaction.ts";
import type { Reply } from "../../models/model.ts";
import type { ChatAnswer } from "./answer.ts";
import { objectSoFar, ReplyDraft } from "./draft.ts";
import { countReplies, replyOf, turnOfCall } from "./journal.ts";

/**
 * The words of the run that speaks: the root, or the agent to which it has handed over. Deltas are only a draft, and
 * each reply is checked against the journal once it is stored. So every reader ends with the same words.
 */
export class Speaker {
  /** A fold of the journal. Replace it with a newer one before hearing an event that it `lacks`. */
  state: RunState;
  draft: ReplyDraft;
  readonly #answer: ChatAnswer;
  /** The model's text is JSON, and is shown as output that grows. */
  readonly #isStructured: boolean;
  /** The latest turn of the loop whose calls have begun. */
  #turn = 0;
  /** A model has replied since the latest delta or call. */
  #hasReplied = false;
  /** The texts that came from the journal. A late reader's first delta is the text so far, which begins with them. */
  #unheard = "";
  /** The text so far may have been taken back since, so there is no telling where this reply begins in it. */
  #isUnsure = false;
  /** This reply's text is left to the journal. */
  #isMuted = false;

  constructor(state: RunState, answer: ChatAnswer, isStructured: boolean) {
    this.state = state;
    this.draft = new ReplyDraft(answer);
    this.#answer = answer;
    this.#isStructured = isStructured;
  }

  lacks(event: RunEvent): boolean {
    const { state } = this;
    if (state.standing.stage.final) return false;
    if (event.type === "text.delta") return this.#hasReplied;
    if (event.type === "child.started") return true;
    const turn = "callId" in event ? turnOfCall(event.callId) : undefined;
    return turn !== undefined && turn > this.#turn && !replyOf(state, turn)?.toolCalls.length;
  }

  /** Gives a reply, with its turn, at the first event of one of its calls: by then it has passed the policies. */
  hear(event: RunEvent): { turn: number; reply: Reply } | undefined {
    switch (event.type) {
      case "text.delta":
        return void this.#hearText(event.text);
      case "reasoning.delta":
        // Policies do not read the reasoning that is stored, so history could not show it.
        return void (isUnderPolicies(this.state) || this.draft.write("reasoning", event.text));
      case "reasoning.reset":
        return void this.draft.retract(["reasoning"]);
      case "text.reset":
        this.#isMuted = false;
        this.#hasReplied &&= !this.draft.hasText;
        this.#isUnsure = this.#unheard !== "";
        return void this.draft.retract(["text", "output"]);
      case "model.retried":
      case "model.switched":
        this.#isUnsure = this.#unheard !== "";
        return undefined;
      case "model.finished":
        this.#hasReplied = true;
        return undefined;
      // A new walk begins its text anew, and asks again for a reply that was not stored.
      case "run.status":
      case "run.recovered":
      case "run.retried":
        if (event.type === "run.status" && event.status !== "RUNNING") return undefined;
        this.#unheard = "";
        this.#isUnsure = this.#isMuted = false;
        return void (this.#hasReplied || this.draft.retract(["reasoning", "text", "output"]));
      default:
        return "callId" in event ? this.#showReply(turnOfCall(event.callId) ?? 0) : undefined;
    }
  }

  showAnswer(output: unknown): void {
    const { draft, state } = this;
    const last = replyOf(state, countReplies(state));
    const said = this.#isStructured ? objectSoFar(last?.text ?? "") : last?.text;
    // The reasoning of an answer that has been rewritten may tell what was taken out.
    const isAsSaid = last?.toolCalls.length === 0 && isKeptIn(output, said);
    if (isAsSaid || !this.#isStructured) draft.complete("reasoning", (isAsSaid && last.reasoning) || "");
    if (typeof output === "string" && !this.#isStructured) return draft.complete("text", output);
    draft.retract(["text"]);
    if (output !== undefined) draft.showOutput(output);
  }

  #showReply(turn: number): { turn: number; reply: Reply } | undefined {
    const reply = turn > this.#turn && replyOf(this.state, turn);
    if (!reply) return undefined;
    this.#isUnsure ||= turn > this.#turn + 1 && this.#unheard !== "";
    this.#turn = turn;
    this.#hasReplied = this.#isMuted = false;
    if (!this.draft.hasText) this.#unheard += reply.text;
    this.draft.retract(["output"]);
    this.draft.complete("reasoning", reply.reasoning ?? "");
    this.draft.complete("text", reply.text);
    this.draft = new ReplyDraft(this.#answer);
    return { turn, reply };
  }

  #hearText(delta: string): void {
    const unheard = this.#unheard;
    // A reply that is stored already comes whole, with its reasoning before it.
    const isStored = this.#hasReplied && !this.draft.hasText && replyOf(this.state, this.#turn + 1) !== undefined;
    this.#isMuted ||= isStored || this.#isUnsure || !delta.startsWith(unheard);
    this.#hasReplied = this.#isUnsure = false;
    this.#unheard = "";
    if (this.#isMuted) return;
    if (this.#isStructured) this.draft.writeJson(delta.slice(unheard.length));
    else this.draft.write("text", delta.slice(unheard.length));
  }
}

/** A schema may add defaults to what was said, and drop its nulls. */
function isKeptIn(output: unknown, said: unknown): boolean {
  if (typeof said !== "object" || said === null) return isDeepStrictEqual(said, output);
  return Object.entries(said).every(([name, value]) => value === null || isKeptIn(Object(output)[name], value));
}
