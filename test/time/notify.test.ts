import { agent, memoryStore, sqliteStore } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test, vi } from "vitest";
import { CrashableRuntime } from "../../dist/src/interfaces/testing/crashable-runtime.js";
import { durableStores } from "../support/each-store.ts";
import { startProcess } from "../support/processes.ts";
import { approve, asking, billing } from "../support/transport.ts";
import { gate, scratchStorePath, start } from "../support/world.ts";

function listener() {
  const heard = [];
  const told = () => heard.map(({ type, run }) => `${type} ${run.id} ${run.status}`);
  const hears = (...lines) => vi.waitFor(() => expect(told()).toEqual(lines), { timeout: 10_000 });
  return { heard, told, hears, notify: (notice) => void heard.push(notice) };
}
const needingApproval = (options = {}) => billing({ needsApproval: true }, options).agent;

describe.each([{ name: "memory", make: () => ({ store: memoryStore() }) }, ...durableStores()])(
  "on $name",
  ({ make }) => {
    test("a root tells once of its child's question and once of its end, although two runtimes listen", async () => {
      const { notify, heard, hears } = listener();
      const options = { agents: [asking(needingApproval())], store: make().store, notify };
      const [runtime] = await Promise.all([start(options), start(options)]);
      const paused = await runtime.run("desk", "Go", { id: "r" });
      await runtime.resume("r", approve(paused));
      await hears("waiting r PAUSED", "ended r SUCCEEDED");
      expect(heard[0].run.pending).toEqual(paused.pending);
    });

    test("what a runtime with no notify does to the run is sent by the next that has one", async () => {
      const { store } = make();
      const { notify, hears } = listener();
      const agents = [needingApproval()];
      const api = await start({ agents, store, notify, workers: 0 });
      await api.spawn("billing", "Go", { id: "owed" });
      await api.close();
      const worker = await start({ agents, store });
      await worker.wait("owed");
      await worker.cancel("owed");
      await worker.run("billing", "Go", { id: "not-owed" });

      await start({ store, notify });
      await hears("waiting owed PAUSED", "ended owed CANCELLED");
    });
  },
);

test("a notify that throws is called again with the same key, before the run's next notice", async () => {
  const { notify, heard, hears } = listener();
  const flaky = vi.fn(notify).mockRejectedValueOnce(new Error("The chat tool is down"));
  const runtime = await start({ agents: [needingApproval()], notify: flaky });
  await runtime.resume("r", approve(await runtime.run("billing", "Go", { id: "r" })));
  await hears("waiting r PAUSED", "ended r SUCCEEDED");
  expect(flaky.mock.calls[0][0]).toEqual(heard[0]);
});

test("a pause with nothing new to answer sends nothing, and closing sends what is owed", async () => {
  const { notify, told } = listener();
  const calls = [1, 2].map(() => ({ name: "pay" }));
  const desk = needingApproval({ model: scriptedModel([{ toolCalls: calls }, "Done"]) });
  const runtime = await start({ agents: [desk], notify, drainMs: 5000 });
  await runtime.resume("r", approve(await runtime.resume("r", approve(await runtime.run(desk, "Go", { id: "r" })))));
  await runtime.close();
  expect(told()).toEqual(["waiting r PAUSED", "ended r SUCCEEDED"]);
});

test("pruning leaves a run until its notice is sent", async () => {
  const { opened, open } = gate();
  const runtime = await start({ agents: [billing().agent], notify: () => opened });
  const { id } = await runtime.run("billing", "Go");
  const prune = async () => (await runtime.prune({ olderThanMs: 0 })).deleted;
  expect(await prune()).toEqual([]);
  open();
  await vi.waitFor(async () => expect(await prune()).toEqual([id]));
});

test("a notice outlives a process that is killed while it sends it", async () => {
  const path = scratchStorePath();
  const process = startProcess(new URL("../support/notifying-process.mjs", import.meta.url), { path });
  expect(await process.exited).toBe("SIGKILL");
  const { notify, hears } = listener();
  await start({ store: sqliteStore(path), notify });
  await hears("waiting r PAUSED");
});

test("an ending is told wherever the process dies", async () => {
  const agents = [agent({ name: "desk", model: scriptedModel(["Hi"]) })];
  for (let point = 0, hasDied = true; hasDied; point++) {
    const { notify, heard } = listener();
    const options = { agents, store: memoryStore(), notify, logLevel: "silent" } as const;
    let left = point;
    const first = await CrashableRuntime.start(options, { diesAt: () => left-- === 0, witness() {} });
    await first.runtime.run("desk", "Go", { id: "r" }).catch(() => {});
    await first.runtime.close({ drainMs: first.isDead ? 0 : 100 });
    hasDied = first.isDead;
    await (await start(options)).run("desk", "Go", { id: "r" });
    await vi.waitFor(() => expect(new Set(heard.map(({ key }) => key))).toEqual(new Set(["r:ended"])), 3000);
  }
});

test("a thousand notices all arrive, and the list of them does not keep growing", async () => {
  const { notify, heard } = listener();
  const store = memoryStore();
  const desk = agent({ name: "desk", model: scriptedModel(["Hi"]) });
  const runtime = await start({ agents: [desk], store, notify, drainMs: 10_000 });
  await Promise.all(Array.from({ length: 1000 }, () => runtime.run(desk, "Go")));
  await runtime.close();
  expect(new Set(heard.map(({ key }) => key)).size).toBe(1000);
  expect(heard).toHaveLength(1000);
  const connection = await store.open({ owner: "reader" });
  const [id] = (await connection.list({ kind: "notices", limit: 1 })).ids;
  expect((await connection.read(id, 0)).entries.length).toBeLessThan(1100);
});
