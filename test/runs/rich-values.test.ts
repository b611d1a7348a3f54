import { agent, sqliteStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { calling } from "../support/calls.ts";
import { collect, scratchStorePath, start } from "../support/world.ts";

const circular = { name: "loop", self: {} };
circular.self = circular;
const VALUES = [
  ["a big integer", { cents: 2n ** 70n }],
  ["a circular object", circular],
];

function deskGiving(output) {
  const steps = [{ after: "execute", step: { name: "total", run: () => ({ output }) } }];
  return agent({ name: "desk", model: scriptedModel(["Done."]), steps });
}

test.each(VALUES)("%s in a step's result reaches readers whole, live and from the store", async (_, value) => {
  const path = scratchStorePath();
  const runtime = await start({ agents: [deskGiving(value)], store: sqliteStore(path) });
  const settled = { type: "run.settled", run: expect.objectContaining({ status: "SUCCEEDED", output: value }) };
  expect((await collect(runtime.stream("desk", "Go", { id: "r" }))).at(-1)).toEqual(expect.objectContaining(settled));
  const reader = await start({ store: sqliteStore(path) });
  expect((await collect(reader.events("r"))).at(-1)).toEqual(expect.objectContaining(settled));
});

test.each(VALUES)("%s as a tool's result ends the run with that value, cached or not", async (_, value) => {
  const total = tool({ name: "total", effect: "read", cache: { ttlMs: 60_000 }, stopsRun: true, execute: () => value });
  const { runtime, desk } = await calling([total], [{ name: "total" }], {}, { store: sqliteStore(scratchStorePath()) });
  for (const id of ["miss", "hit"]) {
    const events = await collect(runtime.stream(desk, "Go", { id }));
    expect(events.find(({ type }) => type === "tool.finished").result).toEqual(value);
    expect(events.at(-1).run.output).toEqual(value);
  }
});

test.each(VALUES)("%s as an answer comes back whole in its event", async (_, result) => {
  const store = sqliteStore(scratchStorePath());
  const { runtime, desk } = await calling([tool({ name: "ask", external: true })], [{ name: "ask" }], {}, { store });
  const events = await collect(runtime.stream(desk, "Go", { onPending: () => ({ result }) }));
  expect(events.find(({ type }) => type === "tool.answered").answer).toEqual({ result });
  expect(events.at(-1).run.status).toBe("SUCCEEDED");
});

test("a step's result that cannot be stored is refused by its path, and readers still get a last event", async () => {
  const runtime = await start({ agents: [deskGiving({ order: { pay() {} } })] });
  expect((await collect(runtime.stream("desk", "Go"))).at(-1).run).toMatchObject({
    status: "FAILED",
    error: { code: "UNSTORABLE_VALUE", message: expect.stringContaining(".output.order.pay") },
  });
});
