// How long other work holds up a stream in the same process, on SQLite. Build first. An argument picks loads by name.
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import * as troupe from "../../dist/src/index.js";
import { slowDown } from "../../test/support/slow-disk.ts";
import { desk, model, prose, sound, tool } from "./desk.ts";
import { inTurn, median, timeMs, times, withFile } from "./measure.ts";

const ROUNDS = 5;

interface Load {
  readonly agent: troupe.Runnable;
  prepare?(file: string): Promise<unknown>;
  work(runtime: troupe.Runtime, file: string): Promise<unknown>;
}

const run = async (runtime: troupe.Runtime): Promise<unknown> => sound(await runtime.run("desk", "Hi"));
/** So many callers, each of whom asks again as soon as it has its answer. */
const callers = (count: number, runs: number) => (runtime: troupe.Runtime) =>
  Promise.all(times(count, () => inTurn(runs, () => run(runtime))));
const paying = desk({ model: model(4), tools: [tool("look", "Paid.", { effect: "write" })] });

const loads: Record<string, Load> = {
  nothing: { agent: paying, work: () => sleep(300) },
  "100 callers": { agent: paying, work: callers(100, 20) },
  "100 callers, on a slow disk": {
    agent: paying,
    async prepare(file) {
      await (await troupe.createRuntime({ store: troupe.sqliteStore(file) })).close();
      slowDown(file, 20, 100);
    },
    work: callers(100, 5),
  },
  "10 callers, with results of 1 MB": {
    agent: desk({ model: model(2), tools: [tool("look", prose(170_000), { effect: "write" })] }),
    work: callers(10, 3),
  },
  "1,000 runs started at once": { agent: paying, work: callers(1000, 1) },
  "10,000 runs recovered": {
    agent: desk({ name: "bystander" }),
    async prepare(file) {
      const agents = [desk({ model: { id: "hangs", generate: () => new Promise(() => {}) } })];
      const first = await troupe.createRuntime({ agents, store: troupe.sqliteStore(file) });
      await Promise.all(times(10_000, () => first.spawn("desk", "Hi")));
      await first.close({ drainMs: 0 });
    },
    async work(_, file) {
      const second = await troupe.createRuntime({ agents: [desk()], store: troupe.sqliteStore(file) });
      await second.close({ drainMs: 60_000 });
    },
  },
  "a graph of 10,000 tasks": {
    agent: troupe.graph({ name: "desk", tasks: { all: { each: () => times(10_000, Number), execute: () => 1 } } }),
    work: run,
  },
  "3,000 calls in one turn": { agent: desk({ model: model(1, 3000) }), work: run },
  "1,000 children": {
    agent: desk({ model: model(1, 1000, () => "child"), agents: [desk({ name: "child" })] }),
    work: run,
  },
  "2,000 turns that never wait": { agent: desk({ model: model(2000) }), work: run },
};

/** The load's time, the event loop's median and 99th percentile delay, and the longest gap between two deltas. */
async function measure({ agent, prepare, work }: Load, file: string): Promise<number[]> {
  await prepare?.(file);
  let isOver = false;
  const generate: troupe.Model["generate"] = async (_, { onText }) => {
    for (; !isOver; await sleep(1)) onText("word ");
    onText("end");
    return { text: "", toolCalls: [], finishReason: "stop" };
  };
  const talker = troupe.agent({ name: "talker", model: { id: "talks", generate } });
  const runtime = await troupe.createRuntime({
    agents: [agent, talker, desk({ name: "early" })],
    store: troupe.sqliteStore(file),
  });
  let [lastAt, gap] = [0, 0];
  const reading = (async () => {
    for await (const { type } of runtime.stream(talker, "Hi")) {
      if (type !== "text.delta") continue;
      gap = Math.max(gap, performance.now() - lastAt);
      lastAt = performance.now();
    }
  })();
  // As in a process that has been up for a while, the store's thread has started.
  await runtime.run("early", "Hi");
  await sleep(200);

  gap = 0;
  const delay = monitorEventLoopDelay({ resolution: 1 });
  delay.enable();
  const ms = await timeMs(() => work(runtime, file));
  isOver = true;
  await reading;
  delay.disable();
  await runtime.close();
  return [ms, delay.percentile(50) / 1e6, delay.percentile(99) / 1e6, gap];
}

const filter = new RegExp(process.argv[2] ?? "", "i");
console.log(
  "| Load | It takes | Median delay | 99th percentile | Longest gap in the stream |\n| --- | --: | --: | --: | --: |",
);
for (const [name, load] of Object.entries(loads).filter(([name]) => filter.test(name))) {
  const rounds = await inTurn(ROUNDS, () => withFile((file) => measure(load, file)));
  const figures = times(4, (column) => median(rounds.map((round) => round[column] as number)).toFixed(0));
  console.log(`| ${[name, ...figures].join(" | ")} |`);
}
