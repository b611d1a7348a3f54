import { setTimeout as sleep } from "node:timers/promises";
import { agent, memoryStore } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { start } from "../support/world.ts";

test("a runtime with no workers claims no run, even when it looks again after a failed read", async () => {
  const store = memoryStore();
  const agents = [agent({ name: "desk", model: scriptedModel(["Done."]) })];
  let reads = 0;
  const open = async (options) => {
    const connection = await store.open(options);
    const read = connection.read.bind(connection);
    // Joining reads the whole run twice: to compare the request, and then to see if it needs an owner.
    const failingOnce = (id, head, maxBytes) =>
      maxBytes && ++reads === 2 ? Promise.reject(new Error("The disk is busy")) : read(id, head, maxBytes);
    return Object.assign(connection, { read: failingOnce });
  };
  await (await start({ agents, store, workers: 0 })).spawn("desk", "Hi", { id: "r" });
  const front = await start({ agents, store: { open }, workers: 0 });
  await front.spawn("desk", "Hi", { id: "r" });
  await sleep(1300);
  expect(front.load().queued).toBe(0);
  await start({ agents, store });
  expect((await front.wait("r")).output).toBe("Done.");
});
