import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { agent } from "troupe";
import { natsStore } from "troupe/nats";
import { scriptedModel } from "troupe/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { warnUnlessFlushing } from "../../src/stores/nats/flushing.ts";
import { clusterWorld } from "../support/cluster-world.ts";
import { sharedNatsServer } from "../support/nats-server.ts";
import { recordingLogger, start } from "../support/world.ts";

const newNamespace = sharedNatsServer();
const desk = agent({ name: "desk", model: scriptedModel(() => "Done.") });

/** A store on a new namespace, behind a proxy. `join` passes bytes between a client and the server. */
async function behind(join, { servers, namespace } = newNamespace()) {
  const proxy = createServer({ noDelay: true }, (client) => {
    const server = connect({ host: "127.0.0.1", port: Number(new URL(servers).port), noDelay: true });
    for (const socket of [client, server])
      socket.on("error", () => {}).on("close", () => [client.destroy(), server.destroy()]);
    join(client, server);
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  onTestFinished(() => void proxy.close());
  return natsStore({ servers: `nats://127.0.0.1:${(proxy.address() as AddressInfo).port}`, namespace });
}

/** Passes on so many bytes a second, and counts them. */
async function trickle(from, to, way) {
  try {
    for await (const chunk of from) {
      way.bytes += chunk.length;
      if (chunk.length > 2000) await sleep((chunk.length / way.bytesPerSecond) * 1000);
      to.write(chunk);
    }
  } catch {
    // The test is over.
  }
}

test("on a slow link, nothing is sent or fetched twice for taking long", async () => {
  const options = newNamespace();
  const ids = ["a", "b", "c", "d", "e", "f"];
  const scan = "x".repeat(600_000);
  const [up, down] = [1_000_000, Infinity].map((bytesPerSecond) => ({ bytes: 0, bytesPerSecond }));
  const store = await behind((client, server) => {
    void trickle(client, server, up);
    void trickle(server, client, down);
  }, options);
  const runtime = await start({ agents: [desk], store, workers: 0 });

  await Promise.all(ids.map((id) => runtime.spawn(desk, "go", { id, metadata: { scan } })));
  expect(up.bytes).toBeLessThan((ids.length + 1) * scan.length);
  await runtime.close();

  const worker = await start({ agents: [desk], store: natsStore(options) });
  for (const id of ids) await worker.wait(id);
  const reader = await start({ store });
  Object.assign(down, { bytes: 0, bytesPerSecond: 1_500_000 });
  await Promise.all(ids.map((id) => reader.get(id)));
  // Messages are fetched as base64.
  expect(down.bytes).toBeLessThan(((ids.length + 1) * scan.length * 4) / 3);
}, 60_000);

test.each([
  [10167, "journal", "go"],
  [10158, "part", "go ".repeat(400_000)],
])("the passing refusal %i of a %s message is waited out", async (code, kind, scan) => {
  let refused = 0;
  // The server's answer to the first such message is swapped for the refusal, and the message goes nowhere.
  const store = await behind((client, server) => {
    const publish = new RegExp(`(HPUB \\S+\\.store)\\.${kind}\\.(\\S+ (\\S+) )`);
    let reply: string | undefined;
    client.setEncoding("latin1").on("data", (text) => {
      const found = reply === undefined && publish.exec(text);
      if (found) reply = found[3];
      server.write(found ? text.replace(publish, "$1.nowhere.$2") : text, "latin1");
    });
    server.setEncoding("latin1").on("data", (text) => {
      const body = JSON.stringify({ error: { code: 429, err_code: code, description: "busy" }, stream: "any", seq: 0 });
      const refuse = (whole, to, sid) =>
        to === reply && ++refused ? `MSG ${to} ${sid} ${body.length}\r\n${body}\r\n` : whole;
      client.write(text.replace(/HMSG (\S+) (\d+) \d+ \d+\r\nNATS\/1\.0 503.*?\r\n\r\n\r\n/gs, refuse), "latin1");
    });
  });
  const runtime = await start({ agents: [desk], store });
  expect((await runtime.run(desk, "go", { metadata: { scan } })).status).toBe("SUCCEEDED");
  expect(refused).toBe(1);
});

test("a worker whose clock is ahead takes no run from a live owner", async () => {
  const world = clusterWorld(newNamespace(), 1500);
  const owner = await world.elsewhere({ faults: { refund: "hold after" } });
  owner.begin("run", "desk", "refund", { id: "r" });
  await world.held();
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 60_000, shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
  const ahead = await world.here();
  await sleep(2500);
  await owner.call("release");
  expect(await ahead.wait("r")).toMatchObject({ status: "SUCCEEDED", output: "refund done" });
});

test("a runtime says at its start that the server may not flush", async () => {
  const logger = recordingLogger();
  await start({ store: natsStore(newNamespace()), logger });
  expect(logger.lines.filter(({ level }) => level === "warn")).toMatchObject([
    { msg: expect.stringContaining("sync_interval: always") },
  ]);
});

test.each([
  ["2.9.25", "one-sync", 1],
  ["2.10.23", "one", 1],
  ["2.10.23", "one-sync", 0],
  ["3.0.0", "one-sync", 0],
])("server %s named %s gets %i warnings", (version, name, count) => {
  const log = recordingLogger();
  warnUnlessFlushing({ version, server_name: name }, log);
  expect(log.lines).toHaveLength(count);
});
