// A graph of 10,000 tasks against one of 1,000. Build first. It fails if one takes over 12 times as long.
import { setImmediate } from "node:timers/promises";
import { createRuntime, graph, memoryStore, type Store, sqliteStore } from "../../dist/src/index.js";
import { inTurn, median, timeMs, times, withFile } from "./measure.ts";

const MAX_RATIO = 12;
/** Each shape is measured for about this long, after a quarter as long of warming up. */
const MEASURE_MS = 8000;

const execute = (): number => 1;
const named = (size: number, after: (n: number) => string[]): object =>
  Object.fromEntries(times(size, (n) => [`n${n}`, { execute, after: after(n) }]));

const shapes: Record<string, (size: number) => object> = {
  "side by side": (size) => named(size, () => []),
  "in a chain": (size) => named(size, (n) => (n > 0 ? [`n${n - 1}`] : [])),
  "as items of one task": (size) => ({ all: { execute, each: () => times(size, (n) => n) } }),
};

/** The sizes take turns in one process, so that a slow moment or a large heap weighs on both. */
async function measure(tasksOf: (size: number) => object, store: Store): Promise<[small: number, large: number][]> {
  const agents = [1000, 10_000].map((size) => graph({ name: `g${size}`, tasks: tasksOf(size) }));
  const runtime = await createRuntime({ agents, store });
  const run = async (size: number): Promise<void> => {
    const { error } = await runtime.run(`g${size}`, "Go");
    if (error) throw new Error(error.message);
    await setImmediate();
  };
  const roundsFor = async (ms: number): Promise<[number, number][]> => {
    const rounds: [number, number][] = [];
    for (const end = performance.now() + ms; performance.now() < end; )
      rounds.push([(await timeMs(() => inTurn(10, () => run(1000)))) / 10, await timeMs(() => run(10_000))]);
    return rounds;
  };
  await roundsFor(MEASURE_MS / 4);
  const rounds = await roundsFor(MEASURE_MS);
  await runtime.close();
  return rounds;
}

console.log("| Tasks | Store | 1,000 | 10,000 | Ratio |\n| --- | --- | --: | --: | --: |");
for (const [shape, tasksOf] of Object.entries(shapes)) {
  for (const [name, open] of Object.entries({ memory: () => memoryStore(), SQLite: sqliteStore })) {
    const rounds = await withFile((file) => measure(tasksOf, open(file)));
    const [small, large] = [median(rounds.map(([ms]) => ms)), median(rounds.map(([, ms]) => ms))];
    console.log(`| ${shape} | ${name} | ${[small, large, large / small].map((n) => n.toFixed(1)).join(" | ")} |`);
    if (large / small > MAX_RATIO) process.exitCode = 1;
  }
}
