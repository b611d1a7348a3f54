import { expect, test, vi } from "vitest";
import { clusterWorld } from "../support/cluster-world.ts";
import { natsCluster } from "../support/nats-server.ts";

const JOURNALS = "TROUPE_default_JOURNALS";
/** Nearly all of this test's time goes on the servers' elections, which no setting shortens. */
const TIMEOUT_MS = 240_000;

test("1,000 refunds are each paid once while workers and servers are killed, frozen and restarted", {
  timeout: TIMEOUT_MS,
}, async () => {
  const cluster = await natsCluster();
  const world = clusterWorld({ servers: cluster.servers }, 3000);
  const worker = () => world.elsewhere({ workers: 8 });
  const [client, killed, frozen] = await Promise.all([world.here({ workers: 0 }), worker(), worker(), worker()]);
  expect((await cluster.streamInfo(JOURNALS)).config.num_replicas).toBe(3);

  const paidIds = () => world.ledger("refund").map(({ runId }) => runId);
  const ids = [];
  const results = [];
  /** Starts 250 more, and resolves in the middle of them. */
  function surge() {
    const mark = ids.length + 50;
    for (let count = 0; count < 250; count++) {
      ids.push(`refund-${ids.length}`);
      results.push(client.run("desk", "refund", { id: ids.at(-1) }));
    }
    return vi.waitUntil(() => paidIds().length >= mark, { timeout: TIMEOUT_MS, interval: 10 });
  }

  await surge();
  await killed.kill();
  const replacement = worker();

  await surge();
  frozen.freeze();
  await replacement;

  const leader = await cluster.leaderOf(JOURNALS);
  await surge();
  await leader.kill();

  // These need a new leader. By then the frozen worker's lease has run out.
  await surge();
  frozen.thaw();
  await Promise.all(cluster.nodes.map((node) => node.kill()));
  await Promise.all(cluster.nodes.map((node) => node.start()));

  async function answerFromLedger(run) {
    if (run.status !== "PAUSED") return run;
    const answer = paidIds().includes(run.id) ? { result: "refund done" } : { retry: true };
    return answerFromLedger(await client.resume(run.id, { [run.pending[0].id]: answer }));
  }
  const runs = await Promise.all((await Promise.all(results)).map(answerFromLedger));
  expect(runs.map(({ output }) => output)).toEqual(Array(1000).fill("refund done"));
  expect(paidIds().sort()).toEqual(ids.sort());
});
