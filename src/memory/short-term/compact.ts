import type { Message } from "../../models/model.ts";
import { tokensOf, tokensOfAll } from "../../models/tokens.ts";
import { type LayerName, layerOf, thinned } from "./layers.ts";
import { Loop, type Sized } from "./loop.ts";

/** Memories, and passages too, give way before any turn does if they take more than this share of the room. */
const FOUND_SHARE = 1 / 4;

/** Makes one growing conversation fit. It asks no model: the same messages and room always give the same request. */
export class Compactor {
  readonly #earlierTurns: readonly (readonly Message[])[];
  readonly #earlier: ReadonlySet<Message>;
  /** Layers and earlier turns, which may be left out, each with how many messages of the loop come before it. */
  readonly #extras: [message: Message, place: number][] = [];
  readonly #loop = new Loop();
  #extraTokens = 0;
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
    }
    return this;
  }

  /** Gives up what matters least first. What it gives is the smallest that it can make if that is still too large. */
  fit(room: number): { readonly tokens: number; messages(): Message[] } {
    const draft = new Draft(
      this.#extras.map(([message]) => message),
      room - this.#loop.tokens,
    );
    draft.thin("passages", room * FOUND_SHARE);
    draft.thin("recalled", room * FOUND_SHARE);
    draft.drop(this.#earlierTurns.slice(0, -1));
    draft.thin("passages");
    draft.thin("recalled");
    draft.thin("reasoning");
    draft.drop(this.#earlierTurns.slice(-1));
    for (const name of ["summary", "profile"] as const) if (!this.#loop.canFit(room - draft.tokens)) draft.thin(name);

    const loop = this.#loop.fit(room - draft.tokens);
    return { tokens: draft.tokens + loop.tokens, messages: () => this.#weave(loop, draft) };
  }

  /** Puts what is left of the extras back in their places. */
  #weave({ parts }: Sized, { kept }: Draft): Message[] {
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

/** Messages from which things are taken for as long as they are too large. */
class Draft {
  /** What is left of each. */
  readonly kept: Map<Message, Message | undefined>;
  tokens: number;
  readonly #original: readonly Message[];
  readonly #room: number;

  constructor(messages: readonly Message[], room: number) {
    this.kept = new Map(messages.map((message) => [message, message]));
    this.tokens = tokensOfAll(messages);
    this.#original = messages;
    this.#room = room;
  }

  /** Whole turns only, so that no call is parted from its result. */
  drop(turns: readonly (readonly Message[])[]): void {
    for (const turn of turns) {
      if (this.tokens <= this.#room) return;
      for (const message of turn) this.#replace(message, undefined);
    }
  }

  thin(name: LayerName, downToTokens = 0): void {
    const original = this.#original.find((message) => layerOf(message) === name);
    if (!original) return;
    for (let now = this.kept.get(original); now && this.tokens > this.#room && tokensOf(now) > downToTokens; ) {
      now = thinned(now);
      this.#replace(original, now);
    }
  }

  #replace(original: Message, next: Message | undefined): void {
    const now = this.kept.get(original);
    if (!now) return;
    this.tokens += (next ? tokensOf(next) : 0) - tokensOf(now);
    this.kept.set(original, next);
  }
}
