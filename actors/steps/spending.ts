import type { Entry } from "../journal/entries.ts";
import type { Child } from "../journal/family.ts";
import type { RunState } from "../journal/run-state.ts";
import { addUsage, BUDGET_MEASURES, type Budget, NO_USAGE, tighterBudget, type Usage } from "../journal/usage.ts";
import type { Host } from "./host.ts";

type Runs = Pick<Host, "stateOf">;

/** What a run's children have used. Only one that changes is counted again, since there may be thousands. */
interface Tally {
  sum: Usage;
  /** By key, each child's part of the sum. */
  readonly counted: Map<string, Usage>;
}

const tallies = new WeakMap<RunState, Tally>();

/** What a run and its children have used: up to this moment for those in this process, and as reported for the others. */
export function spentBy(run: RunState, runs: Runs): Usage {
  if (!run.hasChildren) return run.usage;
  let tally = tallies.get(run);
  if (!tally) {
    tally = { sum: NO_USAGE, counted: new Map() };
    for (const child of run.family.children.values()) count(tally, child, runs);
    tallies.set(run, tally);
  }
  return addUsage(run.usage, tally.sum);
}

/**
 * Has a run's `child` counted again, and the run by its ancestors. It is done at once, because a run that ends leaves
 * this process a moment before its parent hears what it used.
 */
export function noteSpending(run: RunState, runs: Runs, child = ""): void {
  const tally = tallies.get(run);
  const changed = tally && run.family.children.get(child);
  if (changed) count(tally, changed, runs);
  const { parent } = run.created;
  const above = parent && runs.stateOf(parent.id);
  if (above) noteSpending(above, runs, parent.key);
}

function count(tally: Tally, child: Child, runs: Runs): void {
  const live = child.status !== "ended" && runs.stateOf(child.id);
  const usage = live ? spentBy(live, runs) : child.usage;
  tally.sum = addUsage(addUsage(tally.sum, tally.counted.get(child.key) ?? NO_USAGE, -1), usage);
  tally.counted.set(child.key, usage);
}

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
export function accountsOf(run: RunState, host: Runs): Account[] {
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

export function budgetLeft(accounts: readonly Account[]): Budget | undefined {
  return accounts.reduce<Budget | undefined>((least, { left }) => tighterBudget(least, left), undefined);
}

/** A provider bills a call that is cut off, so a run that is stopped in the middle of one counts it before it ends. */
export function cutOffCalls(run: RunState): Entry[] {
  return [...run.openModelCalls]
    .map((call) => ({ call, key: `cut_off:${call.key}` }))
    .filter(({ key }) => !run.records.has(key))
    .map(({ call, key }) => ({ type: "recorded", key, value: true, model: call.estimate() }));
}
