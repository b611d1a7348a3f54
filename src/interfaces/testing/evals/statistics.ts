/** A mean difference, with its 95% interval. One that holds 0 may be noise. */
export interface PairedDifference {
  readonly difference: number;
  readonly low: number;
  readonly high: number;
}

export function mean(values: readonly number[]): number {
  return values.reduce((sum, value) => sum + value, 0) / values.length;
}

/** Student's t at 97.5%, for the degrees of freedom at which its series is too rough. */
const SMALL_T = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262];

function studentT(freedom: number): number {
  return SMALL_T[freedom - 1] ?? 1.96 + 2.3723 / freedom + 2.8225 / freedom ** 2 + 2.5558 / freedom ** 3;
}

/** Takes one difference of scores for each case. A single case says nothing of the spread. */
export function pairedDifference(differences: readonly number[]): PairedDifference {
  const difference = mean(differences);
  const freedom = differences.length - 1;
  const squares = mean(differences.map((each) => (each - difference) ** 2));
  const margin = freedom === 0 ? Number.POSITIVE_INFINITY : studentT(freedom) * Math.sqrt(squares / freedom);
  return { difference, low: Math.max(-1, difference - margin), high: Math.min(1, difference + margin) };
}
