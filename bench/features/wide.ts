// Every feature at a usual size and ten times that. Build first. An argument picks cases by name, and --nats the store.
// --scale multiplies the sizes, which shows growth that small costs hide.
import { dirname } from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { sqliteStore } from "../../dist/src/index.js";
import { natsStore } from "../../dist/src/interfaces/nats/index.js";
import { natsServer } from "../../test/support/nats-process.ts";
import { inTurn, median, timeMs, withFile } from "./measure.ts";
import { data } from "./wide/data.ts";
import { interfaces } from "./wide/interfaces.ts";
import { runs } from "./wide/runs.ts";
import { trees } from "./wide/trees.ts";
import { type Cases, World } from "./wide/world.ts";

const { values, positionals } = parseArgs({
  options: {
    nats: { type: "boolean" },
    rounds: { type: "string", default: "5" },
    scale: { type: "string", default: "1" },
  },
  allowPositionals: true,
});

async function worldAt(file: string): Promise<World> {
  if (!values.nats) return new World(sqliteStore(file), ["--store", file], dirname(file));
  const { url, remove } = await natsServer();
  const world = new World(natsStore({ servers: url }), ["--nats", url], dirname(file));
  world.afterwards(remove);
  return world;
}

/** The job's milliseconds, and the longest that it kept the event loop from turning. */
async function measure([, prepare]: Cases[string], size: number): Promise<{ ms: number; stall: number }> {
  return withFile(async (file) => {
    const world = await worldAt(file);
    try {
      const job = await prepare(size, world);
      const delay = monitorEventLoopDelay({ resolution: 1 });
      delay.enable();
      // A stall is seen only between two ticks of the monitor.
      await sleep(5);
      const ms = await timeMs(job);
      await sleep(5);
      delay.disable();
      return { ms, stall: delay.max / 1e6 };
    } finally {
      await world.close();
    }
  });
}

const filter = new RegExp(positionals[0] ?? "", "i");
console.log("| Case | Usual size | ms | At ten times | Ratio | Longest stall | At ten times |");
console.log("| --- | --: | --: | --: | --: | --: | --: |");
for (const [name, each] of Object.entries({ ...runs, ...trees, ...data, ...interfaces }).filter(([name]) =>
  filter.test(name),
)) {
  const size = each[0] * Number(values.scale);
  // Unmeasured, so that the usual size does not pay for loading and compiling.
  await inTurn(3, () => measure(each, size));
  const rounds = await inTurn(
    Number(values.rounds),
    async () => [await measure(each, size), await measure(each, size * 10)] as const,
  );
  const [usual, large] = ([0, 1] as const).map((at) => median(rounds.map((round) => round[at].ms))) as [number, number];
  const stalls = ([0, 1] as const).map((at) => median(rounds.map((round) => round[at].stall)).toFixed(0));
  const figures = [usual, large, large / usual].map((figure) => figure.toFixed(1));
  console.log(`| ${[name, size.toLocaleString("en"), ...figures, ...stalls].join(" | ")} |`);
}
