import type { RunState } from "../../actors/run-state.ts";
import type { Budget } from "../../actors/usage.ts";
import { TroupeError } from "../../machines/error.ts";
import { hasPrice, type Prices } from "./prices.ts";

const MEASURES = ["tokens", "costUsd", "modelCalls"] as const;

/** What a run may still spend, in each measure that it has a limit for. Below zero once a call has overshot. */
export function budgetLeft({ created: { budget }, usage }: RunState): Budget | undefined {
  if (!budget) return undefined;
  const spent = { ...usage, tokens: usage.inputTokens + usage.outputTokens };
  const left: { -readonly [Measure in keyof Budget]: number } = {};
  for (const measure of MEASURES) {
    const limit = budget[measure];
    if (limit !== undefined) left[measure] = limit - (spent[measure] ?? 0);
  }
  return left;
}

/** Throws unless the run may make one more call to this model. A budget that cannot be measured allows none. */
export function checkBudget(run: RunState, modelId: string, prices: Prices | undefined): void {
  const left = budgetLeft(run);
  if (!left) return;
  for (const measure of MEASURES) {
    const rest = left[measure];
    if (rest === undefined || rest > 0) continue;
    const limit = run.created.budget?.[measure] ?? 0;
    throw new TroupeError(
      "BUDGET_EXCEEDED",
      `Run "${run.id}" has used ${Number((limit - rest).toFixed(8))} of its budget.${measure} of ${limit}, ` +
        "so it makes no more model calls. To go on, fork it with a new budget.",
    );
  }
  if (left.costUsd !== undefined && !hasPrice(modelId, prices)) {
    throw new TroupeError(
      "BUDGET_UNMEASURABLE",
      `Run "${run.id}" has a budget in dollars, but model "${modelId}" has no known price. ` +
        `Set models["${modelId}"].prices in the runtime's settings, or give the budget in tokens.`,
    );
  }
  if (run.usage.unreportedCalls && (left.tokens ?? left.costUsd) !== undefined) {
    throw new TroupeError(
      "BUDGET_UNMEASURABLE",
      `Run "${run.id}" has a budget in tokens or dollars, but its model did not report what it used. ` +
        "Have the model report usage, or give the budget in modelCalls.",
    );
  }
}
