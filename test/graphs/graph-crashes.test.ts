import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import fc from "fast-check";
import { graph, memoryStore } from "troupe";
import { expect, test } from "vitest";
import { fail, statusesOf } from "../support/graphs.ts";
import { startProcess } from "../support/processes.ts";
import { gate, scratchFolder, start } from "../support/world.ts";

test.each([
  ["bo", "pay[1]", ["reserve", "ann", "bo", "label", "sync"]],
  ["label", "label", ["reserve", "ann", "bo", "label", "sync"]],
  ["sync", undefined, ["reserve", "ann", "bo", "label", "sync", "sync"]],
])("after a kill in %s, only unfinished tasks run", async (dieIn, unknown, ledger) => {
  const folder = scratchFolder();
  const launch = () => startProcess(new URL("../support/graph-process.mjs", import.meta.url), { folder, dieIn });
  const first = launch();
  first.begin("run");
  expect(await first.exited).toBe("SIGKILL");

  const second = launch();
  let run = await second.call("run");
  expect(run.pending[0]?.tool).toBe(unknown);
  if (unknown) run = await second.call("resume", { [run.pending[0].id]: { result: dieIn } });
  expect(run.output).toEqual({ reserve: "reserve", pay: ["ann", "bo"], ship: { label: "label" }, sync: "sync" });
  expect(readFileSync(join(folder, "ledger"), "utf8").trim().split("\n")).toEqual(ledger);
});

const sometimes = fc.nat(5).map((n) => n === 5);
const taskSpec = fc.record({
  edges: fc.array(fc.constantFrom("none", "after", "afterAny"), { minLength: 7, maxLength: 7 }),
  effect: fc.constantFrom("read", "idempotent", "write"),
  optional: sometimes,
  skipped: sometimes,
  fails: sometimes,
  nested: sometimes,
  items: fc.option(fc.nat(3), { freq: 2, nil: undefined }),
  priority: fc.nat(2),
  ticks: fc.nat(3),
});

/** From the chosen append on, the store is dead to its runtime, which is how a crash looks to the journal. */
function dying(store, { at, stored }, died) {
  return {
    async open(options) {
      const connection = await store.open(options);
      const append = connection.append.bind(connection);
      let appends = 0;
      connection.append = async (...args) => {
        if (++appends < at) return append(...args);
        if (appends === at && stored) await append(...args);
        died();
        throw new Error("The store is gone.");
      };
      return connection;
    },
  };
}

/** `calls` gets each execution, with the results that it was given. */
function build(specs, concurrency, calls) {
  const tasks = specs.map(({ edges, effect, optional, skipped, fails, nested, items, priority, ticks }, place) => {
    const name = `t${place}`;
    const named = (kind) => edges.slice(0, place).flatMap((edge, other) => (edge === kind ? `t${other}` : []));
    const input = ({ results, index }) => ({
      id: index === undefined ? name : `${name}[${index}]`,
      saw: Object.keys(results),
    });
    async function work({ id, saw }) {
      calls.push({ id, name, effect, saw, fails });
      for (let tick = 0; tick < ticks; tick++) await setImmediate();
      return fails ? fail() : id;
    }
    const body = nested
      ? { input, graph: graph({ name, tasks: { only: { effect, execute: (slot) => work(slot.input) } } }) }
      : { effect, execute: (slot) => work(input(slot)) };
    const each = items === undefined ? undefined : () => Array.from({ length: items }, () => 0);
    return [
      name,
      { after: named("after"), afterAny: named("afterAny"), optional, priority, when: () => !skipped, each, ...body },
    ];
  });
  return graph({ name: "g", tasks: Object.fromEntries(tasks), concurrency });
}

/** Rules on unknown outcomes as a person with the ledger would. */
async function finish(runtime, calls) {
  let run = await runtime.run("g", "", { id: "it" });
  while (run.status === "PAUSED") {
    const [{ id, tool, args }] = run.pending;
    const call = calls.find((made) => made.id === (args.input.id ?? tool));
    run = await runtime.resume("it", {
      [id]: !call ? { retry: true } : call.fails ? { error: "Down." } : { result: call.id },
    });
  }
  return run;
}

test("in any graph, through any crash, each task runs once and only after its gate opens", async () => {
  const world = fc.record({
    specs: fc.array(taskSpec, { minLength: 1, maxLength: 8, size: "max" }),
    concurrency: fc.constantFrom(undefined, 1, 2),
    workers: fc.constantFrom(1, 2, 8),
    slotsPerWorker: fc.constantFrom(1, 3),
    crash: fc.record({ at: fc.integer({ min: 1, max: 14 }), stored: fc.boolean() }),
  });
  const property = fc.asyncProperty(world, async ({ specs, concurrency, crash, ...settings }) => {
    const [store, calls, died] = [memoryStore(), [], gate()];
    const agents = [build(specs, concurrency, calls)];
    const first = await start({ agents, store: dying(store, crash, died.open), ...settings });
    await Promise.race([finish(first, calls).catch(() => {}), died.opened]);
    await first.close().catch(() => {});
    const earlier = calls.length;
    const stored = (await (await store.open({ owner: "reader", leaseMs: 1000 })).read("it", 0)).entries;
    const finished = stored.flatMap((entry) => (entry.type === "task.finished" ? entry.task : []));
    const second = await start({ agents, store, ...settings });
    const run = await finish(second, calls);

    const status = statusesOf(run);
    const ended = [];
    for await (const event of second.events("it")) {
      if (event.runId !== "it") continue;
      if (event.type === "task.finished") ended.push(event.task);
      if (event.type !== "task.started") continue;
      const { after, afterAny } = run.tasks.find(({ name }) => name === event.task);
      expect(ended).toEqual(expect.arrayContaining(after));
      const winner = ended.find((name) => afterAny.includes(name) && status[name] === "succeeded");
      expect(winner !== undefined).toBe(afterAny.length > 0);
      const given = [...after.filter((name) => status[name] === "succeeded"), ...(winner ? [winner] : [])];
      for (const { saw } of calls.slice(earlier).filter(({ name }) => name === event.task)) expect(saw).toEqual(given);
    }
    await second.close();

    const idsOf = (some) => some.map(({ id }) => id);
    const writes = calls.filter(({ effect }) => effect === "write");
    for (const once of [ended, ...[writes, calls.slice(0, earlier), calls.slice(earlier)].map(idsOf)])
      expect(once).toEqual([...new Set(once)]);
    expect(idsOf(calls.slice(earlier)).filter((id) => finished.includes(id))).toEqual([]);
    for (const [place, { skipped, items }] of specs.entries()) {
      const made = new Set(idsOf(calls.filter(({ name }) => name === `t${place}`)));
      if (skipped) expect(made.size).toBe(0);
      if (status[`t${place}`] === "succeeded") expect(made.size).toBe(items ?? 1);
    }
    if (run.status === "SUCCEEDED") expect(ended.toSorted()).toEqual(Object.keys(status).toSorted());
    else expect([run.error.code, specs.some(({ fails }) => fails)]).toEqual(["TASK_FAILED", true]);
  });
  await fc.assert(property, { seed: 4, numRuns: 300, timeout: 4000, endOnFailure: true });
}, 60_000);
