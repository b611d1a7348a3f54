import { sqliteStore, tool } from "troupe";
import { afterEach, expect, test, vi } from "vitest";
import { z } from "zod";
import { calling } from "../support/calls.ts";
import { collect, scratchStorePath, start } from "../support/world.ts";

afterEach(() => vi.useRealTimers());

const address = z.object({ city: z.string(), floor: z.int().default(0) });
const ship = (options = {}) =>
  tool({ name: "ship", needsInput: address, execute: vi.fn((_, { userInput }) => userInput), ...options });
const weigh = (options = {}) => tool({ name: "weigh", external: true, ...options });
const pay = (options = {}) => tool({ name: "pay", needsApproval: true, execute: vi.fn(() => "paid"), ...options });
const ALL = [{ name: "ship" }, { name: "weigh" }, { name: "pay" }];
const ANSWERS = { input: { values: { city: "Oslo" } }, external: { result: { kg: 2 } }, approval: { approve: true } };
const RESULTS = ['{"city":"Oslo","floor":0}', '{"kg":2}', "paid"];

test.each([[[0, 1, 2]], [[2, 1, 0]], [[1, 2, 0]]])(
  "three kinds in one turn, answered in the order %j by new runtimes",
  async (order) => {
    const store = sqliteStore(scratchStorePath());
    const { runtime, desk, results } = await calling([ship(), weigh(), pay()], ALL, {}, { store });
    const { id, pending } = await runtime.run(desk, "Go");
    const item = (index) => pending.find((candidate) => candidate.tool === ALL[index].name);
    expect(item(0)).toMatchObject({ kind: "input", schema: { required: ["city"] } });

    const statuses = [];
    for (const index of order) {
      const later = await start({ agents: [desk], store });
      statuses.push((await later.resume(id, { [item(index).id]: ANSWERS[item(index).kind] })).status);
    }
    expect(statuses).toEqual(["PAUSED", "PAUSED", "SUCCEEDED"]);
    expect(results()).toEqual(RESULTS);
  },
);

test("input comes before approval, which shows it, and wrong values leave the question open", async () => {
  const { runtime, desk } = await calling([ship({ needsApproval: true })], [{ name: "ship" }]);
  const { id, pending } = await runtime.run(desk, "Go");

  await expect(runtime.resume(id, { [pending[0].id]: { values: { city: 1 } } })).rejects.toThrow(/city/);
  const next = await runtime.resume(id, { [pending[0].id]: ANSWERS.input });
  expect(next.pending).toMatchObject([{ kind: "approval", userInput: { city: "Oslo" } }]);
  expect((await runtime.resume(id, { [next.pending[0].id]: ANSWERS.approval })).status).toBe("SUCCEEDED");
});

test("an external call is handed out after its approval, and its error reaches the model", async () => {
  const { runtime, desk, results } = await calling([weigh({ needsApproval: true })], [{ name: "weigh" }]);
  const onPending = vi.fn(({ kind }) => (kind === "external" ? { error: "No scales" } : ANSWERS.approval));

  expect((await runtime.run(desk, "Go", { onPending })).status).toBe("SUCCEEDED");
  expect(onPending.mock.calls.map(([{ kind }]) => kind)).toEqual(["approval", "external"]);
  expect(results()).toEqual(["Error: No scales"]);
});

test("a stream goes on through the pauses that onPending answers, and ends at one that it does not", async () => {
  const { runtime, desk } = await calling([ship(), weigh(), pay()], ALL);
  const settledOf = async (onPending) => {
    const events = await collect(runtime.stream(desk, "Go", { onPending }));
    expect(events.filter(({ type }) => type === "run.settled")).toEqual([events.at(-1)]);
    return events.at(-1).run;
  };

  expect(await settledOf(({ kind }) => ANSWERS[kind])).toMatchObject({ status: "SUCCEEDED" });
  expect((await settledOf(({ kind }) => (kind === "approval" ? undefined : ANSWERS[kind]))).pending).toMatchObject([
    { tool: "pay" },
  ]);
});

test("an onPending that throws leaves the run paused, and says so", async () => {
  const { runtime, desk } = await calling([pay()], [{ name: "pay" }]);

  await expect(runtime.run(desk, "Go", { id: "r", onPending: () => Promise.reject(new Error("no")) })).rejects.toThrow(
    /still paused/,
  );
  expect((await runtime.get("r")).status).toBe("PAUSED");
});

test.each([
  ["early", 30_000],
  ["late", 90_000],
])("a wait restored %s expires once, on time", async (_, downMs) => {
  vi.useFakeTimers({ toFake: ["Date"] });
  const store = sqliteStore(scratchStorePath());
  const paying = pay({ expiresAfterMs: 60_000 });
  const { runtime, desk } = await calling([paying], [{ name: "pay" }], {}, { store });
  const { id, pending } = await runtime.run(desk, "Go");
  expect(pending[0].expiresAt).toBe(new Date(Date.now() + 60_000).toISOString());
  await runtime.close();

  vi.advanceTimersByTime(downMs);
  const [later] = await Promise.all([start({ agents: [desk], store }), start({ agents: [desk], store })]);
  expect((await later.get(id)).status).toBe(downMs < 60_000 ? "PAUSED" : "CANCELLED");
  vi.advanceTimersByTime(30_000);
  await expect.poll(() => later.get(id)).toMatchObject({ status: "CANCELLED", error: { code: "WAIT_EXPIRED" } });

  expect((await collect(later.events(id))).filter(({ status }) => status === "CANCELLED")).toHaveLength(1);
  expect(paying.execute).not.toHaveBeenCalled();
});

test("an answer that comes after the time is refused, even before anyone has noticed", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  const { runtime, desk } = await calling([pay({ expiresAfterMs: 1000 })], [{ name: "pay" }]);
  const { id, pending } = await runtime.run(desk, "Go");
  vi.advanceTimersByTime(1000);

  await expect(runtime.resume(id, { [pending[0].id]: ANSWERS.approval })).rejects.toThrow(/WAIT_EXPIRED/);
});

test("a run that ends while an external write is handed out lists it as unknown", async () => {
  const { runtime, desk } = await calling([weigh()], [{ name: "weigh" }]);
  const { id } = await runtime.run(desk, "Go");

  expect((await runtime.cancel(id)).unknownEffects).toEqual([{ tool: "weigh", args: {} }]);
});
