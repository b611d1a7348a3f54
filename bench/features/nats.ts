// natsStore on a server of its own. Build first, and name any of: throughput, history, workers.
import { fork } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { agent, createRuntime, type Runtime, type RuntimeOptions } from "../../dist/src/index.js";
import { natsStore } from "../../dist/src/interfaces/nats/index.js";
import { natsServer } from "../../test/support/nats-process.ts";
import { inTurn, median, timeMs } from "./measure.ts";
import { done, toolLoop } from "./tool-loop.ts";

const AT_ONCE = 100;
const ROUNDS = 5;
const RUNS_PER_ROUND = 1500;
const HISTORIES = [1000, 50_000];
const MODEL_MS = 200;
const SLOTS = 10;
const QUEUED_RUNS = 450;

const agents = [toolLoop, agent({ name: "slow", model: { id: "slow", generate: () => sleep(MODEL_MS, done) } })];

function open(servers: string, namespace: string, options: RuntimeOptions = {}): Promise<Runtime> {
  return createRuntime({ agents, store: natsStore({ servers, namespace }), ...options });
}

const typical = async (measure: () => Promise<number>): Promise<number> => median(await inTurn(ROUNDS, measure));

async function runsPerSecond(runtime: Runtime, name: string, count: number): Promise<number> {
  let left = count;
  const caller = async (): Promise<void> => {
    while (left-- > 0) {
      const { status } = await runtime.run(name, "Count, please.");
      if (status !== "SUCCEEDED") throw new Error(`A run ended as ${status}.`);
    }
  };
  return (1000 * count) / (await timeMs(() => Promise.all(Array.from({ length: AT_ONCE }, caller))));
}

async function throughput(servers: string): Promise<void> {
  const runtime = await open(servers, "throughput");
  const rate = await typical(() => runsPerSecond(runtime, "tools", RUNS_PER_ROUND));
  const listMs = await timeMs(() => runtime.list({ limit: 20 }));
  console.log(`${rate.toFixed(0)} runs a second, and ${listMs.toFixed(0)} ms for a list right after them`);
  await runtime.close();
}

async function history(servers: string): Promise<void> {
  const runtime = await open(servers, "history");
  const { id } = await runtime.run("tools", "The oldest.", { userId: "rare" });
  const measures = {
    "Start and close": async () => (await open(servers, "history")).close(),
    get: () => runtime.get(id),
    list: () => runtime.list({ limit: 20 }),
    "list, by a status that none has": () => runtime.list({ status: "RUNNING" }),
    "list, by the oldest run's user": () => runtime.list({ userId: "rare" }),
  };
  console.log(`| Finished runs | ${Object.keys(measures).join(" | ")} |`);
  for (const [index, count] of HISTORIES.entries()) {
    await runsPerSecond(runtime, "tools", count - (HISTORIES[index - 1] ?? 0));
    const row = [String(count)];
    for (const work of Object.values(measures)) row.push((await typical(() => timeMs(work))).toFixed(1));
    console.log(`| ${row.join(" | ")} |`);
  }
  await runtime.close();
}

async function workers(servers: string): Promise<void> {
  const rates: number[] = [];
  for (const count of [1, 3]) {
    const namespace = `workers${count}`;
    const client = await open(servers, namespace, { workers: 0 });
    const processes = Array.from({ length: count }, () =>
      fork(import.meta.filename, [servers, namespace], { env: { ...process.env, BENCH_WORKER: "1" } }),
    );
    await Promise.all(processes.map((worker) => once(worker, "message")));
    await runsPerSecond(client, "slow", SLOTS * count);
    rates.push(await runsPerSecond(client, "slow", QUEUED_RUNS));
    for (const worker of processes) worker.kill();
    await client.close();
  }
  const [one = 0, three = 0] = rates;
  console.log(`One worker ${one.toFixed(1)} runs a second, three ${three.toFixed(1)}: ${(three / one).toFixed(2)}x`);
}

async function withServer(work: (servers: string) => Promise<void>): Promise<void> {
  const server = await natsServer();
  await work(server.url).finally(server.remove);
}

const words = process.argv.slice(2);
if (process.env.BENCH_WORKER) {
  const [servers = "", namespace = ""] = words;
  await open(servers, namespace, { workers: SLOTS });
  process.on("disconnect", () => process.exit()).send?.("ready");
} else {
  for (const part of [throughput, history, workers])
    if (words.length === 0 || words.includes(part.name)) await withServer(part);
}
