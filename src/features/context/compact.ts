import type { Message } from "../../models/model.ts";
import { tokensOf, tokensOfAll } from "../../models/tokens.ts";
import { CompactLoop, type Slices } from "./compact-loop.ts";
import { type LayerName, layerOf, thinned } from "./layers.ts";

/** Memories, and passages too, give way before any turn does if they take more than this share of the room. */
export const FOUND_SHARE = 1 / 4;
/** A change to a request's start loses the provider's cache, so old turns go in steps of this share of the room. */
const TURNS_STEP = 1 / 2;
/** As the current turn's loop grows, memories and passages make way for it in steps of this share. */
const LOOP_STEP = 1 / 4;

/** Makes one growing conversation fit. It asks no model: the same messages and room always give the same request. */
export class Compactor {
  readonly #earlierTurns: readonly (readonly Message[])[];
  readonly #earlier: ReadonlySet<Message>;
  /** Layers and earlier turns, which may be left out, each with how many messages of the loop come before it. */
  readonly #extras: [message: Message, place: number][] = [];
  readonly #loop = new CompactLoop();
  #extraTokens = 0;
  #systemTokens = 0;
  #count = 0;

  constructor(earlierTurns: readonly (readonly Message[])[]) {
    this.#earlierTurns = earlierTurns;
    this.#earlier = new Set(earlierTurns.flat());
  }

  /** Of the whole conversation. */
  get tokens(): number {
    return this.#extraTokens + this.#loop.tokens;
  }

  /** Takes in the messages that it has not seen. */
  follow(messages: readonly Message[]): this {
    for (; this.#count < messages.length; this.#count++) {
      const message = messages[this.#count] as Message;
      if (this.#earlier.has(message) || layerOf(message)) {
        this.#extras.push([message, this.#count - this.#extras.length]);
        this.#extraTokens += tokensOf(message);
      } else this.#loop.add(message);
      if (message.role === "system") this.#systemTokens += tokensOf(message);
    }
    return this;
  }

  /** Gives up what matters least first. If nothing fits in `room`, the result is the smallest request possible. */
  fit(room: number): { readonly tokens: number; messages(): Message[] } {
    const draft = new PartialPrompt(this.#extras.map(([message]) => message));
    const { tokens, promptTokens } = this.#loop;
    const forExtras = room - promptTokens - roundUp(tokens - promptTokens, (room - promptTokens) * LOOP_STEP);
    draft.thin("passages", forExtras, room * FOUND_SHARE);
    draft.thin("recalled", forExtras, room * FOUND_SHARE);
    // The step leaves the input out, so that it is the same in the session's next turn.
    const step = (room - this.#systemTokens) * TURNS_STEP;
    draft.drop(this.#earlierTurns.slice(0, -1), roundUp(draft.tokens + tokens - room, step));
    if (draft.tokens + tokens > room) {
      for (const name of ["passages", "recalled", "reasoning"] as const) draft.thin(name, forExtras);
      draft.drop(this.#earlierTurns.slice(-1), draft.tokens + tokens - room);
    }
    for (const name of ["summary", "learnings", "profile"] as const)
      if (!this.#loop.canFit(room - draft.tokens)) draft.thin(name, 0);

    const loop = this.#loop.fit(room - draft.tokens);
    return { tokens: draft.tokens + loop.tokens, messages: () => this.#merge(loop, draft) };
  }

  /** Puts what is left of the extras back in their places. */
  #merge({ parts }: Slices, { kept }: PartialPrompt): Message[] {
    const messages = new Array<Message>(this.#count);
    let [length, placed, extras] = [0, 0, 0];
    const addExtras = (): void => {
      for (let extra = this.#extras[extras]; extra?.[1] === placed; extra = this.#extras[++extras]) {
        const message = kept.get(extra[0]);
        if (message) messages[length++] = message;
      }
    };
    for (const [list, from, to] of parts) {
      for (let index = from; index < to; index++, placed++) {
        if (extras < this.#extras.length) addExtras();
        messages[length++] = list[index] as Message;
      }
    }
    addExtras();
    messages.length = length;
    return messages;
  }
}

function roundUp(tokens: number, step: number): number {
  return step > 0 ? Math.ceil(tokens / step) * step : tokens;
}

/** The layers and earlier turns of a request, while they are being thinned and dropped. */
class PartialPrompt {
  /** What is left of each. */
  readonly kept: Map<Message, Message | undefined>;
  tokens: number;

  constructor(messages: readonly Message[]) {
    this.kept = new Map(messages.map((message) => [message, message]));
    this.tokens = tokensOfAll(messages);
  }

  /** Drops at least `tokens`, in whole turns, so that no call is separated from its result. */
  drop(turns: readonly (readonly Message[])[], tokens: number): void {
    const room = this.tokens - tokens;
    for (const turn of turns) {
      if (this.tokens <= room) return;
      for (const message of turn) this.#replace(message, undefined);
    }
  }

  /** Thins the layers of one name, the oldest first, until all is within `room` or they are down to `leastTokens`. */
  thin(name: LayerName, room: number, leastTokens = 0): void {
    const layers = [...this.kept.keys()].filter((message) => layerOf(message) === name);
    const others = this.tokens - tokensOfAll(layers.flatMap((original) => this.kept.get(original) ?? []));
    for (const original of layers) {
      for (let now = this.kept.get(original); now && this.tokens > Math.max(room, others + leastTokens); ) {
        now = thinned(now);
        this.#replace(original, now);
      }
    }
  }

  #replace(original: Message, next: Message | undefined): void {
    const now = this.kept.get(original);
    if (!now) return;
    this.tokens += (next ? tokensOf(next) : 0) - tokensOf(now);
    this.kept.set(original, next);
  }
}
