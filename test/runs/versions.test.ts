import { agent, graph, memoryStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { durableStores } from "../support/each-store.ts";
import { sharedNatsServer } from "../support/nats-server.ts";
import { approve, asking, remote, startOn } from "../support/transport.ts";
import { recordingLogger, start } from "../support/world.ts";

const repeat = ({ messages }) => messages.at(-1).content;

/** Pays once it is approved, and says which version paid. */
function payer(version, name = "desk") {
  const pay = tool({
    name: "pay",
    inputSchema: z.object({}),
    needsApproval: true,
    execute: () => `paid by ${version}`,
  });
  return agent({ name, version, tools: [pay], model: scriptedModel([{ toolCalls: [{ name: "pay" }] }, repeat]) });
}
const speaker = (version) => agent({ name: "desk", version, model: scriptedModel(() => `said by ${version}`) });

describe.each([{ name: "memory", make: () => ({ store: memoryStore() }) }, ...durableStores()])(
  "on $name",
  ({ make }) => {
    test("the first version takes new runs, each continues its own, and the last those with none", async () => {
      const { store } = make();
      const paused = [];
      for (const version of [undefined, "1.0 beta", "2"]) {
        const runtime = await start({ agents: [payer(version)], store });
        paused.push(await runtime.run("desk", "Pay"));
        await runtime.close();
      }
      const runtime = await start({ agents: ["3", "2", "1.0 beta"].map((version) => payer(version)), store });
      paused.push(await runtime.run("desk", "Pay"));
      const ended = await Promise.all(paused.map((run) => runtime.resume(run.id, approve(run))));
      expect(ended.map(({ version, output }) => [version, output])).toEqual([
        [undefined, "paid by 1.0 beta"],
        ["1.0 beta", "paid by 1.0 beta"],
        ["2", "paid by 2"],
        ["3", "paid by 3"],
      ]);
      expect(runtime.agents()).toMatchObject([{ name: "desk", version: "3" }]);
      expect((await runtime.list({ agent: "desk" })).runs).toHaveLength(4);
      expect(await runtime.fork(paused[2].id)).toMatchObject({ version: "2", output: "paid by 2" });
    });

    test("a runtime that lacks a run's version leaves it untouched, says why, and can cancel it", async () => {
      const { store } = make();
      const run = await (await start({ agents: [payer("1")], store })).run("desk", "Pay");
      const next = await start({ agents: [payer("2")], store });
      const refusal = { code: "UNKNOWN_VERSION", message: expect.stringContaining('version "1" of "desk"') };
      await expect(next.resume(run.id, approve(run))).rejects.toMatchObject(refusal);
      await expect(next.fork(run.id, { repeatEffects: true })).rejects.toMatchObject(refusal);
      expect(await next.get(run.id)).toEqual(run);
      expect((await next.cancel(run.id)).status).toBe("CANCELLED");
    });

    test("a worker is offered only runs of its version, however many others are ahead", async () => {
      const { store } = make();
      const [v2, v1] = [speaker("2"), speaker("1")];
      const front = await start({ agents: [v2, v1], store, workers: 0 });
      const old = await Promise.all(Array.from({ length: 30 }, () => front.spawn(v1, "Hi", { priority: 1 })));
      const logger = recordingLogger();
      await start({ agents: [speaker("2")], store, workers: 1, logger });
      expect((await front.run("desk", "Hi")).output).toBe("said by 2");
      expect((await front.list({ status: "READY" })).runs).toHaveLength(30);

      await start({ agents: [speaker("1")], store });
      for (const { result } of old) expect((await result()).output).toBe("said by 1");
      expect(logger.lines.filter(({ level, runId }) => level === "warn" && runId)).toEqual([]);
    });

    test("a child has the version that its parent's code lists", async () => {
      const build = (version) => [
        asking(payer(version, "billing"), { version }),
        graph({ name: "flow", version, tasks: { bill: { agent: payer(version, "clerk") } } }),
      ];
      const [v2, v1] = [build("2"), build("1")];
      const runtime = await start({ agents: [...v2, ...v1], ...{ store: make().store } });
      const outputs = [];
      for (const root of [...v1, ...v2])
        outputs.push((await runtime.run(root, "Go", { onPending: () => ({ approve: true }) })).output);
      expect(outputs).toEqual(["Heard: paid by 1", { bill: "paid by 1" }, "Heard: paid by 2", { bill: "paid by 2" }]);
    });

    test("a parent on a new worker passes an answer to a child that only an old worker has", async () => {
      const { store } = make();
      const old = [asking(payer("1", "billing"))];
      const before = await start({ agents: old, store });
      const run = await before.run("desk", "Go");
      await before.close();

      const next = await start({ agents: [asking(payer("2", "billing"))], store });
      await expect(next.resume(run.id, approve(run))).rejects.toMatchObject({ code: "UNKNOWN_VERSION" });
      const resumed = (await start({ agents: old, store, workers: 0 })).resume(run.id, approve(run));
      await vi.waitFor(async () => expect((await next.get(run.children[0].id)).pending).toEqual([]), 5000);
      await start({ agents: [payer("1", "billing")], store });
      expect((await resumed).output).toBe("Heard: paid by 1");
    });
  },
);

const newNamespace = sharedNatsServer();

test("a remote run is answered although some replicas lack its version", async () => {
  const [place, store] = [newNamespace(), memoryStore()];
  await startOn(place, [payer("1", "billing")], {}, { store });
  const caller = await startOn(place, [asking(remote("billing"))]);
  const runs = await Promise.all(["desk", "billing"].flatMap((name) => [1, 2, 3, 4].map(() => caller.run(name, "Go"))));
  await startOn(place, [payer("2", "billing")], {}, { store });
  for (const run of runs) expect((await caller.resume(run.id, approve(run))).output).toContain("paid by 1");
});

test("a session goes on across versions, and a follow-up has its run's version", async () => {
  const [v2, v1] = ["2", "1"].map((version) =>
    agent({ name: "desk", version, memory: true, model: scriptedModel(() => "Noted.") }),
  );
  const runtime = await start({ agents: [v2, v1] });
  const chat = { userId: "ann", sessionId: "s" };
  await runtime.run(v1, "I live in Oslo.", chat);
  await runtime.run("desk", "I have a dog.", chat);
  expect(JSON.stringify(await runtime.sessions.history(chat))).toMatch(/Oslo.*dog/);
  const { runs } = await runtime.list({ agent: "desk:memory" });
  expect(runs.map(({ version }) => version)).toEqual(["2", "1"]);
});

test("two definitions need different versions, and a version is not empty", async () => {
  await expect(start({ agents: [speaker("1"), speaker("1")] })).rejects.toThrow('"desk" with the version "1"');
  expect(() => speaker("")).toThrow(/version/);
  await expect((await start({ agents: [speaker("1")] })).run(speaker("2"), "Hi")).rejects.toThrow(/another agent/);
});

test("calls whose tool is gone can be rejected one by one, but not approved", async () => {
  const store = memoryStore();
  const model = scriptedModel([{ toolCalls: [{ name: "pay" }, { name: "pay" }] }, repeat]);
  const desk = payer(undefined).with({ model });
  const { id, pending } = await (await start({ agents: [desk], store })).run("desk", "Pay");
  const next = await start({ agents: [desk.with({ tools: [] })], store });
  const no = { approve: false, reason: "Retired." };
  const mixed = next.resume(id, { [pending[0].id]: no, [pending[1].id]: { approve: true } });
  await expect(mixed).rejects.toMatchObject({ code: "UNKNOWN_TOOL" });
  expect((await next.resume(id, { [pending[0].id]: no })).pending).toEqual([pending[1]]);
  expect((await next.resume(id, { [pending[1].id]: no })).output).toMatch(/rejected.*Retired/);
});

test("a tool's `context.run` starts the version that it is given", async () => {
  const [v2, v1] = [speaker("2"), speaker("1")];
  const execute = async (_, { run }) => [(await run(v1, "Hi")).output, (await run("desk", "Hi")).output];
  const runtime = await start({ agents: [graph({ name: "g", tasks: { ask: { execute } } }), v2, v1] });
  expect((await runtime.run("g", "")).output).toEqual({ ask: ["said by 1", "said by 2"] });
});
