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

/** Scores that differ by less than this differ only in their rounding. */
const ROUNDING = 1e-9;

/** Takes one difference of scores for each case. */
export function pairedDifference(differences: readonly number[]): PairedDifference {
  const { length } = differences;
  if (length === 0) return { difference: 0, low: -1, high: 1 };
  const difference = mean(differences);
  const spread = Math.sqrt(mean(differences.map((each) => (each - difference) ** 2)));
  if (spread < ROUNDING) {
    // Cases that all agree show no spread, but a share of others this large could have been missed by chance.
    const unseen = 1 - 0.025 ** (1 / length);
    return { difference, low: difference - unseen * (1 + difference), high: difference + unseen * (1 - difference) };
  }
  const margin = (studentT(length - 1) * spread) / Math.sqrt(length - 1);
  return { difference, low: Math.max(-1, difference - margin), high: Math.min(1, difference + margin) };
}
