// Every feature at a usual size and ten times that. Build first, and run it with `--expose-gc`. An argument picks
// cases by name, and --nats or --postgres the store. --scale multiplies the sizes, which shows growth that small costs hide.
import { dirname } from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { sqliteStore } from "../../dist/src/index.js";
import { natsStore } from "../../dist/src/interfaces/nats/index.js";
import { postgresStore } from "../../dist/src/interfaces/postgres/index.js";
import { natsServer } from "../../test/support/nats-process.ts";
import { postgresServer } from "../../test/support/postgres-process.ts";
import { inTurn, median, timeMs, withFile } from "./measure.ts";
import { data } from "./wide/data.ts";
import { interfaces } from "./wide/interfaces.ts";
import { operations } from "./wide/operations.ts";
import { runs } from "./wide/runs.ts";
import { trees } from "./wide/trees.ts";
import { waiting } from "./wide/waiting.ts";
import { type Cases, type Job, World } from "./wide/world.ts";

const { values, positionals } = parseArgs({
  options: {
    nats: { type: "boolean" },
    postgres: { type: "boolean" },
    rounds: { type: "string", default: "5" },
    scale: { type: "string", default: "1" },
  },
  allowPositionals: true,
});

const postgres = values.postgres ? await postgresServer() : undefined;
let schemas = 0;

async function worldAt(file: string): Promise<World> {
  if (postgres) {
    const [{ url }, schema] = [postgres, `case${++schemas}`];
    return new World(postgresStore({ url, schema }), ["--store", url, "--schema", schema], dirname(file));
  }
  if (!values.nats) return new World(sqliteStore(file), ["--store", file], dirname(file));
  const { url, remove } = await natsServer();
  const world = new World(natsStore({ servers: url }), ["--nats", url], dirname(file));
  world.afterwards(remove);
  return world;
}

/** Sets a case up in a world of its own, and gives what `look` makes of its job. */
function measure<Figures>(
  [, prepare]: Cases[string],
  size: number,
  look: (job: Job) => Promise<Figures>,
): Promise<Figures> {
  return withFile(async (file) => {
    const world = await worldAt(file);
    try {
      return await look(await prepare(size, world));
    } finally {
      await world.close();
    }
  });
}

/** The job's milliseconds, and the longest that it kept the event loop from turning. */
async function timesOf(job: Job): Promise<{ ms: number; stall: number }> {
  const delay = monitorEventLoopDelay({ resolution: 1 });
  delay.enable();
  // A stall is seen only between two ticks of the monitor.
  await sleep(5);
  const ms = await timeMs(job);
  await sleep(5);
  delay.disable();
  return { ms, stall: delay.max / 1e6 };
}

/** The MiB that the job leaves in the heap. Apart from the times, since a forced collection throws compiled code away. */
async function heapOf(job: Job): Promise<number> {
  const used = (): number => {
    (gc as NodeJS.GCFunction)();
    return process.memoryUsage().heapUsed / 2 ** 20;
  };
  const before = used();
  await job();
  return used() - before;
}

const filter = new RegExp(positionals[0] ?? "", "i");
console.log("| Case | Usual size | ms | At ten times | Ratio | Longest stall | At ten times | MiB kept at ten times |");
console.log(`| --- |${" --: |".repeat(7)}`);
try {
  for (const [name, each] of Object.entries({ ...runs, ...trees, ...waiting, ...data, ...interfaces, ...operations })) {
    if (!filter.test(name)) continue;
    const size = each[0] * Number(values.scale);
    // Unmeasured, so that the usual size does not pay for loading and compiling.
    await inTurn(3, () => measure(each, size, timesOf));
    const rounds = await inTurn(
      Number(values.rounds),
      async () => [await measure(each, size, timesOf), await measure(each, size * 10, timesOf)] as const,
    );
    const atBothSizes = (figure: "ms" | "stall"): number[] =>
      ([0, 1] as const).map((at) => median(rounds.map((round) => round[at][figure])));
    const [usual, large] = atBothSizes("ms") as [number, number];
    const figures = [usual, large, large / usual, ...atBothSizes("stall"), await measure(each, size * 10, heapOf)];
    console.log(`| ${[name, size.toLocaleString("en"), ...figures.map((figure) => figure.toFixed(1))].join(" | ")} |`);
  }
} finally {
  await postgres?.remove();
}
