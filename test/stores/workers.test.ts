import { setTimeout as sleep } from "node:timers/promises";
import { agent, graph, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test, vi } from "vitest";
import { clusterWorld } from "../support/cluster-world.ts";
import { sharedNatsServer } from "../support/nats-server.ts";
import { newSchema } from "../support/postgres-server.ts";
import { storeAt } from "../support/store-at.mjs";
import { approving, caller, chain } from "../support/tree.mjs";
import { gate, start } from "../support/world.ts";

const id = "it";

describe.each([
  { name: "NATS", newPlace: sharedNatsServer() },
  { name: "Postgres", newPlace: newSchema },
])("on $name", ({ newPlace }) => {
  /** A client that runs nothing itself, and two workers. */
  function crew(agents, settings = {}) {
    const store = storeAt(newPlace());
    const open = (more) => start({ agents, store, leaseMs: 600, ...settings, ...more });
    return Promise.all([open({ workers: 0 }), open({}), open({})]);
  }

  test("two processes approve one pause at once: it is paid once, and both get the result", async () => {
    const world = clusterWorld(newPlace());
    const [here, there] = await Promise.all([world.here(), world.elsewhere()]);
    const { pending } = await here.run("desk", "gated", { id });
    const runs = await Promise.all([there.call("resume", id, approving(pending)), here.resume(id, approving(pending))]);
    expect(runs).toMatchObject([{ output: "gated done" }, { output: "gated done" }]);
    expect(world.ledger("gated")).toHaveLength(1);
  });

  test.each([100, 3_000_000])("%d bytes that are not text come back unchanged on another worker", async (length) => {
    const value = { bytes: new Uint8Array(length).map((_, index) => index * 7), text: "a\0b\ud800" };
    const steps = [{ after: "execute", step: { name: "scan", run: () => ({ output: value }) } }];
    const [client] = await crew([agent({ name: "desk", model: scriptedModel(["Done."]), steps })]);
    const { output } = await client.run("desk", "a\0b");
    expect([Buffer.compare(output.bytes, value.bytes), output.text]).toEqual([0, value.text]);
  });

  test("ten jobs that each outlast the ack wait are shared by two workers, and each is done once", async () => {
    const execute = vi.fn(() => sleep(450, "paid"));
    const [client, ...workers] = await crew([caller("desk", [tool({ name: "pay", execute })])], { workers: 2 });
    const busy = new Set();
    for (const worker of workers) worker.on(({ type }) => type === "tool.started" && busy.add(worker));
    const runs = await Promise.all(Array.from({ length: 10 }, () => client.run("desk", "Go.")));
    expect(runs.map(({ output }) => output)).toEqual(Array(10).fill("desk(paid)"));
    expect([execute.mock.calls.length, busy.size]).toEqual([10, 2]);
  });

  test("a pause expires although the worker that made it has gone", async () => {
    const pay = tool({ name: "pay", needsApproval: true, expiresAfterMs: 400, execute: () => "paid" });
    const [client, first, second] = await crew([caller("desk", [pay])]);
    const heard = gate();
    second.on((event) => event.type === "run.settled" && heard.open(event.run));
    await first.run("desk", "Go.", { id });
    await Promise.all([first.close(), client.close()]);
    expect(await heard.opened).toMatchObject({ status: "CANCELLED", error: { code: "WAIT_EXPIRED" } });
  });

  test("a cancel reaches a tool three agents down, on whichever worker", async () => {
    const entered = gate();
    const execute = (_, { signal }) => entered.open(signal) ?? sleep(60_000, "", { signal });
    const [client] = await crew([chain(3, [tool({ name: "look", effect: "read", execute })])]);
    const handle = await client.spawn("a1", "Go.");
    const signal = await entered.opened;
    expect((await handle.cancel()).status).toBe("CANCELLED");
    await expect.poll(() => signal.aborted).toBe(true);
    expect((await client.list({ status: "CANCELLED" })).runs).toHaveLength(3);
  });

  test("a run is steered from elsewhere, and forked without paying again", async () => {
    const [entered, done] = [gate(), gate()];
    const execute = vi.fn(() => entered.open() ?? done.opened.then(() => "paid"));
    const echo = ({ messages }) => messages.at(-1).content;
    const model = scriptedModel([{ toolCalls: [{ name: "pay" }] }, echo, echo]);
    const [client] = await crew([agent({ name: "desk", model, tools: [tool({ name: "pay", execute })] })]);
    const handle = await client.spawn("desk", "Go.");
    await entered.opened;
    await handle.steer("Be brief.");
    done.open();
    expect((await handle.result()).output).toContain("Be brief.");
    expect(await client.fork(handle.id)).toMatchObject({ status: "SUCCEEDED", forkOf: { id: handle.id } });
    expect(execute).toHaveBeenCalledOnce();
  });

  test("a graph's agent tasks pause deep down, and finish with one slot a worker", async () => {
    const execute = vi.fn(() => "paid");
    const tree = chain(2, [tool({ name: "pay", needsApproval: true, execute })]);
    const task = { agent: tree, input: () => "Go." };
    const tasks = { left: task, right: task, join: { after: ["left", "right"], execute: ({ results }) => results } };
    const [client] = await crew([graph({ name: "g", tasks })], { workers: 1 });
    const { pending } = await client.run("g", "", { id });
    const { output } = await client.resume(id, approving(pending));
    expect(output.join).toEqual({ left: "a1(a2(paid))", right: "a1(a2(paid))" });
    expect(execute).toHaveBeenCalledTimes(2);
  });
});
