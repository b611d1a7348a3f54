import type { RunState } from "../journal/run-state.ts";
import { BUDGET_MEASURES, type Budget, tighterBudget, type Usage } from "../journal/usage.ts";
import type { RunContext } from "./run-context.ts";
import { spentBy } from "./spending.ts";

/** A run that has a budget, with what it and its children have used so far. */
export interface Account {
  readonly run: RunState;
  readonly usage: Usage;
  /** Below zero once a call has overshot. */
  readonly left: Budget;
}

/**
 * The budgets that bind a run: its own, and those of its ancestors in this process, which its siblings spend too.
 * An ancestor elsewhere binds it through the budget with which it was started.
 */
export function accountsOf({ run, host }: Pick<RunContext, "run" | "host">): Account[] {
  const accounts: Account[] = [];
  for (
    let state: RunState | undefined = run;
    state?.created.budget;
    state = host.stateOf(state.created.parent?.id ?? "")
  ) {
    const { budget } = state.created;
    const usage = spentBy(state, host);
    const spent = { ...usage, tokens: usage.inputTokens + usage.outputTokens };
    const left = BUDGET_MEASURES.flatMap((measure) =>
      budget[measure] === undefined ? [] : [[measure, budget[measure] - (spent[measure] ?? 0)]],
    );
    accounts.push({ run: state, usage, left: Object.fromEntries(left) });
  }
  return accounts;
}

export function budgetLeft(context: RunContext): Budget | undefined {
  return accountsOf(context).reduce<Budget | undefined>((least, { left }) => tighterBudget(least, left), undefined);
}
