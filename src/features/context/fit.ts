import { elapsedMs, type RunContext } from "../../../actors/index.ts";
import { TroupeError, toErrorInfo } from "../../../machines/error.ts";
import { askModel, type TextSink } from "../../models/ask.ts";
import type { Message, Model, ModelRequest, Reply, TokenUsage } from "../../models/model.ts";
import { mostTokensOf, mostTokensOfTools, tokensOfTools } from "../../models/tokens.ts";
import type { Allowance, Correction } from "./allowance.ts";
import { Compactor } from "./compact.ts";

interface Fitted {
  readonly request: ModelRequest;
  /** Known for a request that has been cut. */
  readonly tokens?: number;
}

/** Keeps one conversation's requests to one model within the budget. Each costs only what it adds to the last. */
export class Fit {
  readonly allowance: Allowance;
  readonly #agent: string;
  readonly #earlierTurns: () => readonly (readonly Message[])[];
  #seen = 0;
  #last: Message | undefined;
  #mostTokens = 0;
  /** Made once a request may be too large. */
  #compactor: Compactor | undefined;

  constructor(agent: string, allowance: Allowance, earlierTurns: () => readonly (readonly Message[])[]) {
    this.#agent = agent;
    this.allowance = allowance;
    this.#earlierTurns = earlierTurns;
  }

  /** `askModel`, with a request that has been made to fit. One that the provider finds too long goes once more, smaller. */
  ask(context: RunContext, key: string, model: Model, whole: ModelRequest, sink?: TextSink): Promise<Reply> {
    const { allowance } = this;
    // It is journaled so that a resumed run, which does not ask again, sends what this one would have.
    const kept = context.run.records.get(correctionKey(model)) as Correction | undefined;
    allowance.correction = kept ?? allowance.correction;
    let fitted = this.#fit(whole);
    const learn = ({ inputTokens }: TokenUsage): void => {
      if (allowance.learn(inputTokens, () => this.#sizeOf(fitted))) this.#keepCorrection(context, model);
    };

    const startedAt = performance.now();
    // Not awaited: every run that waits for a model would hold this function's frame.
    return askModel(context, key, model, fitted.request, sink, learn).catch((error) => {
      if (!(error instanceof TroupeError) || error.code !== "MODEL_CONTEXT_OVERFLOW") throw error;
      const [least, sent] = [this.#compact(whole, 0).tokens, this.#sizeOf(fitted)];
      if (least >= sent) throw error;
      // Half of all that can be given up.
      allowance.correction = { ...allowance.correction, ceiling: Math.floor((least + sent) / 2) };
      this.#keepCorrection(context, model);
      const failure = { model: model.id, error: toErrorInfo(error), ms: elapsedMs(startedAt) };
      context.add({ type: "model.retried", ...failure, attempt: 1, delayMs: 0 });
      sink?.reset();
      fitted = this.#fit(whole);
      return askModel(context, key, model, fitted.request, sink, learn);
    });
  }

  #keepCorrection(context: RunContext, model: Model): void {
    context.add({ type: "recorded", key: correctionKey(model), value: this.allowance.correction });
  }

  #fit(whole: ModelRequest): Fitted {
    const { allowance } = this;
    this.#follow(whole.messages);
    if (allowance.surelyHolds(this.#mostTokens + mostTokensOfTools(whole.tools))) return { request: whole };
    if (allowance.holds(this.#sizeOf({ request: whole }))) return { request: whole };

    const cut = this.#compact(whole, allowance.room);
    const tokens = Math.ceil(cut.tokens * allowance.correction.scale);
    if (tokens <= allowance.budget) return cut.make();
    const { ceiling } = allowance.correction;
    if (allowance.isGuess) return ceiling === undefined ? { request: whole } : this.#compact(whole, ceiling).make();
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

  #sizeOf({ request, tokens }: Fitted): number {
    return tokens ?? this.#compactorFor(request).tokens + tokensOfTools(request.tools);
  }

  #compact(whole: ModelRequest, room: number): { readonly tokens: number; make(): Fitted } {
    const forTools = tokensOfTools(whole.tools);
    const cut = this.#compactorFor(whole).fit(room - forTools);
    const tokens = cut.tokens + forTools;
    return { tokens, make: () => ({ request: { ...whole, messages: cut.messages() }, tokens }) };
  }

  #compactorFor({ messages }: ModelRequest): Compactor {
    this.#compactor ??= new Compactor(this.#earlierTurns());
    return this.#compactor.follow(messages);
  }
}

function correctionKey({ id }: Model): string {
  return `correction:${id}`;
}
