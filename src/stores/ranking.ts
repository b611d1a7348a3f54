import type { DueRun } from "../../actors/index.ts";

export interface RankedRun extends DueRun {
  readonly rank: string;
  readonly arrival: number;
}

/** The order in which a store gives due runs. */
export function firstByRank(runs: RankedRun[], limit: number): DueRun[] {
  return runs.sort((a, b) => (a.rank === b.rank ? a.arrival - b.arrival : a.rank < b.rank ? -1 : 1)).slice(0, limit);
}
