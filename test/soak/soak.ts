// `npm run soak -- sqlite|postgres|nats|memory [RUNS] [KILLS]`. It exits with 1 if a run or a signal is lost, a run stuck, or a payment repeated.
import assert from "node:assert/strict";
import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createRuntime } from "troupe";
import { natsServer } from "../support/nats-process.ts";
import { postgresServer } from "../support/postgres-process.ts";
import { checkoutAt, deskAt, paymentsIn, storeOf } from "./desk.ts";

const [kind = "sqlite", ...given] = process.argv.slice(2);
const server = await { nats: natsServer, postgres: postgresServer }[kind]?.();
const [runs, kills] = (server ? [20_000, 20] : [100_000, 200]).map((usual, index) => Number(given[index] ?? usual));
const AT_ONCE = 400;
const STUCK_MS = 120_000;

const place = {
  folder: mkdtempSync(join(tmpdir(), "troupe-soak-")),
  server: server && (kind === "nats" ? { servers: server.url } : { url: server.url }),
};
writeFileSync(`${place.folder}/ledger`, "");
const desk = deskAt(place);
const checkout = checkoutAt(place);
const started = performance.now();

const heapMB = () => {
  globalThis.gc?.();
  return Number((process.memoryUsage().heapUsed / 2 ** 20).toFixed(1));
};

async function inLanes(count: number, work: (index: number) => Promise<unknown>) {
  let next = 0;
  const lane = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, lane));
}

/** One process does all the runs, and then leaves 10,000 paused. */
async function watchMemory() {
  const runtime = await createRuntime({ agents: [desk], store: storeOf(place) });
  const heaps = [];
  for (let round = 0; round < 5; round++) {
    await inLanes(runs / 5, async (index) =>
      assert.equal((await runtime.run(desk, `o${round}-${index}`)).status, "SUCCEEDED"),
    );
    heaps.push(heapMB());
  }
  await inLanes(10_000, async (index) => assert.equal((await runtime.run(desk, `held${index}`)).status, "PAUSED"));
  const withPaused = heapMB();
  await runtime.close();
  assert.ok(Math.max(...heaps, withPaused) < heaps[0] + 3, "the heap grew");
  return { runs, heapMBByFifth: heaps, heapMBWith10000Paused: withPaused };
}

/** A client that runs nothing itself keeps two workers busy, and kills them in turn. Every fifth run is a workflow. */
async function killWorkers() {
  const hire = async (): Promise<ChildProcess> => {
    const worker = fork(new URL("worker.ts", import.meta.url), [JSON.stringify(place)]);
    await once(worker, "message");
    return worker;
  };
  const workers = await Promise.all([hire(), hire()]);
  const client = await createRuntime({
    agents: [desk, checkout],
    store: storeOf(place),
    workers: 0,
    logLevel: "error",
  });
  const tally = { runs, workerKills: 0, serverKills: 0, unknownOutcomes: 0 };
  let killing: Promise<unknown> = Promise.resolve();

  async function kill() {
    const index = tally.workerKills++ % 2;
    workers[index].kill("SIGKILL");
    await once(workers[index], "exit");
    if (server && tally.workerKills % 5 === 0) {
      await server.kill().then(server.start);
      tally.serverKills++;
    }
    workers[index] = await hire();
  }

  const runsPerKill = Math.ceil(runs / kills);
  let ledger = { paid: new Set<string>(), at: 0 };
  await inLanes(runs, async (index) => {
    // Runs wait for the kill before, so that all the kills fall among them.
    if (index % runsPerKill === runsPerKill >> 1) killing = killing.then(kill);
    if (index % runsPerKill === 0 || index > (tally.workerKills + 1) * runsPerKill) await killing;
    const order = `o${index}`;
    const stuck = setTimeout(() => assert.fail(`${order} is stuck`), STUCK_MS);
    const isWorkflow = index % 5 === 0;
    let run = await client.run(isWorkflow ? checkout : desk, order, { id: order });
    if (isWorkflow) for (const n of [1, 1, 2]) await client.signal(order, "n", n, { key: `k${n}` });
    while (run.status === "PAUSED") {
      if (run.pending[0]?.kind !== "outcome_unknown") {
        run = await sleep(50).then(() => client.wait(order));
        continue;
      }
      tally.unknownOutcomes++;
      if (ledger.at <= Date.parse(run.updatedAt)) ledger = { at: Date.now(), paid: new Set(paymentsIn(place)) };
      run = await client.resume(order, {
        [run.pending[0].id]: ledger.paid.has(order) ? { result: "paid" } : { retry: true },
      });
    }
    clearTimeout(stuck);
    assert.equal(run.status, "SUCCEEDED", run.error?.message);
    if (isWorkflow) assert.deepEqual(run.output, [1, 2]);
  });
  await killing;
  await client.close();
  for (const worker of workers) worker.kill("SIGKILL");

  assert.ok(tally.workerKills > 0, "no worker was killed");
  const payments = paymentsIn(place);
  assert.equal(new Set(payments).size, runs, "every order is paid");
  assert.equal(payments.length, runs, "none is paid twice");
  return tally;
}

try {
  console.log({
    ...(await (kind === "memory" ? watchMemory() : killWorkers())),
    seconds: Math.round((performance.now() - started) / 1000),
  });
} finally {
  await server?.remove();
  rmSync(place.folder, { recursive: true, force: true });
}
