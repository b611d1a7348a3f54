import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { agent, graph, sqliteStore, tool } from "troupe";
import { natsStore } from "troupe/nats";
import { scriptedModel } from "troupe/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { sharedNatsServer } from "../support/nats-server.ts";
import { gate, scratchStorePath, start } from "../support/world.ts";

const newNamespace = sharedNatsServer();
const newStore = () => natsStore(newNamespace());
const eventually = (check) => vi.waitFor(check, 10_000);

/** An agent that notes each input, and answers once `hold` lets it. */
function clerk(seen: string[] = [], hold: (input: string) => unknown = () => {}, name = "clerk") {
  const generate = async ({ messages }) => {
    seen.push(messages.at(-1).content);
    await hold(messages.at(-1).content);
    return { text: "Done.", toolCalls: [], finishReason: "stop" as const };
  };
  return agent({ name, model: { id: "clerk", generate } });
}

const results = (handles) => Promise.all(handles.map((handle) => handle.result()));

test.each([
  ["NATS", newStore],
  ["SQLite", () => sqliteStore(scratchStorePath())],
])("on %s, a client with no workers leaves its run to a worker that has the agent", async (_, makeStore) => {
  const store = makeStore();
  const [here, there] = [[], []];
  const client = await start({ store, agents: [clerk(here)], workers: 0 });
  await start({ store, agents: [clerk(here, undefined, "other")] });
  const handle = await client.spawn("clerk", "one");
  await start({ store, agents: [clerk(there)] });

  expect(await handle.result()).toMatchObject({ status: "SUCCEEDED" });
  expect([here, there]).toEqual([[], ["one"]]);
});

test("a busy worker leaves runs in the queue for the next one", async () => {
  const store = newStore();
  const [first, second] = [[], []];
  const { open, opened } = gate();
  const busy = await start({ store, agents: [clerk(first, () => opened)], workers: 2 });
  const handles = await Promise.all([..."abcdef"].map((input) => busy.spawn("clerk", input)));
  await start({ store, agents: [clerk(second)], workers: 1 });

  await results(handles.slice(2));
  open();
  await results(handles);
  expect([first, second]).toEqual([[..."ab"], [..."cdef"]]);
});

test("runs start by band, and in order within one", async () => {
  const startsInOrder = async (priorities: number[]) => {
    const store = newStore();
    const seen: string[] = [];
    const client = await start({ store, agents: [clerk()], workers: 0 });
    const handles = [];
    for (const [n, priority] of priorities.entries()) handles.push(await client.spawn("clerk", `${n}`, { priority }));
    const worker = await start({ store, agents: [clerk(seen)], workers: 1 });
    await results(handles);
    await Promise.all([client.close(), worker.close()]);
    const order = [...priorities.keys()].sort((a, b) => Math.sign(priorities[b]) - Math.sign(priorities[a]));
    expect(seen).toEqual(order.map(String));
  };
  const priorities = fc.array(fc.integer({ min: -2, max: 2 }), { minLength: 8, maxLength: 20 });
  await fc.assert(fc.asyncProperty(priorities, startsInOrder), { seed: 5, numRuns: 4 });
});

test("a worker's own new runs do not pass those in the queue", async () => {
  const store = newStore();
  const seen: string[] = [];
  const { open, opened } = gate();
  const worker = await start({ store, agents: [clerk(seen, () => opened)], workers: 1 });
  const own = (async () => {
    for (const input of "axyz") await worker.run("clerk", input);
  })();
  for (const input of "bcd") await worker.spawn("clerk", input);
  await worker.list();
  open();
  await own;
  expect(seen.join("")).toBe("abcdxyz");
});

test("a run whose deadline passes in the queue calls no model", async () => {
  const store = newStore();
  const seen = [];
  const client = await start({ store, agents: [clerk()], workers: 0 });
  const late = await client.spawn("clerk", "late", { deadline: new Date(Date.now() + 20) });
  const timely = await client.spawn("clerk", "timely", { deadline: new Date(Date.now() + 60_000) });
  await sleep(25);
  await start({ store, agents: [clerk(seen)] });

  expect(await results([late, timely])).toMatchObject([{ status: "TIMEOUT" }, { status: "SUCCEEDED" }]);
  expect(seen).toEqual(["timely"]);
});

test("maxQueued turns runs away only while the queue is full", async () => {
  const store = newStore();
  const client = await start({ store, agents: [clerk()], workers: 0, maxQueued: 5 });
  const handles = await Promise.all([..."abcdefg"].map((input) => client.spawn("clerk", input)));
  const other = await start({ store, agents: [clerk()], workers: 0, maxQueued: 5 });
  expect((await other.run("clerk", "h")).error?.code).toBe("QUEUE_FULL");

  await start({ store, agents: [clerk()] });
  const statuses = (await results(handles)).map(({ status }) => status);
  expect(statuses).toEqual([...Array(5).fill("SUCCEEDED"), "REJECTED", "REJECTED"]);
  await eventually(async () => expect((await client.run("clerk", "i")).status).toBe("SUCCEEDED"));
  for (let n = 0; n < 30; n++) expect((await client.run("clerk", "j")).status).toBe("SUCCEEDED");
});

test("a tenant that is past its share of the queue leaves the others theirs", async () => {
  const store = newStore();
  const lenient = await start({ store, agents: [clerk()], workers: 0 });
  await Promise.all(Array.from({ length: 30 }, () => lenient.spawn("clerk", "go", { tenantId: "acme" })));
  await lenient.close();
  const client = await start({ store, agents: [clerk()], workers: 0, maxQueued: 10 });
  for (const tenantId of ["acme", "bolt"]) await client.spawn("clerk", "go", { id: tenantId, tenantId });
  expect([(await client.get("acme")).status, (await client.get("bolt")).status]).toEqual(["REJECTED", "READY"]);
});

const fanOut = (helper) =>
  graph({ name: "lead", tasks: Object.fromEntries([..."abc"].map((name) => [name, { agent: helper }])) });
const delegating = (helper) =>
  agent({
    name: "lead",
    agents: [helper],
    model: scriptedModel([
      { toolCalls: [..."abc"].map((input) => ({ name: "clerk", args: { input } })) },
      { text: "Done." },
    ]),
  });

test.each([
  ["agent tasks", fanOut],
  ["sub-agent runs", delegating],
])("%s spread over the workers", async (_, leadOf) => {
  const store = newStore();
  const seen = [[], [], []];
  const { open, opened } = gate();
  const workers = await Promise.all(
    seen.map((own) => start({ store, agents: [leadOf(clerk(own, () => opened))], workers: 1 })),
  );
  const run = workers[0].run("lead", "go");

  await eventually(() => expect(seen.map(({ length }) => length)).toEqual([1, 1, 1]));
  open();
  expect(await run).toMatchObject({ status: "SUCCEEDED" });
});

test("children go before runs that have not begun", async () => {
  const store = newStore();
  const seen: string[] = [];
  const agents = [fanOut(clerk(seen, (input) => input === "new" && sleep(20)))];
  const client = await start({ store, agents, workers: 0 });
  const handles = [await client.spawn("lead", "tree")];
  for (let n = 0; n < 10; n++) handles.push(await client.spawn("clerk", "new"));
  await start({ store, agents, workers: 1 });

  await results(handles);
  expect(seen).toHaveLength(13);
  expect(seen.at(-1)).toBe("new");
});

test("a worker that lacks runs' tool leaves them for one that has it, with a tenant or none", async () => {
  const store = newStore();
  const ledger: string[] = [];
  const desk = (...tools) =>
    agent({
      name: "desk",
      tools,
      model: scriptedModel([{ toolCalls: [{ name: "pay", args: {} }] }, { text: "Paid." }]),
    });
  const pay = tool({ name: "pay", inputSchema: z.object({}), needsApproval: true, execute: () => ledger.push("paid") });
  const first = await start({ store, agents: [desk(pay)] });
  const paused = await Promise.all([undefined, "acme"].map((tenantId) => first.run("desk", "Pay", { tenantId })));
  await first.close();

  const logger = { debug() {}, info() {}, warn: vi.fn(), error() {}, isLevelEnabled: () => true };
  await start({ store, agents: [desk()], logger });
  const client = await start({ store, agents: [desk(pay)], workers: 0 });
  const runs = Promise.all(paused.map(({ id, pending }) => client.resume(id, { [pending[0].id]: { approve: true } })));
  for (const { id } of paused)
    await eventually(() => expect(logger.warn.mock.calls.map(([{ runId }]) => runId)).toContain(id));
  await start({ store, agents: [desk(pay)] });

  expect(await runs).toMatchObject([{ output: "Paid." }, { output: "Paid." }]);
  expect(ledger).toEqual(["paid", "paid"]);
});

test("right after a flood of runs, every filter pages through them newest first", async () => {
  const runtime = await start({ store: newStore(), agents: [clerk(), clerk([], undefined, "other")] });
  const all = await Promise.all(
    Array.from({ length: 600 }, async (_, n) => {
      const [name, userId] = [n % 3 ? "clerk" : "other", `user ${n % 7}.*`];
      const { id, status } = await (await runtime.spawn(name, "go", { userId })).result();
      return { id, status, agent: name, userId };
    }),
  );
  const filters = [{}, { agent: "other" }, { userId: "user 3.*" }, { agent: "clerk", userId: "user 0.*" }];
  for (const filter of [...filters, { status: "RUNNING" }, { status: "SUCCEEDED", userId: "user 1.*" }]) {
    const listed: string[] = [];
    let cursor: string | undefined;
    do {
      const page = await runtime.list({ ...filter, limit: 37, cursor });
      listed.push(...page.runs.map(({ id }) => id));
      cursor = page.cursor;
    } while (cursor);
    const wanted = all.filter((run) => Object.entries(filter).every(([key, value]) => run[key] === value));
    const newestFirst = wanted.map(({ id }) => id).reverse();
    // A list by status is in the order in which runs reached it.
    if ("status" in filter) expect(listed.sort()).toEqual(newestFirst.sort());
    else expect(listed).toEqual(newestFirst);
  }
});
