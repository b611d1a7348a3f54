import { addUsage, type Budget, NO_USAGE, type Usage } from "../../../../actors/index.ts";

/** What all the runs of an evaluation have used, those under way included. */
export class Spending {
  usage = NO_USAGE;
  readonly #budget: Budget;

  constructor(budget: Budget = {}) {
    this.#budget = budget;
  }

  /** A run now stands at `after`, and stood at `before` when it was last counted. */
  count(before: Usage, after: Usage): void {
    this.usage = addUsage(addUsage(this.usage, after), before, -1);
  }

  /** Why no more model calls may be made, if none may. */
  get refusal(): string | undefined {
    const { tokens = Infinity, costUsd = Infinity, modelCalls = Infinity } = this.#budget;
    const { inputTokens, outputTokens, costUsd: cost, modelCalls: calls = 0, unreportedCalls } = this.usage;
    if (inputTokens + outputTokens >= tokens || (cost ?? 0) >= costUsd || calls >= modelCalls)
      return "The budget is spent.";
    if (unreportedCalls && Math.min(tokens, costUsd) < Infinity)
      return "The budget cannot be kept, because a model does not report what it uses. Give it in modelCalls.";
    return undefined;
  }

  get isInDollars(): boolean {
    return this.#budget.costUsd !== undefined;
  }
}
