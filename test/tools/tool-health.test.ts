import { adjacencyMapToArray, getAdjacencyMap } from "@xstate/graph";
import { agent, sqliteStore, tool } from "troupe";
import { healthMachine } from "troupe/machines";
import { scriptedModel } from "troupe/testing";
import { expect, test, vi } from "vitest";
import { calling, resultsSeenBy } from "../support/calls.ts";
import { gate, recordingLogger, scratchStorePath, start } from "../support/world.ts";

const QUICK = { healthIntervalMs: 5, healthTimeoutMs: 30 };
const offers = (model) => model.requests.map(({ tools }) => tools.map(({ name }) => name));
const becomes = (runtime, status) => vi.waitFor(() => expect(runtime.toolHealth()).toMatchObject([{ status }]));

test("one failure withdraws a tool and one pass brings it back, from any state", () => {
  const moves = adjacencyMapToArray(getAdjacencyMap(healthMachine, {})).map(
    ({ state, event, nextState }) => `${state.value} ${event.type} ${nextState.value}`,
  );
  expect(moves.sort()).toEqual([
    "healthy check.failed unhealthy",
    "unchecked check.failed unhealthy",
    "unchecked check.passed healthy",
    "unhealthy check.passed healthy",
  ]);
});

test.each([
  ["returns false", () => false, "returned false"],
  ["throws", () => JSON.parse("{"), "JSON"],
  ["hangs", () => new Promise(() => {}), "No answer in 30 ms"],
])("a tool whose check %s is not offered or run until it recovers", async (_, fault, error) => {
  let check: () => unknown = fault;
  const execute = vi.fn(() => "paid");
  const logger = recordingLogger();
  const pay = tool({ name: "pay", health: () => check(), execute });
  const { runtime, desk, model, results } = await calling([pay], [{ name: "pay" }], {}, { ...QUICK, logger });
  expect(runtime.toolHealth()).toMatchObject([
    { agent: "desk", tool: "pay", status: "unhealthy", error: expect.stringContaining(error) },
  ]);
  await runtime.run(desk, "Pay");
  expect(results()).toEqual([expect.stringContaining("has not been run")]);
  expect(execute).not.toHaveBeenCalled();

  check = () => {};
  await becomes(runtime, "healthy");
  await runtime.run(desk, "Pay");
  expect(offers(model)).toEqual([[], [], ["pay"], ["pay"]]);
  expect(results()).toEqual(["paid"]);
  expect(logger.lines.filter(({ msg }) => /withdrawn/.test(msg))).toMatchObject([{ level: "warn", tool: "pay" }]);
});

test("a run under way loses a tool at its next turn", async () => {
  let up = true;
  const execute = async () => {
    up = false;
    await becomes(runtime, "unhealthy");
  };
  const pay = tool({ name: "pay", health: () => up, execute });
  const { runtime, desk, model } = await calling([pay], [{ name: "pay" }], {}, QUICK);
  await runtime.run(desk, "Pay");
  expect(offers(model)).toEqual([["pay"], []]);
});

test("an approved call is not run while its tool is down, and readers are warned", async () => {
  let up = true;
  const execute = vi.fn();
  const pay = tool({ name: "pay", needsApproval: true, health: () => up, execute });
  const { runtime, desk, results } = await calling([pay], [{ name: "pay" }], {}, QUICK);
  const { id, pending } = await runtime.run(desk, "Pay");
  up = false;
  await becomes(runtime, "unhealthy");
  const heard = [];
  runtime.on((event) => heard.push(event));
  await runtime.resume(id, { [pending[0].id]: { approve: true } });
  expect(execute).not.toHaveBeenCalled();
  expect(results()).toEqual([expect.stringContaining("unavailable")]);
  expect(heard).toContainEqual(expect.objectContaining({ type: "run.warned", code: "TOOL_UNHEALTHY" }));
});

test.each([
  ["write", { status: "PAUSED", pending: [{ kind: "outcome_unknown" }] }],
  ["read", { status: "SUCCEEDED" }],
])("an interrupted %s whose tool is now down is reported truthfully", async (effect, expected) => {
  const path = scratchStorePath();
  const began = gate();
  const execute = vi.fn(() => new Promise(() => began.open()));
  const deskWhere = (up) =>
    calling(
      [tool({ name: "pay", effect, health: () => up, execute })],
      [{ name: "pay" }],
      {},
      { store: sqliteStore(path) },
    );
  const before = await deskWhere(true);
  const { id } = await before.runtime.spawn(before.desk, "Pay");
  await began.opened;
  await before.runtime.close();
  expect(await (await deskWhere(false)).runtime.wait(id)).toMatchObject(expected);
  expect(execute).toHaveBeenCalledOnce();
});

test("tools that a source adds are checked before they are offered, and dropped ones are checked no more", async () => {
  const source = { kind: "tool-source", tools: [], hold: () => async () => {} };
  const model = scriptedModel([{ toolCalls: [{ name: "up" }, { name: "down" }] }, "Done."]);
  const desk = agent({ name: "desk", model, tools: [source] });
  const runtime = await start({ agents: [desk], ...QUICK });
  source.tools = ["up", "down"].map((name) => tool({ name, health: async () => name === "up", execute: () => "ok" }));
  await runtime.run(desk, "Go");
  expect(offers(model)[0]).toEqual(["up"]);
  expect(resultsSeenBy(model)).toEqual(["ok", expect.stringContaining("unavailable")]);
  source.tools = [];
  expect(runtime.toolHealth()).toEqual([]);
});

test("a shared check runs once, never for a run, and is aborted when the runtime closes", async () => {
  const health = vi.fn(() => true);
  const tools = ["a", "b"].map((name) => tool({ name, health, execute() {} }));
  const { runtime, desk } = await calling(tools, [{ name: "a" }]);
  await runtime.run(desk, "Go");
  expect(health).toHaveBeenCalledOnce();

  const second = gate<AbortSignal>();
  health.mockReturnValueOnce(true).mockImplementation(({ signal }) => new Promise(() => second.open(signal)));
  const other = await start({ agents: [desk], healthIntervalMs: 1 });
  const signal = await second.opened;
  await other.close();
  expect(signal.aborted).toBe(true);
});
