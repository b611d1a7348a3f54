import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { agent, graph, sqliteStore } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { natsServer, sharedNatsServer } from "../support/nats-server.ts";
import { startProcess } from "../support/processes.ts";
import { approve, asking, billing, QUICK, remote, startOn } from "../support/transport.ts";
import { collect, gate, scratchFolder, scratchStorePath, start, textOf } from "../support/world.ts";

const newPlace = sharedNatsServer();
const until = (check) => vi.waitUntil(check, { timeout: 20_000, interval: 10 });

test("an agent that nobody serves is named: to a caller, to a model and to a graph", async () => {
  const stub = remote("billing");
  const flow = graph({ name: "flow", tasks: { pay: { agent: stub, input: () => "Go" } } });
  const runtime = await startOn(newPlace(), [asking(stub), flow]);
  const error = { code: "AGENT_UNREACHABLE", message: expect.stringContaining('"billing"') };
  await expect(runtime.run("billing", "Go")).rejects.toMatchObject(error);
  await expect(collect(runtime.stream("billing", "Go"))).rejects.toMatchObject(error);
  expect((await collect(runtime.stream("desk", "Go"))).at(-1).run.output).toMatch(/AGENT_UNREACHABLE.*"billing"/);
  expect(await runtime.run("flow", "Go")).toMatchObject({ error: { message: error.message }, unknownEffects: [] });
});

test.each([["billing"], ["desk"], ["billing", "desk"]])(
  "a call finishes once when %s is killed in the middle of it (%#)",
  async (...victims) => {
    const folder = scratchFolder();
    const transport = { ...QUICK, ...newPlace() };
    const launch = (role) =>
      startProcess(new URL("../support/transport-process.mjs", import.meta.url), { role, folder, transport });
    const processes = { billing: launch("billing"), desk: launch("desk") };
    await processes.billing.ready;
    processes.desk.begin("run", "desk", "Go", { id: "root" });
    await until(() => existsSync(`${folder}/waiting`));
    // The payment's result is stored within the same turn or the next.
    await processes.billing.call("list");
    for (const role of victims) await processes[role].kill();
    writeFileSync(`${folder}/go`, "");
    // The parent comes back first, and finds nobody there.
    for (const role of victims.toReversed()) {
      processes[role] = launch(role);
      await processes[role].ready;
    }
    expect((await processes.desk.call("wait", "root")).output).toBe("Heard: Paid.");
    expect(readFileSync(`${folder}/ledger`, "utf8")).toBe("paid\n");
  },
  30_000,
);

test("a stream outlives a restart of NATS, with no event twice and the text whole", async () => {
  const server = await natsServer();
  onTestFinished(server.remove);
  const place = { servers: server.url };
  const [middle, end] = [gate(), gate()];
  const model = scriptedModel(async (_, { onText }) => {
    onText("One, ");
    await middle.opened;
    onText("two, ");
    await end.opened;
    onText("three.");
    return { text: "One, two, three.", deltas: [] };
  });
  await startOn(place, [agent({ name: "billing", model })]);
  const caller = await startOn(place, [asking(remote("billing"))]);
  const events = [];
  const text = () => textOf(events.filter(({ path }) => path.length === 2));
  const reading = (async () => {
    for await (const event of caller.stream("desk", "Go")) events.push(event);
  })();
  await until(() => text() === "One, ");
  await server.kill();
  middle.open();
  await server.start();
  await until(() => text() === "One, two, ");
  end.open();
  await reading;
  expect(text()).toBe("One, two, three.");
  const ids = events.flatMap(({ ownId }) => ownId ?? []);
  expect(ids).toEqual([...new Set(ids)]);
  expect([events.at(-1).run.output, model.requests.length]).toEqual(["Heard: One, two, three.", 1]);
}, 30_000);

/** A parent whose child is paused in a service that has since closed. */
async function pausedAndGone() {
  const place = newPlace();
  const { agent, ledger } = billing({ needsApproval: true });
  const [homePath, path] = [scratchStorePath(), scratchStorePath()];
  const serve = () => startOn(place, [agent], {}, { store: sqliteStore(homePath) });
  const home = await serve();
  const runtime = await startOn(place, [asking(remote("billing"))], { giveUpMs: 100 }, { store: sqliteStore(path) });
  const paused = await runtime.run("desk", "Go");
  await home.close();
  return { runtime, paused, serve, ledger, path };
}

test("a parent waits past giveUpMs for a child whose service is down", async () => {
  const { runtime, paused, serve, ledger } = await pausedAndGone();
  const replay = await collect(runtime.events(paused.id));
  expect(replay).toContainEqual(expect.objectContaining({ type: "run.warned", code: "AGENT_UNREACHABLE" }));
  const done = runtime.resume(paused.id, approve(paused));
  await setTimeout(400);
  await serve();
  expect((await done).output).toBe("Heard: Paid.");
  expect(ledger).toHaveLength(1);
});

test.each(["is down", "is unknown to the runtime"])("a cancel lists a child whose service %s", async (why) => {
  const { runtime, paused, path } = await pausedAndGone();
  const canceller = why === "is down" ? runtime : await start({ store: sqliteStore(path) });
  expect(await canceller.cancel(paused.id)).toMatchObject({
    status: "CANCELLED",
    unknownEffects: [{ tool: "billing" }],
  });
});

test("a caller that closes in the middle of a call is told so, and another finds the run by its id", async () => {
  const place = newPlace();
  const { open, opened } = gate();
  await startOn(place, [billing({ execute: () => opened }).agent]);
  const first = await startOn(place, [remote("billing")]);
  const { id, result } = await first.spawn("billing", "Go");
  await first.close();
  await expect(result()).rejects.toMatchObject({ code: "RUNTIME_CLOSED" });
  const second = await startOn(place, [remote("absent"), remote("billing")]);
  const events = collect(second.events(id));
  open();
  expect((await events).at(-1).run.output).toBe("Paid.");
});
