import { type Account, BUDGET_MEASURES } from "../../actors/index.ts";
import { TroupeError } from "../../machines/error.ts";
import type { AskContext } from "./background.ts";
import { hasPrice, type Prices } from "./prices.ts";

/** Throws unless the run may make one more call to this model. A budget that cannot be measured allows none. */
export function checkBudget(context: AskContext, modelId: string, prices: Prices | undefined): void {
  for (const account of context.accounts().reverse()) checkAccount(account, modelId, prices);
}

function checkAccount({ run, usage, left }: Account, modelId: string, prices: Prices | undefined): void {
  for (const measure of BUDGET_MEASURES) {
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
  if (usage.unreportedCalls && (left.tokens ?? left.costUsd) !== undefined) {
    throw new TroupeError(
      "BUDGET_UNMEASURABLE",
      `Run "${run.id}" has a budget in tokens or dollars, but its model did not report what it used. ` +
        "Have the model report usage, or give the budget in modelCalls.",
    );
  }
}
