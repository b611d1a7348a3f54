import type { Confirm } from "../pattern.ts";

/**
 * For values written in groups, where a match may run on into the next number or word: confirms the longest run of
 * whole groups that is valid once its separators are gone.
 */
export function longestValid(isValid: (compact: string) => boolean): Confirm {
  return (match) => {
    let compact = "";
    const runs = [...match.matchAll(/\+?[a-z\d]+/gi)].map(({ 0: group, index }) => {
      compact += group;
      return { compact, length: index + group.length };
    });
    return runs.reverse().find((run) => isValid(run.compact))?.length ?? 0;
  };
}
