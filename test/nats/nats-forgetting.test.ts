import { connect } from "nats";
import { agent } from "troupe";
import { natsStore } from "troupe/nats";
import { scriptedModel } from "troupe/testing";
import { expect, onTestFinished, test } from "vitest";
import { streamFiles } from "../support/each-store.ts";
import { natsServer, sharedNatsServer } from "../support/nats-server.ts";
import { tripwire } from "../support/nats-tripwire.ts";
import { start } from "../support/world.ts";

const newNamespace = sharedNatsServer();
const desk = agent({ name: "desk", model: scriptedModel(() => "OK.") });
const files = ({ namespace }) => streamFiles(newNamespace.folder(), namespace);

test("a user is forgotten whole, and runs are listed, while the index is stuck", async () => {
  const options = newNamespace();
  const runtime = await start({ agents: [desk], store: natsStore(options) });
  const nats = await connect({ servers: options.servers });
  onTestFinished(() => nats.close());
  // As a worker does that takes appends to index them, and then freezes.
  const next = `$JS.API.CONSUMER.MSG.NEXT.TROUPE_${options.namespace}_JOURNALS.appends`;
  const taken = nats.subscribe("frozen", { callback() {} });
  nats.publish(next, JSON.stringify({ batch: 1000 }), { reply: "frozen" });
  await nats.flush();

  const { id } = await runtime.run(desk, "marzipan", { userId: "a", sessionId: "s" });
  const other = await runtime.run(desk, "nougat", { userId: "b" });
  expect(await runtime.forget.user("a")).toEqual({ deleted: [id], kept: [] });
  expect(taken.getReceived()).toBeGreaterThan(0);
  expect(files(options)).not.toContain("marzipan");
  expect((await runtime.list()).runs).toMatchObject([{ id: other.id }]);
});

test("what a runtime was cut off from erasing is gone once the call is made again", async () => {
  const options = newNamespace();
  const wire = await tripwire(options.servers, (subject) => /MSG\.DELETE\..*JOURNALS/.test(subject));
  const first = await start({ agents: [desk], store: natsStore({ ...options, servers: wire.url, outageMs: 1 }) });
  const { id } = await first.run(desk, "marzipan");
  const failed = expect(first.forget.run(id)).rejects.toMatchObject({ code: "STORE_FAILED", deleted: [] });
  const hangUp = await wire.tripped;
  expect(files(options)).toContain("marzipan");

  await (await start({ store: natsStore(options) })).forget.run(id);
  expect(files(options)).not.toContain("marzipan");
  wire.close();
  hangUp();
  await failed;
});

test("erasing leaves no bytes, of large runs either, and harms no neighbour, across a kill of the server", async () => {
  const server = await natsServer();
  onTestFinished(server.remove);
  const store = natsStore({ servers: server.url });
  const before = await start({ agents: [desk], store });
  const scanOf = (n) => (n % 4 ? "marzipan " : "nougat ").repeat(n % 10 < 2 ? 200_000 : 20_000);
  for (let n = 0; n < 40; n++)
    await before.run(desk, "go", { id: `r${n}`, userId: n % 4 ? "a" : "b", metadata: { scan: scanOf(n) } });
  expect((await before.forget.user("a")).deleted).toHaveLength(30);
  await before.close();
  await server.kill();
  expect(streamFiles(server.folder).includes("marzipan")).toBe(false);

  await server.start();
  const after = await start({ store });
  for (let n = 0; n < 40; n++) {
    if (n % 4) await expect(after.get(`r${n}`)).rejects.toMatchObject({ code: "RUN_PRUNED" });
    else expect((await after.get(`r${n}`)).metadata.scan === scanOf(n)).toBe(true);
  }
}, 60_000);
