import { elapsedMs, type RecordKey, type RunContext, recorded } from "../../../actors/index.ts";
import { TroupeError, toErrorInfo } from "../../../machines/error.ts";
import { resolveSettings, type Settings } from "../../base/settings.ts";
import { askModel, type Fitting, type TextSink } from "../../models/ask.ts";
import type { Message, Model, ModelRequest, Reply, TokenUsage } from "../../models/model.ts";
import { contextWindowOf } from "../../models/prices.ts";
import { mostTokensOf, mostTokensOfTools, tokensOfTools } from "../../models/tokens.ts";
import { Compactor } from "./compact.ts";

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

  /** As `holds`, but false where it would have to look the model's window up. */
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

interface Fitted {
  readonly request: ModelRequest;
  /** Known for a request that has been cut. */
  readonly tokens?: number;
}

/** Keeps one conversation's requests to one model within the budget. Each costs only what it adds to the last. */
export class Fit {
  readonly allowance: Allowance;
  readonly #agent: string;
  readonly #earlierTurns: readonly (readonly Message[])[];
  #seen = 0;
  #last: Message | undefined;
  #mostTokens = 0;
  #tools: ModelRequest["tools"] | undefined;
  #mostToolTokens = 0;
  /** Made once a request may be too large. */
  #compactor: Compactor | undefined;

  constructor(agent: string, allowance: Allowance, earlierTurns: readonly (readonly Message[])[]) {
    this.#agent = agent;
    this.allowance = allowance;
    this.#earlierTurns = earlierTurns;
  }

  /** `askModel`, with a request that has been made to fit. One that the provider finds too long goes once more, smaller. */
  ask(context: RunContext, key: string, model: Model, whole: ModelRequest, sink?: TextSink): Promise<Reply> {
    this.recallCorrection(context, model);
    return new FittedRequest(this, context, key, model, whole, sink).send();
  }

  /** It is journaled so that a resumed run, which does not ask again, sends what the first walk would have. */
  recallCorrection({ run }: RunContext, model: Model): void {
    this.allowance.correction = run.records.get(correctionKey(model)) ?? this.allowance.correction;
  }

  fit(whole: ModelRequest): Fitted {
    const { allowance } = this;
    this.#follow(whole.messages);
    if (this.#tools !== whole.tools) this.#mostToolTokens = mostTokensOfTools(whole.tools);
    this.#tools = whole.tools;
    if (allowance.surelyHolds(this.#mostTokens + this.#mostToolTokens)) return { request: whole };
    if (allowance.holds(this.sizeOf({ request: whole }))) return { request: whole };

    const cut = this.compact(whole, allowance.room);
    const tokens = Math.ceil(cut.tokens * allowance.correction.scale);
    if (tokens <= allowance.budget) return cut.make();
    const { ceiling } = allowance.correction;
    if (allowance.isGuess) return ceiling === undefined ? { request: whole } : this.compact(whole, ceiling).make();
    throw new TroupeError(
      "CONTEXT_BUDGET_EXCEEDED",
      `With all else left out or shortened, the instructions, tools, input and calls of agent "${this.#agent}" come ` +
        `to about ${tokens} tokens, over its contextBudget of ${allowance.budget}. ${allowance.advice}`,
    );
  }

  #follow(messages: readonly Message[]): void {
    // A repair asks again from an earlier point.
    if (this.#seen > 0 && messages[this.#seen - 1] !== this.#last)
      [this.#seen, this.#mostTokens, this.#compactor] = [0, 0, undefined];
    while (this.#seen < messages.length) this.#mostTokens += mostTokensOf(messages[this.#seen++] as Message);
    this.#last = messages.at(-1);
  }

  sizeOf({ request, tokens }: Fitted): number {
    return tokens ?? this.#compactorFor(request).tokens + tokensOfTools(request.tools);
  }

  compact(whole: ModelRequest, room: number): { readonly tokens: number; make(): Fitted } {
    const forTools = tokensOfTools(whole.tools);
    const cut = this.#compactorFor(whole).fit(room - forTools);
    const tokens = cut.tokens + forTools;
    return { tokens, make: () => ({ request: { ...whole, messages: cut.messages() }, tokens }) };
  }

  #compactorFor({ messages }: ModelRequest): Compactor {
    this.#compactor ??= new Compactor(this.#earlierTurns);
    return this.#compactor.follow(messages);
  }
}

class FittedRequest implements Fitting {
  readonly #fit: Fit;
  readonly #context: RunContext;
  readonly #key: string;
  readonly #model: Model;
  readonly #whole: ModelRequest;
  readonly #sink: TextSink | undefined;
  readonly #startedAt = performance.now();
  #sent: Fitted;
  #hasOverflowed = false;

  constructor(fit: Fit, context: RunContext, key: string, model: Model, whole: ModelRequest, sink?: TextSink) {
    this.#fit = fit;
    this.#context = context;
    this.#key = key;
    this.#model = model;
    this.#whole = whole;
    this.#sink = sink;
    this.#sent = fit.fit(whole);
  }

  send(): Promise<Reply> {
    return askModel(this.#context, this.#key, this.#model, this.#sent.request, this.#sink, this);
  }

  learn({ inputTokens }: TokenUsage): void {
    if (this.#fit.allowance.learn(inputTokens, () => this.#fit.sizeOf(this.#sent))) this.#keepCorrection();
  }

  askAgain(error: unknown): Promise<Reply> {
    if (this.#hasOverflowed || !(error instanceof TroupeError) || error.code !== "MODEL_CONTEXT_OVERFLOW") throw error;
    this.#hasOverflowed = true;
    const fit = this.#fit;
    const [least, sent] = [fit.compact(this.#whole, 0).tokens, fit.sizeOf(this.#sent)];
    if (least >= sent) throw error;
    // Half of all that can be given up.
    fit.allowance.correction = { ...fit.allowance.correction, ceiling: Math.floor((least + sent) / 2) };
    this.#keepCorrection();
    const failure = { model: this.#model.id, error: toErrorInfo(error), ms: elapsedMs(this.#startedAt) };
    this.#context.add({ type: "model.retried", ...failure, attempt: 1, delayMs: 0 });
    this.#sink?.reset();
    this.#sent = fit.fit(this.#whole);
    return this.send();
  }

  #keepCorrection(): void {
    this.#context.add(recorded(correctionKey(this.#model), this.#fit.allowance.correction));
  }
}

function correctionKey({ id }: Model): RecordKey<Correction> {
  return `correction:${id}`;
}
