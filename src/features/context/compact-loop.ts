import type { Message } from "../../models/model.ts";
import { tokensOf } from "../../models/tokens.ts";
import { canShorten, shorten } from "./shorten.ts";

/** What is kept of a result that the model has already acted on. */
const STUB_TOKENS = 60;
/** Moving the cut loses the provider's prompt cache, so each move clears room for this many rounds like the latest. */
const ROUNDS_PER_CUT = 16;
/** Of the room that is left with every message at its shortest, earlier rounds still keep between these shares. */
const LEAST_KEPT = 1 / 10;
const MOST_KEPT = 1 / 2;

/** Messages before `least` are as short as they can be, and the others before `stubs` are stubs. */
interface Cut {
  readonly least: number;
  readonly stubs: number;
}

const NO_CUT: Cut = { least: 0, stubs: 0 };

/** Ranges of other lists of messages. Nothing is copied until the request is made. */
export interface Slices {
  readonly parts: readonly (readonly [messages: readonly Message[], from: number, to: number])[];
  /** An estimate. */
  readonly tokens: number;
}

/** A list of messages with each cut to one size. It follows the list as it grows, and cuts each message once. */
class ShortenedList {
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

  slice(from: number, to: number): Slices {
    return { tokens: this.tokens(from, to), parts: [[this.#messages, from, to]] };
  }
}

/**
 * The instructions, the input, and the replies and results of the current turn. These are shortened but never left out:
 * a model that cannot see that it has paid a refund pays it again. Each request cuts only the messages that are new.
 */
export class CompactLoop {
  readonly #messages: Message[] = [];
  readonly #whole = new ShortenedList(this.#messages, Number.POSITIVE_INFINITY);
  readonly #stubs = new ShortenedList(this.#messages, STUB_TOKENS);
  readonly #least = new ShortenedList(this.#messages, 0);
  /** Where each round begins. A round is a reply and the results of its calls. */
  readonly #rounds = [0];
  /** The cut after `rounds` rounds, for that `room`. */
  #past = { room: 0, rounds: 0, cut: NO_CUT };

  add(message: Message): void {
    if (message.role === "assistant") this.#rounds.push(this.#messages.length);
    this.#messages.push(message);
  }

  get tokens(): number {
    return this.#whole.tokens(0, this.#messages.length);
  }

  /** The part that was there before the model's first reply. */
  get promptTokens(): number {
    return this.#whole.tokens(0, this.#rounds[1] ?? this.#messages.length);
  }

  canFit(room: number): boolean {
    return [this.#whole, this.#stubs, this.#least].some((level) => level.tokens(0, this.#messages.length) <= room);
  }

  /** The messages within `room`, or else as small as they can be. */
  fit(room: number): Slices {
    const [latest, end] = [this.#rounds.at(-1) as number, this.#messages.length];
    const earlier = this.#slices(this.#advance(this.#cutSoFar(room), latest, end, room), latest);
    const left = room - earlier.tokens;
    const round = this.#whole.slice(latest, end);
    return joined(earlier, round.tokens <= left ? round : this.#fitLatestRound(latest, left));
  }

  /** Goes through the rounds as they came, so that a run which resumes elsewhere cuts where this one did. */
  #cutSoFar(room: number): Cut {
    let { rounds, cut } = this.#past.room === room ? this.#past : { rounds: 0, cut: NO_CUT };
    for (; rounds + 1 < this.#rounds.length; rounds++)
      cut = this.#advance(cut, this.#rounds[rounds] as number, this.#rounds[rounds + 1] as number, room);
    this.#past = { room, rounds, cut };
    return cut;
  }

  /** Leaves the cut where it is for as long as the next round fits, so that a request begins as the last one did. */
  #advance(cut: Cut, latest: number, end: number, room: number): Cut {
    if (this.#slices(cut, end).tokens <= room) return cut;
    const wanted = this.#whole.tokens(latest, end);
    const spare = Math.max(room - this.#least.tokens(0, end), 0);
    const kept = Math.min(Math.max(spare - wanted * ROUNDS_PER_CUT, spare * LEAST_KEPT), spare * MOST_KEPT);
    const target = this.#least.tokens(0, latest) + kept;
    const fits = (next: Cut): boolean => this.#slices(next, latest).tokens <= target;
    // The oldest go first.
    const stubs = firstThat(cut.stubs, latest, (place) => fits({ least: cut.least, stubs: place }));
    return { least: firstThat(cut.least, stubs, (place) => fits({ least: place, stubs })), stubs };
  }

  #slices({ least, stubs }: Cut, end: number): Slices {
    return joined(joined(this.#least.slice(0, least), this.#stubs.slice(least, stubs)), this.#whole.slice(stubs, end));
  }

  /** Gives each message of the latest round an equal share. The smallest go first, and leave the rest what they spare. */
  #fitLatestRound(latest: number, room: number): Slices {
    // A reply with many calls has a size below which it cannot go, so that much is set aside for each message first.
    const least = this.#least.slice(latest, this.#messages.length);
    const messages = least.parts.flatMap(([list, from, to]) => list.slice(from, to));
    const bySize = [...this.#messages.slice(latest).entries()]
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

function joined(first: Slices, second: Slices): Slices {
  return { parts: first.parts.concat(second.parts), tokens: first.tokens + second.tokens };
}

/** The first place from `low` that passes, or else `high`. Every place after one that passes must pass too. */
function firstThat(low: number, high: number, passes: (place: number) => boolean): number {
  if (low >= high) return high;
  const middle = (low + high) >> 1;
  return passes(middle) ? firstThat(low, middle, passes) : firstThat(middle + 1, high, passes);
}
