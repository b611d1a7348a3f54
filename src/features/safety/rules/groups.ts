import type { PatternMatch } from "../pattern.ts";

/** A match up to the end of one of its groups. */
export interface Prefix extends PatternMatch {
  readonly groups: readonly string[];
  /** Without its separators. */
  readonly compact: string;
}

/** A value that is written in groups may run on into the next number or word. Gives where it may end, longest first. */
export function prefixesOf({ value, before, after }: PatternMatch): Prefix[] {
  const groups: string[] = [];
  let compact = "";
  const prefixes = Array.from(value.matchAll(/\+?[a-z\d]+/gi), ({ 0: group, index }) => {
    const end = index + group.length;
    groups.push(group);
    compact += group;
    return { value: value.slice(0, end), before, after: value.slice(end) + after, groups: [...groups], compact };
  });
  return prefixes.reverse();
}
