// postgresStore on a server of its own, with every commit flushed. Build first, and name any of: direct, queued, history.
import { fork } from "node:child_process";
import { once } from "node:events";
import { z } from "zod";
import { agent, createRuntime, type Model, type Runtime, type RuntimeOptions, tool } from "../../dist/src/index.js";
import { postgresStore } from "../../dist/src/interfaces/postgres/index.js";
import { postgresServer, sql } from "../../test/support/postgres-process.ts";
import { inTurn, median, timeMs, times } from "./measure.ts";
import { done } from "./tool-loop.ts";

const WRITES = 5;
const AT_ONCE = 100;
const ROUNDS = 5;
const RUNS_PER_ROUND = 1500;
const SAMPLES = 200;
const HISTORIES = [1000, 1_000_000];

const write = tool({ name: "write", inputSchema: z.object({ n: z.number() }), execute: () => "written" });
const generate: Model["generate"] = async ({ messages }) => {
  const turn = (messages.length - 1) / 2;
  const call = { id: `c${turn}`, name: "write", arguments: `{"n":${turn}}` };
  return turn === WRITES ? done : { text: "", toolCalls: [call], finishReason: "tool_calls" };
};
/** Six calls of an instant model, and five writes. */
const desk = agent({ name: "desk", tools: [write], model: { id: "instant", generate } });

function open(url: string, options: RuntimeOptions = {}): Promise<Runtime> {
  return createRuntime({ agents: [desk], store: postgresStore({ url }), ...options });
}

async function runOnce(runtime: Runtime): Promise<void> {
  const { status } = await runtime.run(desk, "Write, please.");
  if (status !== "SUCCEEDED") throw new Error(`A run ended as ${status}.`);
}

const typicalMs = async (work: () => Promise<unknown>): Promise<number> =>
  median(await inTurn(SAMPLES, () => timeMs(work)));

async function report(name: string, runtime: Runtime): Promise<void> {
  const callers = (): Promise<unknown> =>
    Promise.all(times(AT_ONCE, () => inTurn(RUNS_PER_ROUND / AT_ONCE, () => runOnce(runtime))));
  const rate = (1000 * RUNS_PER_ROUND) / median(await inTurn(ROUNDS, () => timeMs(callers)));
  const aloneMs = await typicalMs(() => runOnce(runtime));
  console.log(`${name}: ${aloneMs.toFixed(1)} ms alone, ${rate.toFixed(0)} runs a second with ${AT_ONCE} at once`);
  await runtime.close();
}

async function direct(url: string): Promise<void> {
  await report("Started by the worker", await open(url));
}

async function queued(url: string): Promise<void> {
  const worker = fork(import.meta.filename, [url], { env: { ...process.env, BENCH_WORKER: "1" } });
  await once(worker, "message");
  await report("Started by a client", await open(url, { workers: 0 }));
  worker.kill();
}

/** The stored runs are copies of one real run, each with only its last commit, which saves the disk gigabytes. */
async function history(url: string): Promise<void> {
  const runtime = await open(url);
  const { id } = await runtime.run(desk, "The oldest.", { userId: "rare" });
  const store = await postgresStore({ url }).open({ owner: "bench", leaseMs: 1000, log: console as never });
  const measures = {
    "A run": () => runOnce(runtime),
    "Look for runs to claim": () => store.due({ agents: ["desk"], exceptOwners: [], exceptIds: [], limit: 100 }),
    get: () => runtime.get(id),
    "A page of ids": () => store.list({ limit: 20 }),
    "by a status that none has": () => store.list({ status: "PAUSED", limit: 20 }),
    "by the oldest run's user": () => store.list({ userId: "rare", limit: 20 }),
    "Start and close": async () => (await open(url)).close(),
  };
  console.log(`| Stored runs | ${Object.keys(measures).join(" | ")} |`);
  for (const [index, count] of HISTORIES.entries()) {
    const fill = `WITH made AS (
        INSERT INTO troupe.runs (id, key, head, kind, agent, user_id, status, owner, rank, created_at)
        SELECT gen_random_uuid(), nextval('troupe.run_keys'), head, kind, agent, n % 10000, status, owner, rank, created_at
        FROM troupe.runs, generate_series(1, $1) n WHERE id = $2 RETURNING key, head
      ) INSERT INTO troupe.commits SELECT key, head, 0, entries FROM made JOIN troupe.commits USING (head) WHERE run = 1`;
    await sql(url, fill, [count - (HISTORIES[index - 1] ?? 0), id]);
    // As autovacuum would have by then.
    await sql(url, "ANALYZE troupe.runs, troupe.commits");
    const row = [String(count)];
    for (const work of Object.values(measures)) row.push((await typicalMs(work)).toFixed(2));
    console.log(`| ${row.join(" | ")} |`);
  }
  await Promise.all([runtime.close(), store.close()]);
}

const words = process.argv.slice(2);
if (process.env.BENCH_WORKER) {
  await open(words[0] as string);
  process.on("disconnect", () => process.exit()).send?.("ready");
} else {
  for (const part of [direct, queued, history]) {
    if (words.length > 0 && !words.includes(part.name)) continue;
    const server = await postgresServer();
    await part(server.url).finally(server.remove);
  }
}
