import { estimateTokenCount } from "tokenx";
import type { ContentPart, Message, ToolSpec } from "./model.ts";

/** What providers add around each message. */
const TOKENS_PER_MESSAGE = 4;
/** About what one image or page costs. Its size in bytes says little of that. */
const TOKENS_PER_ATTACHMENT = 1000;
/** No estimate comes to more than this for one character, so text this far under a budget need not be read. */
const MOST_TOKENS_PER_CHAR = 2;

const toolTexts = new WeakMap<readonly ToolSpec[], string>();

/** Measures a conversation that only grows, reading each message once, and only if it may be near the budget. */
export class TokenMeter {
  #seen = 0;
  #tokens = 0;
  #unread: string[] = [];
  #unreadChars = 0;

  constructor(tools: readonly ToolSpec[]) {
    if (tools.length === 0) return;
    const text = toolTexts.get(tools) ?? JSON.stringify(tools);
    toolTexts.set(tools, text);
    this.#add(text);
  }

  tokensIfOver(messages: readonly Message[], budget: number): number | undefined {
    for (const message of messages.slice(this.#seen)) {
      this.#tokens += TOKENS_PER_MESSAGE;
      if (typeof message.content === "string") this.#add(message.content);
      else for (const part of message.content) this.#addPart(part);
      if (message.role === "assistant")
        for (const call of message.toolCalls ?? []) this.#add(call.name + call.arguments);
    }
    this.#seen = messages.length;
    if (this.#tokens + this.#unreadChars * MOST_TOKENS_PER_CHAR <= budget) return undefined;

    for (const text of this.#unread.splice(0)) this.#tokens += estimateTokenCount(text);
    this.#unreadChars = 0;
    return this.#tokens > budget ? this.#tokens : undefined;
  }

  #addPart(part: ContentPart): void {
    if (part.type === "text") this.#add(part.text);
    else this.#tokens += TOKENS_PER_ATTACHMENT;
  }

  #add(text: string): void {
    this.#unread.push(text);
    this.#unreadChars += text.length;
  }
}
