import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { postgresStore } from "troupe/postgres";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { clusterWorld } from "../support/cluster-world.ts";
import { proxyTo } from "../support/postgres-proxy.ts";
import { newSchema, postgresServer } from "../support/postgres-server.ts";

const id = "it";
/** Longer than any test, so nothing here moves because a lease ran out. */
const LONG_LEASE_MS = 120_000;

/** A world, and a runtime in it that reaches the server through a proxy. */
async function behindProxy({ leaseMs = LONG_LEASE_MS, outageMs = 60_000, ...options } = {}) {
  const place = newSchema();
  const world = clusterWorld(place, leaseMs);
  const proxy = await proxyTo(place.url);
  const runtime = await world.here({ store: postgresStore({ ...place, url: proxy.url, outageMs }), ...options });
  return { world, proxy, runtime };
}

describe.each([true, false])("the connection closes on an append (it was delivered: %s)", (isDelivered) => {
  test.each(["run.created", "call.started", "call.finished"])("that of %s counts once", async (entry) => {
    const { world, proxy, runtime } = await behindProxy();
    const hasHungUp = proxy.hangUpAt(entry, { isDelivered });
    const run = await runtime.run("desk", "refund", { id });
    expect([run.output, hasHungUp()]).toEqual(["refund done", true]);
    expect(await (await world.here()).get(id)).toEqual(run);
    expect([world.ledger("refund").length, world.ledger("model").length]).toEqual([1, 2]);
  });
});

describe("a worker is cut off", () => {
  test("its run moves at once if no effect is under way, and what it does afterwards is refused", async () => {
    const { world, proxy, runtime } = await behindProxy({ faults: { slow: "hold before" } });
    const late = runtime.run("desk", "slow, refund", { id });
    await world.held();
    const other = await world.here();
    proxy.cut();
    const run = await other.wait(id);
    runtime.release();
    proxy.mend();
    expect(await late).toEqual({ ...run, output: "slow done; refund done" });
    expect(world.ledger("refund")).toHaveLength(1);
  });

  test("for a moment in a write: the run stays, and the outcome is known", async () => {
    const { world, proxy, runtime } = await behindProxy({ faults: { refund: "hold after" } });
    const result = runtime.run("desk", "refund", { id });
    await world.held();
    await world.here();
    proxy.cut();
    await sleep(400);
    runtime.release();
    proxy.mend();
    expect(await result).toMatchObject({ status: "SUCCEEDED", output: "refund done" });
    expect(world.ledger("refund")).toHaveLength(1);
  });

  test("for good in a write: once its lease has run out, a person is asked", async () => {
    const { world, proxy, runtime } = await behindProxy({ leaseMs: 600, faults: { refund: "hold after" } });
    await runtime.spawn("desk", "refund", { id });
    await world.held();
    const other = await world.here();
    proxy.cut();
    expect((await other.wait(id)).pending).toMatchObject([{ kind: "outcome_unknown" }]);
    expect(world.ledger("refund")).toHaveLength(1);
  });

  test("for longer than outageMs: the caller is told, and the run goes on afterwards", async () => {
    const { world, proxy, runtime } = await behindProxy({ outageMs: 200, faults: { slow: "hold before" } });
    const handle = await runtime.spawn("desk", "slow, refund", { id });
    await world.held();
    proxy.cut();
    runtime.release();
    await expect(handle.result()).rejects.toMatchObject({ code: "STORE_FAILED" });
    proxy.mend();
    expect((await runtime.wait(id)).output).toBe("slow done; refund done");
  });

  test("close() still ends, and the run is there for the next worker", async () => {
    const { world, proxy, runtime } = await behindProxy({ faults: { slow: "hold before" } });
    await runtime.spawn("desk", "slow, refund", { id });
    await world.held();
    proxy.cut();
    await runtime.close();
    expect((await (await world.here()).wait(id)).output).toBe("slow done; refund done");
  });
});

test("when the network goes silent, a worker reconnects, or its run moves, and close() ends", async () => {
  const [blip, lost] = await Promise.all(
    [LONG_LEASE_MS, 600].map(async (leaseMs) => {
      const scene = await behindProxy({ leaseMs, faults: { slow: "hold before" } });
      const handle = await scene.runtime.spawn("desk", "slow, refund", { id });
      await scene.world.held();
      // It leaves a connection idle in the pool.
      await Promise.all([scene.runtime.list(), scene.runtime.get(id)]);
      scene.proxy.silence();
      scene.runtime.release();
      return { ...scene, handle };
    }),
  );
  blip.proxy.mend();
  const [recovered, moved] = await Promise.all([
    blip.handle.result(),
    lost.world.here().then((other) => other.wait(id)),
    lost.runtime.close(),
  ]);
  expect([recovered.output, moved.output]).toEqual(Array(2).fill("slow done; refund done"));
  expect([blip.world.ledger("refund").length, lost.world.ledger("refund").length]).toEqual([1, 1]);
}, 60_000);

test("workers that are frozen and thawed among their commits hold up no other, and pay nothing twice", async () => {
  const world = clusterWorld(newSchema());
  const [client, frozen] = await Promise.all([world.here({ workers: 0 }), world.elsewhere()]);
  const ids = Array.from({ length: 200 }, (_, n) => `refund-${n}`);
  const results = Promise.all(ids.map((id) => client.run("desk", "charge, refund", { id })));
  await vi.waitUntil(() => world.ledger("charge").length > 20, { timeout: 20_000, interval: 2 });
  frozen.freeze();
  await world.here();
  const runs = await results;
  frozen.thaw();
  await frozen.call("close");

  const paid = world.ledger("refund").map(({ runId }) => runId);
  expect(new Set(paid).size).toBe(paid.length);
  for (const run of runs)
    if (run.status === "SUCCEEDED") expect(paid).toContain(run.id);
    else expect(run.pending).toMatchObject([{ kind: "outcome_unknown" }]);
});

test("runs go on, and the lease holds, while the program has taken all of the pool", async () => {
  const { url, schema } = newSchema();
  const pool = new pg.Pool({ connectionString: url, max: 3 });
  onTestFinished(() => pool.end());
  const world = clusterWorld({ url, schema }, 1500);
  const runtime = await world.here({ store: postgresStore({ pool, schema }), faults: { refund: "hold after" } });
  const taken = await Promise.all([pool.connect(), pool.connect()]);
  onTestFinished(() => {
    for (const client of taken) client.release();
  });

  const result = runtime.run("desk", "refund", { id });
  await world.held();
  await world.here();
  await sleep(1800);
  runtime.release();
  expect((await result).output).toBe("refund done");
  expect((await runtime.list()).runs).toMatchObject([{ id }]);
});

test("a restart or crash of the server is nobody's death, and loses and repeats nothing", {
  timeout: 120_000,
}, async () => {
  const server = await postgresServer();
  onTestFinished(server.remove);
  const world = clusterWorld({ url: server.url }, LONG_LEASE_MS);
  const [client, worker] = [
    await world.here({ workers: 0 }),
    await world.elsewhere({ faults: { slow: "hold before" } }),
  ];
  const held = worker.call("run", "desk", "slow", { id });
  await world.held();

  const ids = [];
  const results = [];
  for (const signal of ["SIGINT", "SIGQUIT"] as const) {
    const mark = ids.length + 10;
    for (let count = 0; count < 150; count++) {
      ids.push(`refund-${ids.length}`);
      results.push(client.run("desk", "refund", { id: ids.at(-1) }));
    }
    await vi.waitUntil(() => world.ledger("refund").length >= mark, { timeout: 60_000, interval: 2 });
    // It is the last to come back, and a runtime that knows nothing of the restart looks at its runs meanwhile.
    worker.freeze();
    await server.kill(signal).then(server.start);
    const newcomer = await world.here();
    await sleep(250);
    await newcomer.close({ drainMs: 10_000 });
    expect(world.ledger("slow")).toEqual([]);
    worker.thaw();
    await Promise.all(results);
  }
  worker.begin("release");
  expect((await held).output).toBe("slow done");
  expect((await Promise.all(results)).map(({ output }) => output)).toEqual(Array(300).fill("refund done"));
  expect(
    world
      .ledger("refund")
      .map(({ runId }) => runId)
      .sort(),
  ).toEqual(ids.sort());
});
