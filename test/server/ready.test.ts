import { tool } from "troupe";
import { natsStore } from "troupe/nats";
import { serve } from "troupe/server";
import { expect, onTestFinished, test } from "vitest";
import { natsServer } from "../support/nats-server.ts";
import { caller } from "../support/tree.mjs";
import { gate, start } from "../support/world.ts";

async function probes(runtime) {
  const server = await serve(runtime);
  onTestFinished(() => server.close());
  return () => Promise.all(["ready", "health"].map(async (path) => (await fetch(`${server.url}/${path}`)).status));
}

test("/ready fails while the store does not answer, and /health does not", async () => {
  const nats = await natsServer();
  onTestFinished(() => nats.remove());
  const statuses = await probes(await start({ agents: [caller("desk", [])], store: natsStore({ servers: nats.url }) }));
  expect(await statuses()).toEqual([200, 200]);
  nats.freeze();
  expect(await statuses()).toEqual([503, 200]);
  nats.thaw();
  await expect.poll(statuses, { timeout: 10_000 }).toEqual([200, 200]);
});

test("/ready fails as soon as the runtime begins to close", async () => {
  const [entered, done] = [gate(), gate()];
  const desk = caller("desk", [tool({ name: "pay", execute: () => entered.open() ?? done.opened })]);
  const runtime = await start({ agents: [desk], drainMs: 10_000 });
  const statuses = await probes(runtime);
  await runtime.spawn(desk, "Go.");
  await entered.opened;
  const closed = runtime.close();
  expect(await statuses()).toEqual([503, 200]);
  done.open();
  await closed;
});
