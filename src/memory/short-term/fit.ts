import { elapsedMs, type RunContext } from "../../../actors/run/run-context.ts";
import { TroupeError, toErrorInfo } from "../../../machines/error.ts";
import { askModel, type Voice } from "../../models/ask.ts";
import type { Message, Model, ModelRequest, Reply, TokenUsage } from "../../models/model.ts";
import { mostTokensOf, mostTokensOfTools, tokensOfAll, tokensOfTools } from "../../models/tokens.ts";
import type { Allowance, Correction } from "./allowance.ts";
import { compact } from "./compact.ts";

/** Keeps one conversation's requests to one model within the budget. The conversation only ever grows. */
export class Fit {
  readonly allowance: Allowance;
  readonly #agent: string;
  readonly #earlierTurns: () => readonly (readonly Message[])[];
  #seen = 0;
  #mostTokens = 0;

  constructor(agent: string, allowance: Allowance, earlierTurns: () => readonly (readonly Message[])[]) {
    this.#agent = agent;
    this.allowance = allowance;
    this.#earlierTurns = earlierTurns;
  }

  /** `askModel`, with a request that has been made to fit. One that the provider finds too long goes once more, smaller. */
  ask(context: RunContext, key: string, model: Model, whole: ModelRequest, voice?: Voice): Promise<Reply> {
    const { allowance } = this;
    // It is journaled so that a resumed run, which does not ask again, sends what this one would have.
    const kept = context.run.records.get(correctionKey(model)) as Correction | undefined;
    allowance.correction = kept ?? allowance.correction;
    let request = this.#fit(whole);
    const learn = ({ inputTokens }: TokenUsage): void => {
      if (allowance.learn(inputTokens, () => sizeOf(request))) this.#keepCorrection(context, model);
    };

    const startedAt = performance.now();
    // Not awaited: every run that waits for a model would hold this function's frame.
    return askModel(context, key, model, request, voice, learn).catch((error) => {
      if (!(error instanceof TroupeError) || error.code !== "MODEL_CONTEXT_OVERFLOW") throw error;
      const least = sizeOf(this.#compact(whole, 0));
      if (least >= sizeOf(request)) throw error;
      // Half of all that can be given up.
      allowance.correction = { ...allowance.correction, ceiling: Math.floor((least + sizeOf(request)) / 2) };
      this.#keepCorrection(context, model);
      const failure = { model: model.id, error: toErrorInfo(error), ms: elapsedMs(startedAt) };
      context.add({ type: "model.retried", ...failure, attempt: 1, delayMs: 0 });
      voice?.reset();
      request = this.#fit(whole);
      return askModel(context, key, model, request, voice, learn);
    });
  }

  #keepCorrection(context: RunContext, model: Model): void {
    context.add({ type: "recorded", key: correctionKey(model), value: this.allowance.correction });
  }

  #fit(whole: ModelRequest): ModelRequest {
    const { allowance } = this;
    const { messages, tools } = whole;
    while (this.#seen < messages.length) this.#mostTokens += mostTokensOf(messages[this.#seen++] as Message);
    if (allowance.surelyHolds(this.#mostTokens + mostTokensOfTools(tools)) || allowance.holds(sizeOf(whole)))
      return whole;

    const request = this.#compact(whole, allowance.room);
    const tokens = Math.ceil(sizeOf(request) * allowance.correction.scale);
    if (tokens <= allowance.budget) return request;
    if (allowance.isGuess) return this.#compact(whole, allowance.correction.ceiling ?? Infinity);
    throw new TroupeError(
      "CONTEXT_BUDGET_EXCEEDED",
      `With all else left out or shortened, the instructions, tools, input and calls of agent "${this.#agent}" come ` +
        `to about ${tokens} tokens, over its contextBudget of ${allowance.budget}. Raise contextBudget, or send less.`,
    );
  }

  #compact(whole: ModelRequest, room: number): ModelRequest {
    return { ...whole, messages: compact(whole.messages, this.#earlierTurns(), room - tokensOfTools(whole.tools)) };
  }
}

/** An agent whose `fit_context` step has been removed sends its requests as they are. */
export function askerFor(fit: Fit | undefined): Fit["ask"] {
  return fit ? fit.ask.bind(fit) : askModel;
}

function sizeOf({ messages, tools }: ModelRequest): number {
  return tokensOfAll(messages) + tokensOfTools(tools);
}

function correctionKey({ id }: Model): string {
  return `correction:${id}`;
}
