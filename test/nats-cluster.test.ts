import { expect, test, vi } from "vitest";
import { natsCluster } from "./support/nats-server.ts";
import { natsWorld } from "./support/nats-world.ts";

const RUNS = 1000;
const JOURNALS = "TROUPE_default_JOURNALS";

test("1,000 refunds are each paid once while workers and servers are killed, frozen and restarted", async () => {
  const cluster = await natsCluster();
  const world = natsWorld({ servers: cluster.servers }, 3000);
  const worker = () => world.elsewhere({ workers: 8 });
  const [client, killed, frozen] = await Promise.all([world.here({ workers: 0 }), worker(), worker(), worker()]);
  expect((await cluster.streamInfo(JOURNALS)).config.num_replicas).toBe(3);
  const paid = (count) => vi.waitUntil(() => world.ledger("refund").length >= count, { timeout: 60_000, interval: 20 });
  const isPaid = (id) => world.ledger("refund").some(({ runId }) => runId === id);

  const ids = Array.from({ length: RUNS }, (_, index) => `refund-${index}`);
  async function refund(id) {
    let run = await client.run("desk", "refund", { id });
    while (run.status === "PAUSED") {
      // Until the frozen worker has woken, the ledger cannot say whether it will yet pay.
      await faults;
      run = await client.resume(id, { [run.pending[0].id]: isPaid(id) ? { result: "refund done" } : { retry: true } });
    }
    return run;
  }

  async function causeFaults() {
    await paid(100);
    await killed.kill();
    await worker();
    await paid(200);
    frozen.freeze();
    await paid(400);
    const leader = await cluster.leaderOf(JOURNALS);
    await leader.kill();
    await paid(world.ledger("refund").length + 100);
    frozen.thaw();
    await leader.start();
    await paid(700);
    await Promise.all(cluster.nodes.map((node) => node.kill()));
    expect(world.ledger("refund").length).toBeLessThan(RUNS);
    await Promise.all(cluster.nodes.map((node) => node.start()));
  }
  const faults = causeFaults();
  const [runs] = await Promise.all([Promise.all(ids.map(refund)), faults]);

  expect(runs.filter(({ output }) => output !== "refund done")).toEqual([]);
  expect(
    world
      .ledger("refund")
      .map(({ runId }) => runId)
      .sort(),
  ).toEqual(ids.toSorted());
}, 120_000);
