import type { Message } from "../../models/model.ts";
import { tokensOf, tokensOfAll } from "../../models/tokens.ts";
import { type LayerName, layerOf, thinned } from "./layers.ts";
import { canShorten, shorten } from "./shorten.ts";

/** What is kept of a result that the model has already acted on. */
const STUB_TOKENS = 60;
/** Each cut costs the provider's cache, so one clears room for this many more rounds like the latest. */
const ROUNDS_PER_CUT = 16;
/** Yet earlier rounds keep between these shares of the room that is not needed to keep each call. */
const LEAST_KEPT = 1 / 10;
const MOST_KEPT = 1 / 2;

/** Messages before `least` are as short as they can be, and the others before `stubs` are stubs. */
interface Cut {
  readonly least: number;
  readonly stubs: number;
}

const NO_CUT: Cut = { least: 0, stubs: 0 };

/** Stretches of other lists. Nothing is copied until the request is made. */
interface Sized {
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
class Loop {
  readonly #messages: Message[] = [];
  readonly #whole = new Level(this.#messages, Number.POSITIVE_INFINITY);
  readonly #stubs = new Level(this.#messages, STUB_TOKENS);
  readonly #least = new Level(this.#messages, 0);
  /** Where each reply and its results begin. */
  readonly #rounds = [0];
  /** The cut that stood when so many rounds were over. */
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
  fit(room: number): Sized {
    const [latest, end] = [this.#rounds.at(-1) as number, this.#messages.length];
    const earlier = this.#sized(this.#advance(this.#cutSoFar(room), latest, end, room), latest);
    const left = room - earlier.tokens;
    const round = this.#whole.slice(latest, end);
    return joined(earlier, round.tokens <= left ? round : this.#shareOut(latest, left));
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
    if (this.#sized(cut, end).tokens <= room) return cut;
    const wanted = this.#whole.tokens(latest, end);
    const spare = Math.max(room - this.#least.tokens(0, end), 0);
    const kept = Math.min(Math.max(spare - wanted * ROUNDS_PER_CUT, spare * LEAST_KEPT), spare * MOST_KEPT);
    const target = this.#least.tokens(0, latest) + kept;
    const fits = (next: Cut): boolean => this.#sized(next, latest).tokens <= target;
    // The oldest go first.
    const stubs = firstThat(cut.stubs, latest, (place) => fits({ least: cut.least, stubs: place }));
    return { least: firstThat(cut.least, stubs, (place) => fits({ least: place, stubs })), stubs };
  }

  #sized({ least, stubs }: Cut, end: number): Sized {
    return joined(joined(this.#least.slice(0, least), this.#stubs.slice(least, stubs)), this.#whole.slice(stubs, end));
  }

  /** Gives each message of the latest round an equal share. The smallest go first, and leave the rest what they spare. */
  #shareOut(latest: number, room: number): Sized {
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

function joined(first: Sized, second: Sized): Sized {
  return { parts: first.parts.concat(second.parts), tokens: first.tokens + second.tokens };
}

/** The first place from `low` that passes, or else `high`. Every place after one that passes must pass too. */
function firstThat(low: number, high: number, passes: (place: number) => boolean): number {
  if (low >= high) return high;
  const middle = (low + high) >> 1;
  return passes(middle) ? firstThat(low, middle, passes) : firstThat(middle + 1, high, passes);
}

/** Memories, and passages too, give way before any turn does if they take more than this share of the room. */
export const FOUND_SHARE = 1 / 4;
/** Each change to a request's start costs the provider's cache, so old turns go by this share of the room at a time. */
const TURNS_STEP = 1 / 2;
/** What bears on the current turn makes way for its loop by this share at a time. */
const LOOP_STEP = 1 / 4;

/** Makes one growing conversation fit. It asks no model: the same messages and room always give the same request. */
export class Compactor {
  readonly #earlierTurns: readonly (readonly Message[])[];
  readonly #earlier: ReadonlySet<Message>;
  /** Layers and earlier turns, which may be left out, each with how many messages of the loop come before it. */
  readonly #extras: [message: Message, place: number][] = [];
  readonly #loop = new Loop();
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

  /** Gives up what matters least first. What it gives is the smallest that it can make if that is still too large. */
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
    return { tokens: draft.tokens + loop.tokens, messages: () => this.#weave(loop, draft) };
  }

  /** Puts what is left of the extras back in their places. */
  #weave({ parts }: Sized, { kept }: PartialPrompt): Message[] {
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

/** Messages from which things are taken for as long as they are too large. */
class PartialPrompt {
  /** What is left of each. */
  readonly kept: Map<Message, Message | undefined>;
  tokens: number;

  constructor(messages: readonly Message[]) {
    this.kept = new Map(messages.map((message) => [message, message]));
    this.tokens = tokensOfAll(messages);
  }

  /** At least so many tokens, in whole turns, so that no call is parted from its result. */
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
