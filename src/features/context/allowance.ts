import { resolveSettings, type Settings } from "../../base/settings.ts";
import { contextWindowOf } from "../../models/prices.ts";

/** The rest of a window is left for the reply and its reasoning. */
const WINDOW_SHARE = 2 / 3;
/** A request this small is sent without looking the window up, which may load the price list. */
const FITS_ANY_MODEL = 4000;
/** A provider that reports more than this many times the estimate is counting something other than the request. */
const MAX_SCALE = 4;
/** Smaller requests teach nothing: much of what is reported for them is the provider's own framing. */
const LEARN_FROM_SHARE = 1 / 10;
/** Another scale moves what is cut, which costs the provider's cache, so it is lowered only when it is well too high. */
const LOWER_AT_SHARE = 0.8;

/** What an Ollama server holds unless it is told otherwise. It cuts a longer request short without a word. */
const OLLAMA_WINDOW = 4096;

/** From half of a refused request, this takes seven turns to come back to it. */
const CEILING_GROWTH = 1.1;

/** What a provider's replies have shown about the estimates. */
export interface Correction {
  /** Reported tokens for each estimated one. Never under 1, so that a wrong report cannot break the budget. */
  readonly scale: number;
  /** In estimated tokens, once the provider has refused a request as too long. */
  readonly ceiling?: number | undefined;
}

const NO_CORRECTION: Correction = Object.freeze({ scale: 1 });

/** An overflow may have had a cause that has passed, such as a large attachment, so a ceiling rises with each turn. */
export function forNextTurn({ scale, ceiling }: Correction): Correction {
  return { scale, ceiling: ceiling && Math.min(Math.ceil(ceiling * CEILING_GROWTH), Number.MAX_SAFE_INTEGER) };
}

/** Its cloud models have their whole windows. */
function ollamaWindowOf(modelId: string, { contextWindow }: Settings): number | undefined {
  if (!modelId.startsWith("ollama/") || /[:-]cloud$/.test(modelId)) return undefined;
  if (contextWindow !== resolveSettings({}).contextWindow) return contextWindow;
  const length = Number(process.env.OLLAMA_CONTEXT_LENGTH);
  return length > 1 ? length : OLLAMA_WINDOW;
}

/** How many tokens a request to one model may hold. */
export class Allowance {
  correction: Correction;
  /** What to do about a request that cannot be made to fit. */
  readonly advice: string;
  readonly #modelId: string;
  readonly #settings: Settings;
  readonly #isStated: boolean;
  #budget: number | undefined;

  constructor(given: number | undefined, modelId: string, settings: Settings, correction = NO_CORRECTION) {
    const stated = settings.models[modelId]?.contextWindow;
    const window = stated ?? ollamaWindowOf(modelId, settings);
    this.advice =
      (given ?? stated) === undefined && window
        ? `Ollama is taken to hold ${window} tokens, and would cut the rest off. Start it with a larger ` +
          `OLLAMA_CONTEXT_LENGTH, and give that as models["${modelId}"].contextWindow in the runtime's settings.`
        : "Raise contextBudget, or send less.";
    this.#budget = given ?? (window && Math.floor(window * WINDOW_SHARE));
    this.#isStated = this.#budget !== undefined;
    this.#modelId = modelId;
    this.#settings = settings;
    this.correction = correction;
  }

  get budget(): number {
    this.#budget ??= Math.floor((contextWindowOf(this.#modelId) ?? this.#settings.contextWindow) * WINDOW_SHARE);
    return this.#budget;
  }

  /** Nobody has said what the model can hold, so only the provider can refuse a request. */
  get isGuess(): boolean {
    return !this.#isStated && contextWindowOf(this.#modelId) === undefined;
  }

  /** The budget in estimated tokens. */
  get room(): number {
    return this.#roomIn(this.budget);
  }

  /** Says no if it would have to look the window up. */
  surelyHolds(estimate: number): boolean {
    return estimate <= this.#roomIn(this.#leastBudget);
  }

  holds(estimate: number): boolean {
    return this.surelyHolds(estimate) || estimate <= this.room;
  }

  /** Says whether the correction has changed. */
  learn(reported: number, estimate: () => number): boolean {
    if (reported < this.#leastBudget * LEARN_FROM_SHARE || reported < this.budget * LEARN_FROM_SHARE) return false;
    // In steps, so that it is seldom journaled.
    const scale = Math.min(Math.max(Math.ceil((reported / estimate()) * 20) / 20, 1), MAX_SCALE);
    if (scale <= this.correction.scale && scale > this.correction.scale * LOWER_AT_SHARE) return false;
    this.correction = { ...this.correction, scale };
    return true;
  }

  get #leastBudget(): number {
    return this.#budget ?? Math.min(FITS_ANY_MODEL, this.#settings.contextWindow * WINDOW_SHARE);
  }

  #roomIn(budget: number): number {
    const { scale, ceiling = Infinity } = this.correction;
    return Math.min(Math.floor(budget / scale), ceiling);
  }
}
