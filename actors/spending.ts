import type { Host } from "./host.ts";
import type { RunState } from "./run-state.ts";
import { addUsage, NO_USAGE, type Usage } from "./usage.ts";

type Runs = Pick<Host, "stateOf">;

/** What a run's children have used. Only those that have changed are counted again, since there may be thousands. */
interface Tally {
  sum: Usage;
  /** By key, each child's part of the sum. */
  readonly counted: Map<string, Usage>;
  readonly changed: Set<string>;
}

const tallies = new WeakMap<RunState, Tally>();

/** What a run and its children have used: up to this moment for those in this process, and as reported for the others. */
export function spentBy(run: RunState, runs: Runs): Usage {
  if (!run.hasChildren) return run.usage;
  const { children } = run.family;
  const tally = tallies.get(run) ?? { sum: NO_USAGE, counted: new Map(), changed: new Set(children.keys()) };
  tallies.set(run, tally);
  for (const key of tally.changed) {
    const child = children.get(key);
    if (!child) continue;
    const live = child.status !== "ended" && runs.stateOf(child.id);
    const usage = live ? spentBy(live, runs) : child.usage;
    tally.sum = addUsage(addUsage(tally.sum, tally.counted.get(key) ?? NO_USAGE, -1), usage);
    tally.counted.set(key, usage);
  }
  tally.changed.clear();
  return addUsage(run.usage, tally.sum);
}

/** Has a run counted again by its ancestors, and its `child` by the run itself. */
export function noteSpending(run: RunState, runs: Runs, child?: string): void {
  if (child !== undefined) tallies.get(run)?.changed.add(child);
  const { parent } = run.created;
  const above = parent && runs.stateOf(parent.id);
  if (above) noteSpending(above, runs, parent.key);
}
