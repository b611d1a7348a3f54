import type { Model, ModelContext, ModelReply } from "../../model.ts";

/** The tags of Qwen and DeepSeek, of Gemini, and of Mistral. */
const TAGS = [
  ["<think>", "</think>"],
  ["<thought>", "</thought>"],
  ["[THINK]", "[/THINK]"],
] as const;

/** Some chat templates put the opening tag in the prompt, so that the reply has only this. */
const LONE_CLOSE = "\n</think>\n";

/** Some servers leave reasoning at the start of the text, in tags. This moves it to `reasoning`. Later tags stay text. */
export function withReasoningSeparated(generate: Model["generate"]): Model["generate"] {
  return async (request, context) => {
    const splitter = new Splitter(context);
    const reply = await generate(request, {
      signal: context.signal,
      onText: (piece) => splitter.push(piece),
      onReasoning: (piece) => context.onReasoning?.(piece),
    });
    return splitter.finish(reply);
  };
}

/** Sorts pieces of text as they come. It holds back only what may be half of a tag. */
class Splitter {
  readonly #context: ModelContext;
  #stage: "start" | "reasoning" | "gap" | "text" = "start";
  #close = "";
  #held = "";

  constructor(context: ModelContext) {
    this.#context = context;
  }

  push(piece: string): void {
    if (this.#stage === "text") return this.#context.onText(piece);
    this.#held += piece;
    if (this.#stage === "start") this.#readStart();
    if (this.#stage === "reasoning") this.#readReasoning();
    if (this.#stage === "gap") {
      this.#held = this.#held.trimStart();
      if (this.#held) this.#beginText();
    }
  }

  finish(reply: ModelReply): ModelReply {
    if (this.#stage === "start" && this.#held) this.#beginText();
    const tags = tagsOf(reply.text);
    if (!tags) return reply;
    const [open, close] = tags;
    const rest = reply.text.trimStart().slice(open.length);
    const end = rest.indexOf(close);
    if (end < 0 && reply.finishReason === "stop") {
      // A whole answer that never closes the tag is about the tag.
      this.#context.onText(reply.text);
      return reply;
    }
    const reasoning = (reply.reasoning ?? "") + (end < 0 ? rest : rest.slice(0, end)).trim();
    const text = end < 0 ? "" : rest.slice(end + close.length).trimStart();
    return { ...reply, text, ...(reasoning && { reasoning }) };
  }

  #readStart(): void {
    const tags = tagsOf(this.#held);
    const start = this.#held.trimStart();
    if (tags) {
      this.#stage = "reasoning";
      this.#close = tags[1];
      this.#held = start.slice(tags[0].length);
    } else if (!TAGS.some(([open]) => open.startsWith(start))) this.#beginText();
  }

  #readReasoning(): void {
    const end = this.#held.indexOf(this.#close);
    const reasoning = this.#held.slice(0, end < 0 ? 1 - this.#close.length : end);
    this.#held = this.#held.slice(end < 0 ? reasoning.length : end + this.#close.length);
    if (end >= 0) this.#stage = "gap";
    if (reasoning) this.#context.onReasoning?.(reasoning);
  }

  #beginText(): void {
    this.#stage = "text";
    this.#context.onText(this.#held);
  }
}

function tagsOf(text: string): readonly [open: string, close: string] | undefined {
  const start = text.trimStart();
  const tags = TAGS.find(([open]) => start.startsWith(open));
  if (tags) return tags;
  const end = start.indexOf(LONE_CLOSE);
  return end >= 0 && !/<think>|```/.test(start.slice(0, end)) ? ["", LONE_CLOSE] : undefined;
}
