/** One text to search with, or several, the most important first. */
export type Query = string | readonly string[];

/** A longer query is cut to this length. */
export const MAX_QUERY_CHARS = 2000;

/** Keeps half from each end, which is where people put what they want. */
export function shortened(text: string, maxChars = MAX_QUERY_CHARS): string {
  if (text.length <= maxChars) return text;
  const half = Math.floor(maxChars / 2);
  return `${text.slice(0, half)} ${text.slice(text.length - half)}`.replace(/\p{Surrogate}/gu, "");
}

/** Merges rankings whose scores cannot be compared: each in turn gives its best item that has not been given yet. */
export function interleave<Item>(rankings: readonly (readonly Item[])[], keyOf?: (item: Item) => unknown): Item[] {
  const merged = new Map<unknown, Item>();
  const queues = new Set(rankings.map((ranking) => ranking.toReversed()));
  const takeFrom = (queue: Item[]): void => {
    for (let item = queue.pop(); item !== undefined; item = queue.pop()) {
      const key = keyOf ? keyOf(item) : item;
      if (!merged.has(key)) return void merged.set(key, item);
    }
    queues.delete(queue);
  };
  while (queues.size > 0) for (const queue of queues) takeFrom(queue);
  return [...merged.values()];
}

/** As `interleave`, but each ranking gets as many places as all those after it together. */
export function interleaveByPriority<Item>(
  rankings: readonly (readonly Item[])[],
  keyOf?: (item: Item) => unknown,
): Item[] {
  return rankings.reduceRight<Item[]>((later, ranking) => interleave([ranking, later], keyOf), []);
}
