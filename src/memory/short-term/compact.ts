import type { Message } from "../../models/model.ts";
import { tokensOf, tokensOfAll } from "../../models/tokens.ts";
import { isLayer, type LayerName, thinned } from "./layers.ts";
import { canShorten, shorten } from "./shorten.ts";

/** Memories, and passages too, give way before any turn does if they take more than this share of the room. */
const FOUND_SHARE = 1 / 4;
/** What is kept of a result that the model has already acted on. */
const STUB_TOKENS = 60;
/** Shares come in steps of this many tokens, so that most are the same in the next request and need no new cut. */
const SHARE_STEP = 16;
/** This many of the largest messages get exact shares, and so use what the steps leave over. */
const EXACT_SHARES = 16;

const stubOf = shortener(STUB_TOKENS);
const leastOf = shortener(0);
const shareOf = shortener();

/**
 * Makes a conversation fit in `room` tokens, giving up what matters least first. What it gives is the smallest that
 * it can make if that is still too large. It asks no model: the same arguments always give the same messages.
 */
export function compact(
  messages: readonly Message[],
  earlierTurns: readonly (readonly Message[])[],
  room: number,
): readonly Message[] {
  const draft = new Draft(messages, room);
  draft.thin("passages", room * FOUND_SHARE);
  draft.thin("recalled", room * FOUND_SHARE);
  draft.drop(earlierTurns.slice(0, -1));
  draft.thin("passages");
  draft.thin("recalled");
  draft.thin("reasoning");
  draft.drop(earlierTurns.slice(-1));
  for (const name of ["summary", "profile"] as const) {
    const shortened = shortenLoop(draft.messages, room);
    if (tokensOfAll(shortened) <= room) return shortened;
    draft.thin(name);
  }
  return shortenLoop(draft.messages, room);
}

/** A request from which things are taken for as long as it is too large. */
class Draft {
  readonly #kept: Map<Message, Message | undefined>;
  readonly #original: readonly Message[];
  #excess: number;

  constructor(messages: readonly Message[], room: number) {
    this.#original = messages;
    this.#kept = new Map(messages.map((message) => [message, message]));
    this.#excess = tokensOfAll(messages) - room;
  }

  get messages(): Message[] {
    return this.#original.flatMap((message) => this.#kept.get(message) ?? []);
  }

  /** Whole turns only, so that no call is parted from its result. */
  drop(turns: readonly (readonly Message[])[]): void {
    for (const turn of turns) {
      if (this.#excess <= 0) return;
      for (const message of turn) this.#replace(message, undefined);
    }
  }

  thin(name: LayerName, downToTokens = 0): void {
    const original = this.#original.find((message) => isLayer(message, name));
    if (!original) return;
    for (let now = this.#kept.get(original); now && this.#excess > 0 && tokensOf(now) > downToTokens; ) {
      now = thinned(now);
      this.#replace(original, now);
    }
  }

  #replace(original: Message, next: Message | undefined): void {
    const now = this.#kept.get(original);
    if (!now) return;
    this.#excess += (next ? tokensOf(next) : 0) - tokensOf(now);
    this.#kept.set(original, next);
  }
}

/** No call of the current turn is ever left out: a model that cannot see that it has paid a refund pays it again. */
function shortenLoop(messages: readonly Message[], room: number): readonly Message[] {
  const latestRound = messages.findLastIndex(({ role }) => role === "assistant");
  let excess = tokensOfAll(messages) - room;
  const stubbed = messages.map((message, index) => {
    if (excess <= 0 || index >= latestRound || !canShorten(message)) return message;
    const stub = stubOf(message);
    excess -= tokensOf(message) - tokensOf(stub);
    return stub;
  });
  return excess <= 0 ? stubbed : shareOut(messages, room);
}

/** Each request of a long loop shortens the same messages again. */
function shortener(usualTokens = 0): (message: Message, tokens?: number) => Message {
  const known = new WeakMap<Message, { readonly tokens: number; readonly shortened: Message }>();
  return (message, tokens = usualTokens) => {
    const last = known.get(message);
    if (last?.tokens === tokens) return last.shortened;
    const shortened = shorten(message, tokens);
    known.set(message, { tokens, shortened });
    return shortened;
  };
}

/** Gives each message an equal share of the room. The smallest go first, and leave what they do not need to the rest. */
function shareOut(messages: readonly Message[], room: number): readonly Message[] {
  const bySize = messages.filter(canShorten).sort((a, b) => tokensOf(a) - tokensOf(b));
  // A reply with many calls has a size below which it cannot go, so that much is set aside for each message first.
  let spare =
    room - tokensOfAll(messages) + tokensOfAll(bySize) - tokensOfAll(bySize.map((message) => leastOf(message)));
  const shortened = new Map<Message, Message>();
  for (const [index, message] of bySize.entries()) {
    const floor = tokensOf(leastOf(message));
    const left = bySize.length - index;
    const step = left > EXACT_SHARES ? SHARE_STEP : 1;
    const next = shareOf(message, floor + Math.max(Math.floor(spare / left / step) * step, 0));
    spare -= tokensOf(next) - floor;
    shortened.set(message, next);
  }
  return messages.map((message) => shortened.get(message) ?? message);
}
