// What tenants and limits cost, in CPU time. Build first. It fails if a ratio is over its bound.
import {
  agent,
  createRuntime,
  type Model,
  memoryStore,
  type RuntimeOptions,
  type Store,
  sqliteStore,
} from "../../dist/src/index.js";
import { inTurn, median, times, withFile } from "./measure.ts";

const ROUNDS = 7;
const RUNS = 3000;
const CALLERS = 100;
const BACKLOG = 20_000;
const WORKERS = 16;

const generate: Model["generate"] = async () => ({ text: "Done.", toolCalls: [], finishReason: "stop" });
const agents = [agent({ name: "desk", model: { id: "instant", generate } })];
const limits: RuntimeOptions["limits"] = ({ tenantId }) => [{ key: `tenant:${tenantId}`, running: CALLERS }];

/** Microseconds for each of `count` runs. */
async function cpuFor(count: number, work: () => Promise<unknown>): Promise<number> {
  const before = process.cpuUsage();
  await work();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / count;
}

async function runs(store: Store, tenantId?: string): Promise<number> {
  const runtime = await createRuntime({ agents, store, limits: tenantId ? limits : undefined });
  const run = async (): Promise<void> => {
    const { error } = await runtime.run("desk", "Go", { tenantId });
    if (error) throw new Error(error.message);
  };
  return cpuFor(RUNS, () => Promise.all(times(CALLERS, () => inTurn(RUNS / CALLERS, run)))).finally(() =>
    runtime.close(),
  );
}

/** A backlog that waits in one process's scheduler. */
async function queued(tenants: number): Promise<number> {
  const runtime = await createRuntime({ agents, store: memoryStore(), workers: WORKERS });
  const flood = (): Promise<unknown> =>
    Promise.all(times(BACKLOG, (n) => runtime.run("desk", "Go", { tenantId: `t${n % tenants}` })));
  return cpuFor(BACKLOG, flood).finally(() => runtime.close());
}

/** The first runs of a backlog that waits in the store. */
async function stored(store: Store, tenants: number): Promise<number> {
  const front = await createRuntime({ agents, store, workers: 0 });
  await Promise.all(times(BACKLOG, (n) => front.spawn("desk", "Go", { tenantId: `t${n % tenants}` })));
  await front.close();
  let left = RUNS;
  let finish = (): void => {};
  const finished = new Promise<void>((resolve) => (finish = resolve));
  const count: Model["generate"] = (...request) => {
    if (--left === 0) finish();
    return generate(...request);
  };
  const counted = [agent({ name: "desk", model: { id: "instant", generate: count } })];
  const worker = createRuntime({ agents: counted, store, workers: WORKERS, drainMs: 0 });
  return cpuFor(RUNS, () => finished).finally(async () => (await worker).close());
}

type Measure = () => Promise<number>;

async function compare(what: string, rounds: number, bound: number, base: Measure, other: Measure): Promise<void> {
  const pairs = await inTurn(rounds, async () => [await base(), await other()] as const);
  const ratio = median(pairs.map(([a, b]) => b / a));
  const [a, b] = [0, 1].map((side) => median(pairs.map((pair) => pair[side] as number)).toFixed(0));
  console.log(`${what}: ${a} and ${b} µs a run, ${ratio.toFixed(2)} times`);
  if (ratio > bound) process.exitCode = 1;
}

const onFile = (measure: (store: Store) => Promise<number>) => () => withFile((file) => measure(sqliteStore(file)));

await compare(
  "plain, and with a tenant and a limit, in memory",
  ROUNDS,
  1.5,
  () => runs(memoryStore()),
  () => runs(memoryStore(), "acme"),
);
await compare(
  "plain, and with a tenant and a limit, on SQLite",
  ROUNDS,
  1.5,
  onFile(runs),
  onFile((store) => runs(store, "acme")),
);
await compare(
  "10 and 10,000 tenants, queued in one process",
  3,
  1.3,
  () => queued(10),
  () => queued(10_000),
);
await compare(
  "10 and 10,000 tenants, queued in SQLite",
  1,
  1.3,
  onFile((store) => stored(store, 10)),
  onFile((store) => stored(store, 10_000)),
);
