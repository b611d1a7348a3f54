import { agent, memoryStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { calling } from "../support/calls.ts";
import { collect, start, textOf } from "../support/world.ts";

const fail = () => Promise.reject(new Error("not allowed"));

test("dependencies reach instructions and tools, and are made again on resume, while pre hooks run once", async () => {
  const store = memoryStore();
  let connections = 0;
  const pre = vi.fn((input) => `${input}!`);
  const query = tool({ name: "query", needsApproval: true, execute: (_, { dependencies }) => dependencies.db });
  const { runtime, desk, model, results } = await calling(
    [query],
    [{ name: "query" }],
    {
      dependencies: { shop: "Teapots", db: async ({ userId }) => `${userId}#${++connections}` },
      instructions: ({ dependencies }) => `You work at ${dependencies.shop}.`,
      hooks: { pre: [pre] },
    },
    { store },
  );
  const { id, pending } = await runtime.run(desk, "Go", { userId: "u" });
  await (await start({ agents: [desk], store })).resume(id, { [pending[0].id]: { approve: true } });

  expect(model.requests[1].messages.slice(0, 2).map(({ content }) => content)).toEqual(["You work at Teapots.", "Go!"]);
  expect([results(), pre.mock.calls.length]).toEqual([["u#2"], 1]);
});

test.each([
  [{ dependencies: { db: fail } }, "DEPENDENCY_FAILED", 0],
  [{ hooks: { pre: [fail] } }, "HOOK_FAILED", 0],
  [{ hooks: { post: [fail] } }, "HOOK_FAILED", 1],
])("a failure in %o lets nothing through, streamed or replayed", async (options, code, modelCalls) => {
  const model = scriptedModel([{ deltas: ["sec", "ret"] }]);
  const runtime = await start({ agents: [agent({ name: "desk", model, ...options })] });
  const events = await collect(runtime.stream("desk", "Go", { id: "r" }));

  expect(events.at(-1).run.error).toEqual({ code, message: expect.stringContaining("not allowed") });
  expect(JSON.stringify([events, await collect(runtime.events("r"))])).not.toContain('"sec');
  expect(model.requests).toHaveLength(modelCalls);
});

test("a reader gets only the answer that post hooks give", async () => {
  const desk = agent({
    name: "desk",
    model: scriptedModel([{ deltas: ["sec", "ret"] }]),
    hooks: { post: [() => "[removed]"] },
  });
  const events = await collect((await start({ agents: [desk] })).stream(desk, "Go"));

  expect(events.filter(({ type }) => type === "text.delta")).toHaveLength(1);
  expect([textOf(events), events.at(-1).run.output]).toEqual(["[removed]", "[removed]"]);
});

test("tool hooks refuse a call, rewrite a result, or withhold one, and their failures are events", async () => {
  const echo = tool({ name: "echo", inputSchema: z.object({ text: z.string() }), execute: vi.fn(({ text }) => text) });
  const hooks = {
    beforeTool: [({ args }) => args.text === "refused" && fail()],
    afterTool: [({ result }) => (result === "secret" ? fail() : result.toUpperCase())],
  };
  const calls = ["refused", "fine", "secret"].map((text) => ({ name: "echo", args: { text } }));
  const { runtime, desk, results } = await calling([echo], calls, { hooks });
  const events = await collect(runtime.stream(desk, "Go"));

  expect(results()).toEqual([
    expect.stringMatching(/not been run: not allowed/),
    "FINE",
    expect.stringMatching(/finished.*withheld/),
  ]);
  expect(echo.execute).toHaveBeenCalledTimes(2);
  expect(events.filter(({ type }) => type === "run.warned")).toHaveLength(2);
});

test("input against inputSchema is rejected by field, and other input reaches the model as JSON with its defaults", async () => {
  const model = scriptedModel(["Ok."]);
  const desk = agent({
    name: "desk",
    model,
    inputSchema: z.object({ order: z.string(), rush: z.boolean().default(false) }),
  });
  const runtime = await start({ agents: [desk] });

  expect(await runtime.run(desk, { order: 7 })).toMatchObject({
    status: "REJECTED",
    error: { code: "INVALID_INPUT", message: expect.stringContaining("order") },
  });
  await runtime.run(desk, { order: "7" });
  expect(model.requests.map(({ messages }) => messages.at(-1).content)).toEqual(['{"order":"7","rush":false}']);
});
