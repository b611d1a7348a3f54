import { connect } from "nats";
import { natsStore } from "troupe/nats";
import { describe, expect, onTestFinished, test } from "vitest";
import { clusterWorld } from "../support/cluster-world.ts";
import { eventually } from "../support/ledger-world.ts";
import { natsServer, sharedNatsServer } from "../support/nats-server.ts";
import { tripwire } from "../support/nats-tripwire.ts";
import { start } from "../support/world.ts";

const newNamespace = sharedNatsServer();
const id = "it";

const appendOf = (entry) => (subject, body) => subject.includes(".journal.") && body.includes(entry);
const publishTo = (pattern) => (subject) => pattern.test(subject);

describe("a worker is killed", () => {
  // Each is the first write that does not happen. The worker is the only one, so all before it has.
  const WRITES = [
    ["a wake-up", publishTo(/^troupe.*\.work\./)],
    ["the hint for a new run", publishTo(/^troupe.*\.index\.run\.all\./)],
    ["the hint for a status", publishTo(/^troupe.*\.index\.run\.[A-Z]/)],
    ["a reminder", publishTo(/^troupe.*\.remind$/)],
    ["the ack of an append", publishTo(/ACK\..*\.appends\./)],
    ["a claim", (subject, body) => appendOf("run.claimed")(subject, body) && !body.includes("run.created")],
    ["the ack of a wake-up", publishTo(/ACK\..*_clerk\./)],
    ["a child's creation", (subject, body) => appendOf("run.created")(subject, body) && body.includes("clerk")],
    ["a write's outcome", appendOf("call.finished")],
    ["a parent's note of its child's ending", appendOf("child.ended")],
  ];

  test.each(WRITES)("just before %s: the tree ends, pays once and is listed", async (write, isIt) => {
    const nats = newNamespace();
    const world = clusterWorld(nats, 300);
    const wire = await tripwire(nats.servers, isIt);
    // A run that ends at once needs no reminder.
    const faults = write === "a reminder" ? { reconciled: "hold after" } : {};
    const doomed = await world.elsewhere({ faults, place: { ...nats, servers: wire.url } });
    doomed.begin("run", "boss", "Go.", { id });
    await wire.tripped;
    await doomed.kill();

    const runtime = await world.here();
    expect(await runtime.wait(id)).toMatchObject({
      output: expect.stringMatching(/^boss\(clerk\((found|reconciled done)/),
    });
    expect(world.ledger("reconciled")).toHaveLength(1);
    await eventually(async () => {
      expect((await runtime.list({ status: "SUCCEEDED" })).runs).toHaveLength(2);
      expect((await runtime.list()).runs).toHaveLength(2);
    });
  });
});

test("an append that is stored, and whose answer is lost, counts once", async () => {
  async function loseAnswerTo(entry) {
    const nats = newNamespace();
    const world = clusterWorld(nats, 15_000);
    const wire = await tripwire(nats.servers, appendOf(entry), true);
    const runtime = await world.here({ store: natsStore({ ...nats, servers: wire.url }) });
    const result = runtime.run("desk", "refund", { id });
    (await wire.tripped)();
    expect(await result).toMatchObject({ output: "refund done" });
    expect(await (await world.here()).get(id)).toEqual(await result);
    expect(world.ledger("refund")).toHaveLength(1);
  }
  await Promise.all(["run.created", "call.started", "call.finished"].map(loseAnswerTo));
});

test("a frozen worker's run moves on, and what it does on waking is refused", async () => {
  const world = clusterWorld(newNamespace());
  const frozen = await world.elsewhere({ faults: { slow: "hold before" } });
  const late = frozen.call("run", "desk", "slow, refund", { id });
  await world.held();
  const runtime = await world.here();
  frozen.freeze();

  const run = await runtime.wait(id);
  frozen.begin("release");
  frozen.thaw();
  expect(await late).toEqual(run);
  await frozen.call("close");
  expect(await runtime.get(id)).toEqual({ ...run, output: "slow done; refund done" });
  expect(world.ledger("refund")).toHaveLength(1);
});

test("a queued run whose wake-up is lost is woken again", async () => {
  const options = newNamespace();
  const world = clusterWorld(options, 300);
  const handle = await (await world.here({ workers: 0 })).spawn("desk", "refund");
  const nats = await connect({ servers: options.servers });
  onTestFinished(() => nats.close());
  const { streams } = await nats.jetstreamManager();
  const filter = `troupe.${options.namespace}.store.work.>`;
  await expect.poll(() => streams.purge(`TROUPE_${options.namespace}_WORK`, { filter })).toMatchObject({ purged: 1 });
  await world.here();
  expect(await handle.result()).toMatchObject({ output: "refund done" });
});

test.each(["has passed its wake-up by", "is gone"])("a queued run starts although its consumer %s", async (fault) => {
  const options = newNamespace();
  const world = clusterWorld(options, 300);
  const client = await world.here({ workers: 0 });
  const nats = await connect({ servers: options.servers });
  onTestFinished(() => nats.close());
  const { consumers } = await nats.jetstreamManager();
  const [stream, name] = [`TROUPE_${options.namespace}_WORK`, "normal_desk"];
  if (fault === "is gone") await world.here().then(() => consumers.delete(stream, name));
  const handle = await client.spawn("desk", "refund");
  if (fault !== "is gone") {
    const filter_subject = `troupe.${options.namespace}.store.work.normal.desk`;
    await consumers.add(stream, {
      durable_name: name,
      filter_subject,
      ack_policy: "explicit",
      ack_wait: 1e7,
      max_deliver: 1,
    });
    await (await nats.jetstream().consumers.get(stream, name)).next();
    await world.here();
  }
  expect(await handle.result()).toMatchObject({ output: "refund done" });
});

test("a stopping worker hands over without waiting for its lease", async () => {
  const world = clusterWorld(newNamespace(), 600_000);
  const stopping = await world.here({ faults: { slow: "hold before" } });
  await stopping.spawn("desk", "refund, slow", { id });
  await world.held();
  const next = await world.here();
  await stopping.close();
  expect(await next.wait(id)).toMatchObject({ output: "refund done; slow done" });
});

describe("the server goes down", () => {
  async function midRun(options = {}) {
    const server = await natsServer();
    onTestFinished(server.remove);
    const world = clusterWorld({ servers: server.url, ...options });
    const worker = await world.here({ faults: { refund: "hold after" } });
    const handle = await worker.spawn("desk", "refund, charge", { id });
    await world.held();
    return { server, world, worker, handle };
  }

  test("for longer than a lease: the job commits once, callers go on waiting, and pulling resumes", async () => {
    const { server, world, worker } = await midRun();
    const client = await world.here({ workers: 0 });
    const waiting = client.wait(id);
    await server.kill();
    worker.release();
    await new Promise((resolve) => setTimeout(resolve, 700));
    await server.start();
    expect(await waiting).toMatchObject({ output: "refund done; charge done" });
    expect(await client.run("desk", "lookup")).toMatchObject({ output: "lookup done" });
    expect(world.ledger("refund")).toHaveLength(1);
  });

  test("for longer than outageMs: the caller is told, and the run goes on afterwards", async () => {
    const { server, world, worker, handle } = await midRun({ outageMs: 100 });
    await server.kill();
    worker.release();
    await expect(handle.result()).rejects.toMatchObject({ code: "STORE_FAILED" });
    await server.start();
    const { pending } = await eventually(() => worker.wait(id));
    expect(pending).toMatchObject([{ kind: "outcome_unknown" }]);
    const run = await worker.resume(id, { [pending[0].id]: { result: "paid" } });
    expect([run.output, world.ledger("refund").length]).toEqual(["paid; charge done", 1]);
  });

  test.each(["kill", "freeze"])("(%s): close() still ends, and the run is there for the next worker", async (fault) => {
    const { server, world, worker } = await midRun();
    await server[fault]();
    await worker.close();
    await server.kill();
    await server.start();
    expect((await (await world.here()).wait(id)).pending).toMatchObject([{ kind: "outcome_unknown" }]);
  });
});

test("workers that open a new namespace at once share it", async () => {
  for (let round = 0; round < 5; round++) {
    const world = clusterWorld(newNamespace());
    const workers = await Promise.all(Array.from({ length: 6 }, () => world.here()));
    await Promise.all(workers.map((worker) => worker.run("desk", "refund", { id })));
    await Promise.all(workers.map((worker) => worker.close()));
    expect(world.ledger("refund")).toHaveLength(1);
  }
});

test("a newer format is refused untouched", async () => {
  const options = newNamespace();
  const nats = await connect({ servers: options.servers });
  onTestFinished(() => nats.close());
  const { streams } = await nats.jetstreamManager();
  await streams.add({ name: `TROUPE_${options.namespace}_JOURNALS`, description: "Troupe, format version 99" });
  const all = async () => (await streams.list().next()).filter(({ config }) => config.name.includes(options.namespace));
  const before = (await all()).map(({ config, state }) => [config, state]);

  await expect(start({ store: natsStore(options) })).rejects.toMatchObject({ code: "STORE_FORMAT" });
  expect((await all()).map(({ config, state }) => [config, state])).toEqual(before);
});
