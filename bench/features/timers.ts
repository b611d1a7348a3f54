// Runs that wait for a time. Build first, and run it with `--expose-gc`. It fails if one starts early or is lost.
// An argument names a NATS or Postgres server to measure, in place of the memory and SQLite stores.
import { setTimeout as sleep } from "node:timers/promises";
import {
  agent,
  createRuntime,
  type Model,
  memoryStore,
  type Runtime,
  type Store,
  sqliteStore,
} from "../../dist/src/index.js";
import { inTurn, median, timeMs, times, withFile } from "./measure.ts";

const WAITING = 100_000;
const AT_ONCE = 10_000;
const IDLE_MS = 5000;
const YEAR_MS = 365 * 86_400_000;

let starts: number[] = [];
const generate: Model["generate"] = async () => {
  starts.push(Date.now());
  return { text: "Done.", toolCalls: [], finishReason: "stop" };
};
const agents = [agent({ name: "desk", model: { id: "clock", generate } })];

async function spawnAll(runtime: Runtime, count: number, startAt?: Date): Promise<void> {
  await inTurn(count / 1000, async () => {
    await Promise.all(times(1000, () => runtime.spawn("desk", "Go", { startAt })));
  });
}

/** CPU time for each second, and the heap. */
async function idleCost(): Promise<string> {
  globalThis.gc?.();
  await sleep(IDLE_MS / 2);
  const before = process.cpuUsage();
  await sleep(IDLE_MS);
  const { user, system } = process.cpuUsage(before);
  return `${((user + system) / IDLE_MS).toFixed(1)} ms, ${(process.memoryUsage().heapUsed / 2 ** 20).toFixed(0)} MiB`;
}

async function started(count: number): Promise<number[]> {
  while (starts.length < count) await sleep(5);
  const all = starts;
  starts = [];
  return all;
}

async function measure(name: string, store: Store): Promise<void> {
  const runtime = await createRuntime({ agents, store, maxQueued: AT_ONCE * 2 });
  const withNone = await idleCost();
  const storingMs = await timeMs(() => spawnAll(runtime, WAITING, new Date(Date.now() + YEAR_MS)));
  const withMany = await idleCost();

  // Another runtime stores these, so this one has only the store to go by.
  const client = await createRuntime({ agents, store, workers: 0, maxQueued: AT_ONCE * 2 });
  const late = await inTurn(20, async (n) => {
    const startAt = new Date(Date.now() + 300 + 7 * n);
    await client.spawn("desk", "Go", { startAt });
    return ((await started(1))[0] as number) - startAt.getTime();
  });

  const at = Date.now() + Math.ceil(((3 * storingMs) / WAITING) * AT_ONCE) + 1000;
  await spawnAll(client, AT_ONCE, new Date(at));
  const burst = await started(AT_ONCE);
  await Promise.all([runtime.close(), client.close()]);
  if (Math.min(...late) < 0 || (burst[0] as number) < at) process.exitCode = 1;

  const backlog = await createRuntime({ agents, store, workers: 0, maxQueued: AT_ONCE * 2 });
  await spawnAll(backlog, AT_ONCE);
  await backlog.close();
  const worker = await createRuntime({ agents, store });
  const usual = await started(AT_ONCE);
  await worker.close();

  const rates = [burst, usual].map((all) =>
    Math.round((AT_ONCE * 1000) / ((all.at(-1) as number) - (all[0] as number))),
  );
  console.log(`| ${[name, withNone, withMany, `${median(late)}, ${Math.max(...late)}`, ...rates].join(" | ")} |`);
}

console.log("| Store | Idle, none waiting | Idle, 100,000 | Late, ms | Due at once, runs/s | Queued, runs/s |");
console.log("| --- | --: | --: | --: | --: | --: |");
const [url] = process.argv.slice(2);
const namespace = `timers${Date.now()}`;
if (url?.startsWith("nats")) {
  const { natsStore } = await import("../../dist/src/interfaces/nats/index.js");
  await measure("NATS", natsStore({ servers: url, namespace }));
} else if (url) {
  const { postgresStore } = await import("../../dist/src/interfaces/postgres/index.js");
  await measure("Postgres", postgresStore({ url, schema: namespace }));
} else {
  await withFile((file) => measure("SQLite", sqliteStore(file)));
  await measure("memory", memoryStore());
}
