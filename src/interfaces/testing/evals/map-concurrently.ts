/** Works on up to `concurrency` items at once, and takes each only when there is room. Results keep the items' order. */
export async function mapConcurrently<Item, Result>(
  items: Iterable<Item> | AsyncIterable<Item>,
  concurrency: number,
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  const numbered = (async function* () {
    let index = 0;
    for await (const item of items) yield [index++, item] as const;
  })();
  const worker = async (): Promise<void> => {
    for await (const [index, item] of numbered) results[index] = await work(item);
  };
  // Nothing is left running behind a failure.
  for (const end of await Promise.allSettled(Array.from({ length: concurrency }, worker)))
    if (end.status === "rejected") throw end.reason;
  return results;
}
