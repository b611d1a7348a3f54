import { TroupeError, tool } from "troupe";
import { expect, test, vi } from "vitest";
import { calling } from "../support/calls.ts";
import { collect } from "../support/world.ts";

const reset = () => new TypeError("fetch failed", { cause: Object.assign(new Error("read"), { code: "ECONNRESET" }) });

test.each([
  ["times out", () => new Promise(() => {})],
  ["loses its connection", () => Promise.reject(reset())],
  ["meets a gateway timeout", () => Promise.reject(Object.assign(new Error("Bad news"), { status: 504 }))],
])("a write that %s goes to a person, even if reconcile has not seen it yet", async (_, execute) => {
  const pay = tool({ name: "pay", timeoutMs: 5, execute: vi.fn(execute), reconcile: () => ({ retry: true }) });
  const { runtime, desk, model } = await calling([pay], [{ name: "pay" }]);

  expect((await runtime.run(desk, "Go")).pending).toMatchObject([{ kind: "outcome_unknown", tool: "pay" }]);
  expect([pay.execute.mock.calls.length, model.requests.length]).toEqual([1, 1]);
});

test("a write that is declined is the model's to deal with, and cannot be given retries", async () => {
  const execute = vi.fn(() => Promise.reject(new TroupeError("TOOL_FAILED", "Card declined")));
  const { runtime, desk, results } = await calling([tool({ name: "pay", execute })], [{ name: "pay" }]);

  await runtime.run(desk, "Go");
  expect([results(), execute.mock.calls.length]).toEqual([["Error: Card declined"], 1]);
  expect(() => tool({ name: "pay", execute, retries: 1 })).toThrow(/never retried/);
});

test.each(["read", "idempotent"])("a %s call is retried with the same key", async (effect) => {
  const keys = [];
  const execute = (_, { idempotencyKey }) => (keys.push(idempotencyKey) < 3 ? Promise.reject(new Error("busy")) : "ok");
  const { runtime, desk, results } = await calling(
    [tool({ name: "get", effect, retries: 2, execute })],
    [{ name: "get" }],
  );

  await runtime.run(desk, "Go");
  expect([results(), keys.length, new Set(keys).size]).toEqual([["ok"], 3, 1]);
});

test("an idempotent call that never gets through goes to a person, since a new call would have a new key", async () => {
  const pay = tool({ name: "pay", effect: "idempotent", execute: () => Promise.reject(reset()) });
  const { runtime, desk } = await calling([pay], [{ name: "pay" }]);

  expect((await runtime.run(desk, "Go")).pending).toMatchObject([{ kind: "outcome_unknown" }]);
});

test("progress reaches readers between a call's start and its finish", async () => {
  const copy = tool({ name: "copy", execute: (_, { progress }) => progress({ done: 1, total: 2 }) });
  const { runtime, desk } = await calling([copy], [{ name: "copy" }]);

  expect((await collect(runtime.stream(desk, "Go"))).filter(({ type }) => type.startsWith("tool."))).toMatchObject([
    { type: "tool.started" },
    { type: "tool.progress", tool: "copy", done: 1, total: 2 },
    { type: "tool.finished" },
  ]);
});
