import { once } from "node:events";
import { connect as connectTcp, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "nats";
import { agent, tool } from "troupe";
import { natsStore } from "troupe/nats";
import { scriptedModel } from "troupe/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { natsServer, sharedNatsServer } from "../support/nats-server.ts";
import { caller } from "../support/tree.mjs";
import { gate, start } from "../support/world.ts";

const newNamespace = sharedNatsServer();
/** Far longer than these tests, so that nothing here moves because a lease ran out. */
const leaseMs = 120_000;

/** A way to the server that can be cut and mended, and that drops the pulls of which `swallows` says so. */
async function cable(url, swallows = (_line) => false) {
  const sockets = new Set();
  let isCut = false;
  const proxy = createServer({ noDelay: true }, (near) => {
    if (isCut) return near.destroy();
    const far = connectTcp({ host: "127.0.0.1", port: Number(new URL(url).port), noDelay: true });
    for (const socket of [near, far]) sockets.add(socket.on("error", () => {}));
    near.on("close", () => far.destroy());
    far.pipe(near);
    const pull = /PUB \$JS\.API\.CONSUMER\.MSG\.NEXT\.[^\r]*\r\n[^\r]*\r\n/g;
    near.setEncoding("latin1").on("data", (text) => {
      far.write(
        text.replace(pull, (line) => (swallows(line) ? "" : line)),
        "latin1",
      );
    });
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  onTestFinished(() => void proxy.close());
  return {
    servers: `nats://127.0.0.1:${proxy.address().port}`,
    cut() {
      isCut = true;
      for (const socket of sockets) socket.destroy();
    },
    mend() {
      isCut = false;
    },
  };
}

/** An agent whose one tool waits, the first time that it is called, until `release` is opened. */
function stalling(name, effect) {
  const [entered, release] = [gate(), gate()];
  const execute = vi.fn(() => "done").mockImplementationOnce(() => entered.open() ?? release.opened.then(() => "done"));
  return { desk: caller(name, [tool({ name: "work", effect, execute })]), entered, release, execute };
}

test("when a worker's connection closes, its runs move at once, but not those with an effect under way", async () => {
  const nats = newNamespace();
  const line = await cable(nats.servers);
  const all = ["read", "write", "idempotent"].map((effect) => stalling(effect, effect));
  const agents = all.map(({ desk }) => desk);
  const first = await start({ agents, leaseMs, store: natsStore({ ...nats, servers: line.servers }) });
  for (const { name } of agents) await first.spawn(name, "Go.", { id: name });
  await Promise.all(all.map(({ entered }) => entered.opened));
  const second = await start({ agents, leaseMs, store: natsStore(nats) });
  await second.list();

  line.cut();
  expect((await second.wait("read")).output).toBe("read(done)");
  await sleep(200);
  line.mend();
  for (const { release } of all) release.open();
  expect((await second.wait("write")).output).toBe("write(done)");
  expect((await second.wait("idempotent")).output).toBe("idempotent(done)");
  expect(all.map(({ execute }) => execute.mock.calls.length)).toEqual([2, 1, 1]);
});

test("a restart of the server moves no run, although its owner is the last to come back", async () => {
  const server = await natsServer();
  onTestFinished(() => server.remove());
  const line = await cable(server.url);
  const { desk, entered, release, execute } = stalling("desk", "read");
  const first = await start({ agents: [desk], leaseMs, store: natsStore({ servers: line.servers }) });
  await first.spawn(desk, "Go.", { id: "it" });
  await entered.opened;
  const second = await start({ agents: [desk], leaseMs, store: natsStore({ servers: server.url }) });
  await second.list();

  await server.kill();
  line.cut();
  await server.start();
  await sleep(2500);
  line.mend();
  release.open();
  expect((await second.wait("it")).output).toBe("desk(done)");
  expect(execute).toHaveBeenCalledOnce();
});

test("with every shared consumer silent, queued runs are run and pauses expire", { timeout: 60_000 }, async () => {
  const nats = newNamespace();
  const line = await cable(nats.servers, (pull) => /\.(appends|reminders|normal_desk|begun_desk) /.test(pull));
  const pay = tool({ name: "pay", needsApproval: true, expiresAfterMs: 100, execute: () => "paid" });
  const options = {
    agents: [caller("desk", [pay])],
    leaseMs: 3000,
    store: natsStore({ ...nats, servers: line.servers }),
  };
  const [client] = await Promise.all([start({ ...options, workers: 0 }), start(options)]);
  expect((await client.run("desk", "Go.", { id: "it" })).status).toBe("PAUSED");
  await expect.poll(async () => (await client.get("it")).error?.code, { timeout: 30_000 }).toBe("WAIT_EXPIRED");
  expect((await client.list()).runs).toHaveLength(1);
});

test("a worker makes its queue's consumer anew if that has vanished", { timeout: 60_000 }, async () => {
  const nats = newNamespace();
  const options = { agents: [agent({ name: "desk", model: scriptedModel(["Done."]) })], store: natsStore(nats) };
  const [client] = await Promise.all([start({ ...options, workers: 0 }), start(options)]);
  const operator = await connect({ servers: nats.servers });
  onTestFinished(() => operator.close());
  const { consumers } = await operator.jetstreamManager();
  const stream = `TROUPE_${nats.namespace}_WORK`;
  await consumers.delete(stream, "normal_desk");
  expect((await client.run("desk", "Go.")).output).toBe("Done.");
  await vi.waitFor(() => consumers.info(stream, "normal_desk"), { timeout: 20_000 });
});
