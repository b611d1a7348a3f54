import type { Message } from "../../models/model.ts";
import { tokensOf } from "../../models/tokens.ts";
import { canShorten, shorten } from "./shorten.ts";

/** What is kept of a result that the model has already acted on. */
const STUB_TOKENS = 60;

/** Stretches of other lists. Nothing is copied until the request is made. */
export interface Sized {
  readonly parts: readonly (readonly [messages: readonly Message[], from: number, to: number])[];
  /** An estimate. */
  readonly tokens: number;
}

/** A list of messages with each cut to one size. It follows the list as it grows, and cuts each message once. */
class Level {
  readonly #source: readonly Message[];
  readonly #tokens: number;
  readonly #messages: Message[] = [];
  /** At each place, the tokens of all the messages before it. */
  readonly #sums = [0];

  constructor(source: readonly Message[], tokens: number) {
    this.#source = source;
    this.#tokens = tokens;
  }

  tokens(from: number, to: number): number {
    for (let place = this.#messages.length; place < to; place++) {
      const whole = this.#source[place] as Message;
      const message = canShorten(whole) ? shorten(whole, this.#tokens) : whole;
      this.#messages.push(message);
      this.#sums.push((this.#sums[place] as number) + tokensOf(message));
    }
    return (this.#sums[to] as number) - (this.#sums[from] as number);
  }

  slice(from: number, to: number): Sized {
    return { tokens: this.tokens(from, to), parts: [[this.#messages, from, to]] };
  }
}

/**
 * The messages that a request cannot do without. No call of the current turn is ever left out: a model that cannot
 * see that it has paid a refund pays it again. A request costs no more than copying the list and cutting what is new.
 */
export class Loop {
  readonly #messages: Message[] = [];
  readonly #whole = new Level(this.#messages, Number.POSITIVE_INFINITY);
  readonly #stubs = new Level(this.#messages, STUB_TOKENS);
  readonly #least = new Level(this.#messages, 0);
  /** Where the latest reply and its results begin. */
  #latest = 0;

  add(message: Message): void {
    if (message.role === "assistant") this.#latest = this.#messages.length;
    this.#messages.push(message);
  }

  get tokens(): number {
    return this.#whole.tokens(0, this.#messages.length);
  }

  canFit(room: number): boolean {
    return [this.#whole, this.#stubs, this.#least].some((level) => level.tokens(0, this.#messages.length) <= room);
  }

  /** The messages within `room`, or else as small as they can be. */
  fit(room: number): Sized {
    const [latest, end] = [this.#latest, this.#messages.length];
    const wanted = this.#whole.tokens(latest, end);
    const stubsWillDo = this.tokens <= room || this.#stubs.tokens(0, latest) + wanted <= room;
    const earlier = this.#cutEarlier(room - (stubsWillDo ? wanted : Math.min(wanted, this.#shareOfLatest(room))));
    const left = room - earlier.tokens;
    const round = wanted <= left ? this.#whole.slice(latest, end) : this.#shareOut(left);
    return joined(earlier, round);
  }

  /** The model has yet to read the latest round, so it gets half of all the room that is not needed to keep each call. */
  #shareOfLatest(room: number): number {
    const end = this.#messages.length;
    return this.#least.tokens(this.#latest, end) + Math.max(room - this.#least.tokens(0, end), 0) / 2;
  }

  /** Cuts the oldest first and as few as will do, so most of a request is as it was in the last, and stays cached. */
  #cutEarlier(room: number): Sized {
    const end = this.#latest;
    if (this.#whole.tokens(0, end) <= room) return this.#whole.slice(0, end);
    const [cut, kept] = this.#stubs.tokens(0, end) <= room ? [this.#stubs, this.#whole] : [this.#least, this.#stubs];
    let [low, high] = [0, end];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (cut.tokens(0, middle) + kept.tokens(middle, end) <= room) high = middle;
      else low = middle + 1;
    }
    return joined(cut.slice(0, low), kept.slice(low, end));
  }

  /** Gives each message of the latest round an equal share. The smallest go first, and leave the rest what they spare. */
  #shareOut(room: number): Sized {
    // A reply with many calls has a size below which it cannot go, so that much is set aside for each message first.
    const least = this.#least.slice(this.#latest, this.#messages.length);
    const messages = least.parts.flatMap(([list, from, to]) => list.slice(from, to));
    const bySize = [...this.#messages.slice(this.#latest).entries()]
      .filter(([, message]) => canShorten(message))
      .sort(([, a], [, b]) => tokensOf(a) - tokensOf(b));
    let spare = room - least.tokens;
    for (const [rank, [place, message]] of bySize.entries()) {
      const floor = tokensOf(messages[place] as Message);
      const next = shorten(message, floor + Math.max(Math.floor(spare / (bySize.length - rank)), 0));
      spare -= tokensOf(next) - floor;
      messages[place] = next;
    }
    return { parts: [[messages, 0, messages.length]], tokens: room - spare };
  }
}

function joined(first: Sized, second: Sized): Sized {
  return { parts: first.parts.concat(second.parts), tokens: first.tokens + second.tokens };
}
