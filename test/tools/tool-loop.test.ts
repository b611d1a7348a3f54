import fc from "fast-check";
import { agent, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { calling, resultsSeenBy } from "../support/calls.ts";
import { gate, recordingLogger, start } from "../support/world.ts";

const returning = (name, value, options = {}) => tool({ name, execute: vi.fn(() => value), ...options });

describe("one turn's calls", () => {
  test("run side by side, and their results go back in call order", async () => {
    const fastDone = gate();
    const slow = tool({ name: "slow", execute: () => fastDone.opened.then(() => "slow") });
    const fast = tool({ name: "fast", execute: () => fastDone.open() ?? "fast" });
    const { runtime, desk, results } = await calling([slow, fast], [{ name: "slow" }, { name: "fast" }]);

    expect(await runtime.run(desk, "Go")).toMatchObject({ status: "SUCCEEDED", output: "Done." });
    expect(results()).toEqual(["slow", "fast"]);
  });

  test("a sequential call runs alone, in its place", async () => {
    const order = [];
    const logged = (name, sequential) =>
      tool({
        name,
        sequential,
        async execute() {
          order.push(`${name}+`);
          await new Promise(setImmediate);
          order.push(`${name}-`);
        },
      });
    const calls = ["a", "a", "alone", "a"].map((name) => ({ name }));
    const { runtime, desk } = await calling([logged("a", false), logged("alone", true)], calls);

    await runtime.run(desk, "Go");
    expect(order).toEqual(["a+", "a+", "a-", "a-", "alone+", "alone-", "a+", "a-"]);
  });

  test("get distinct ids and idempotency keys even when the model repeats an id", async () => {
    const key = tool({ name: "key", execute: (_, { idempotencyKey }) => idempotencyKey });
    const calls = ["same", "same", ""].map((id) => ({ name: "key", id }));
    const { runtime, desk, results } = await calling([key], calls);

    expect((await runtime.run(desk, "Go", { id: "line\nbreak" })).status).toBe("SUCCEEDED");
    expect(new Set(results()).size).toBe(3);
    for (const result of results()) expect(result).toMatch(/^[0-9a-f]{32}$/);
  });

  test("a result that stops the run is its answer, and siblings still finish", async () => {
    const when = new Date(0);
    const other = returning("other", "x");
    const final = returning("final", { when }, { stopsRun: (result) => "when" in result });
    const { runtime, desk, model } = await calling([final, other], [{ name: "final" }, { name: "other" }]);

    expect(await runtime.run(desk, "Go")).toMatchObject({ status: "SUCCEEDED", output: { when } });
    expect(model.requests).toHaveLength(1);
    expect(other.execute).toHaveBeenCalledOnce();
  });
});

describe("limits", () => {
  test("after maxToolCalls the model answers without tools", async () => {
    const ping = returning("ping", "pong");
    const model = scriptedModel(({ tools }) =>
      tools.length ? { toolCalls: [{ name: "ping" }, { name: "ping" }] } : "Enough.",
    );
    const desk = agent({ name: "desk", model, tools: [ping], maxToolCalls: 3 });

    expect(await (await start({ agents: [desk] })).run(desk, "Go")).toMatchObject({
      status: "SUCCEEDED",
      output: "Enough.",
    });
    expect(ping.execute).toHaveBeenCalledTimes(3);
    expect(resultsSeenBy(model).at(-1)).toMatch(/limit on tool calls/);
  });

  test("a model that never stops calling is stopped at 100 calls", async () => {
    const ping = returning("ping", "pong");
    const desk = agent({
      name: "desk",
      model: scriptedModel(() => ({ toolCalls: [{ name: "ping" }] })),
      tools: [ping],
    });

    expect((await (await start({ agents: [desk] })).run(desk, "Go")).error?.code).toBe("TOOL_CALL_LIMIT");
    expect(ping.execute).toHaveBeenCalledTimes(100);
  });

  test("a read that hangs is aborted, tried once more, and reported to the model", async () => {
    const signals = [];
    const hang = tool({
      name: "hang",
      effect: "read",
      timeoutMs: 5,
      execute: (_, { signal }) => new Promise(() => signals.push(signal)),
    });
    const { runtime, desk, results } = await calling([hang], [{ name: "hang" }]);

    expect((await runtime.run(desk, "Go")).status).toBe("SUCCEEDED");
    expect(signals.map((signal) => signal.aborted)).toEqual([true, true]);
    expect(results()).toEqual([expect.stringMatching(/timed out after 5 ms/)]);
  });

  test("a result that is too large for contextBudget is shortened", async () => {
    const { runtime, desk, model } = await calling([returning("big", "word ".repeat(2000))], [{ name: "big" }], {
      contextBudget: 500,
    });

    expect((await runtime.run(desk, "Go")).output).toBe("Done.");
    expect(model.requests[1]?.messages.at(-1)?.content).toMatch(/characters left out/);
  });
});

describe("replies that are cut off or refused", () => {
  const save = () => tool({ name: "save", inputSchema: z.object({ text: z.string() }), execute: vi.fn(() => "saved") });

  test.each([
    ["length", '{"text": "half a sent'],
    ["length", '{"text": "whole"}'],
    ["tool_calls", '{"text": "half a sent'],
  ])(
    "a call that ends in %s with arguments %s is not run, and the model is asked again",
    async (finishReason, text) => {
      const saving = save();
      const model = scriptedModel([{ toolCalls: [{ name: "save", arguments: text }], finishReason }, "Sorry."]);
      const desk = agent({ name: "desk", model, tools: [saving] });

      expect((await (await start({ agents: [desk] })).run(desk, "Go")).output).toBe("Sorry.");
      expect(saving.execute).not.toHaveBeenCalled();
      expect(resultsSeenBy(model)).toEqual([expect.stringMatching(/cut off|not valid JSON/)]);
      expect(() => JSON.parse(model.requests[1].messages[1].toolCalls[0].arguments)).not.toThrow();
    },
  );

  test.each([
    [{ text: "Half an ans", finishReason: "length" }, "OUTPUT_CUT_OFF", "Half an ans"],
    [{ toolCalls: [{ name: "save" }], finishReason: "length" }, "OUTPUT_CUT_OFF", undefined],
    [{ refusal: "No." }, "MODEL_REFUSED", undefined],
    [{ finishReason: "content_filter" }, "MODEL_REFUSED", undefined],
  ])("%j is never stored as an answer", async (reply, code, output) => {
    const desk = agent({ name: "desk", model: scriptedModel(() => reply), tools: [save()] });
    const run = await (await start({ agents: [desk] })).run(desk, "Go");

    expect([run.status, run.error?.code, run.output]).toEqual(["FAILED", code, output]);
  });

  test("text before a call does not end the run", async () => {
    const ping = returning("ping", "pong");
    const desk = agent({
      name: "desk",
      model: scriptedModel([{ text: "One moment.", toolCalls: [{ name: "ping" }] }, "Done."]),
      tools: [ping],
    });

    expect((await (await start({ agents: [desk] })).run(desk, "Go")).output).toBe("Done.");
    expect(ping.execute).toHaveBeenCalledOnce();
  });
});

describe("the three defences", () => {
  test("bad arguments and unknown tools go back to the model, and empty arguments are an empty object", async () => {
    const pay = tool({ name: "pay", inputSchema: z.object({ cents: z.int() }), execute: vi.fn() });
    const ping = returning("ping", "pong");
    const calls = [
      { name: "pay", args: { cents: "5" } },
      { name: "pay", arguments: "" },
      { name: "constructor" },
      { name: "ping", arguments: "" },
    ];
    const { runtime, desk, results } = await calling([pay, ping], calls);

    await runtime.run(desk, "Go");
    expect(results()).toEqual([
      expect.stringMatching(/cents: .*expected number/),
      expect.stringMatching(/cents: /),
      expect.stringMatching(/no tool "constructor"/),
      "pong",
    ]);
    expect(pay.execute).not.toHaveBeenCalled();
    expect(ping.execute).toHaveBeenCalledExactlyOnceWith({}, expect.anything());
  });

  test("a tool needs all of its scopes, and a refusal is logged", async () => {
    const logger = recordingLogger();
    const wipe = returning("wipe", "wiped", { scopes: ["admin", "write"] });
    const { runtime, desk, results, model } = await calling([wipe], [{ name: "wipe" }], {}, { logger });

    const refused = await runtime.run(desk, "Go", { scopes: ["write"] });
    expect(results()).toEqual([expect.stringMatching(/lacks the scope admin/)]);
    expect(model.requests[0].tools).toEqual([]);
    expect(logger.lines).toContainEqual(
      expect.objectContaining({ level: "warn", runId: refused.id, missing: ["admin"] }),
    );

    await runtime.run(desk, "Go", { scopes: ["write", "admin"] });
    expect(wipe.execute).toHaveBeenCalledOnce();
  });

  const circular = { self: {} };
  circular.self = circular;
  test.each([
    ["text", "text"],
    [{ at: new Date(0), big: 2n ** 70n }, '{"at":"1970-01-01T00:00:00.000Z","big":"1180591620717411303424"}'],
    [new Map([["a", new Set([1])]]), '{"a":[1]}'],
    [{ file: Buffer.from([0, 255]) }, '{"file":"[2 bytes of binary data]"}'],
    [circular, expect.stringMatching(/finished, so do not repeat it.*circular/)],
    [undefined, expect.stringMatching(/returned nothing/)],
  ])("the result %o reaches the model as text", async (value, expected) => {
    const { runtime, desk, results } = await calling([returning("get", value)], [{ name: "get" }]);

    expect(await runtime.run(desk, "Go")).toMatchObject({ status: "SUCCEEDED", unknownEffects: [] });
    expect(results()).toEqual([expected]);
  });

  test("a long result or error is cut to size, between characters, and says so", async () => {
    const long = "😀".repeat(500);
    const fail = tool({ name: "fail", maxResultChars: 200, execute: () => Promise.reject(new Error(long)) });
    const { runtime, desk, results } = await calling(
      [returning("get", long, { maxResultChars: 200 }), fail],
      [{ name: "get" }, { name: "fail" }],
    );

    await runtime.run(desk, "Go");
    expect(results().map((text) => [text.length <= 200, text.isWellFormed(), text.includes("truncated")])).toEqual([
      [true, true, true],
      [true, true, true],
    ]);
  });

  test("whatever a model calls, each call gets one result and only valid ones run", async () => {
    const call = fc.record({
      name: fc.constantFrom("pay", "nope"),
      id: fc.constantFrom("a", "b", ""),
      arguments: fc.oneof(fc.json(), fc.string(), fc.constant('{"cents":1}')),
    });
    await fc.assert(
      fc.asyncProperty(fc.array(call, { minLength: 1, maxLength: 6 }), async (calls) => {
        const pay = tool({ name: "pay", inputSchema: z.object({ cents: z.int() }), execute: vi.fn(() => "paid") });
        const { runtime, desk, results } = await calling([pay], calls);

        expect((await runtime.run(desk, "Go")).status).toBe("SUCCEEDED");
        expect(results().map((text) => text === "paid")).toEqual(
          calls.map((made) => made.name === "pay" && made.arguments === '{"cents":1}'),
        );
      }),
      { seed: 1, numRuns: 100 },
    );
  });
});

test.each([
  [{ name: "has space" }, /name: must be 1 to 64/],
  [{ needsAproval: true }, /needsAproval/],
  [{ inputSchema: z.string() }, /must describe an object/],
  [{ inputSchema: z.object({ order: z.object({ at: z.symbol() }) }) }, /order\.at is a symbol/],
  [{ timeoutMs: 2 ** 31 }, /timeoutMs/],
])("a tool defined with %o is refused by name", (options, message) => {
  expect(() => tool({ name: "t", execute() {}, ...options })).toThrow(message);
});

test.each([
  ["as it is", (context) => context],
  ["frozen", Object.freeze],
  ["through a proxy", (context) => new Proxy(context, {})],
])("a tool's context can be spread, %s", async (_, prepare) => {
  let copy = {};
  const look = tool({
    name: "look",
    execute(_args, context) {
      copy = { ...prepare(context), madeBy: context.constructor };
    },
  });
  const desk = agent({
    name: "desk",
    model: scriptedModel([{ toolCalls: [{ name: "look" }] }, "Done."]),
    tools: [look],
  });
  const { id } = await (await start({ agents: [desk] })).run(desk, "Go", { metadata: { shop: 7 } });
  expect(copy).toMatchObject({
    runId: id,
    signal: expect.any(AbortSignal),
    idempotencyKey: expect.any(String),
    state: {},
    metadata: { shop: 7 },
    run: expect.any(Function),
    madeBy: Object,
  });
});

test.each([
  ["with `performance`", ["setTimeout", "clearTimeout", "performance"]],
  ["without it", ["setTimeout", "clearTimeout"]],
])("each call times out at its own limit, under fake timers %s that come after the first run", async (_, toFake) => {
  const aborted = [];
  const hanging = (name, timeoutMs) =>
    tool({
      name,
      timeoutMs,
      effect: "read",
      execute: (_args, { signal }) =>
        aborted.includes(name) || new Promise(() => signal.addEventListener("abort", () => aborted.push(name))),
    });
  const model = scriptedModel([{ toolCalls: [{ name: "slow" }, { name: "quick" }] }, "Done."]);
  const desk = agent({ name: "desk", model, tools: [hanging("slow", 50_000), hanging("quick", 20_000)] });
  const plain = agent({ name: "plain", model: scriptedModel(["Hi."]) });
  const runtime = await start({ agents: [desk, plain], modelTimeoutMs: 10_000 });
  await runtime.run(plain, "Go");

  vi.useFakeTimers({ toFake });
  onTestFinished(() => void vi.useRealTimers());
  await runtime.run(plain, "Go");
  await vi.advanceTimersByTimeAsync(9000);
  const ended = runtime.run(desk, "Go", { id: "a" });
  for await (const event of runtime.events("a")) if (event.type === "tool.started" && event.tool === "quick") break;
  await vi.advanceTimersByTimeAsync(19_000);
  expect(aborted).toEqual([]);
  await vi.advanceTimersByTimeAsync(2000);
  expect(aborted).toEqual(["quick"]);
  await vi.advanceTimersByTimeAsync(30_000);
  expect(aborted).toEqual(["quick", "slow"]);
  expect(await ended).toMatchObject({ output: "Done." });
});

test("calls side by side time out in the order of their limits, and one that is in time does not", async () => {
  const aborted = [];
  const hanging = (name, timeoutMs) =>
    tool({
      name,
      timeoutMs,
      effect: "read",
      execute: (_args, { signal }) => new Promise(() => signal.addEventListener("abort", () => aborted.push(name))),
    });
  const prompt = tool({
    name: "prompt",
    timeoutMs: 5,
    effect: "read",
    execute: (_args, { signal }) => signal.addEventListener("abort", () => aborted.push("prompt")),
  });
  const tools = [hanging("slow", 300), hanging("quick", 20), prompt];
  const model = scriptedModel([{ toolCalls: tools.map(({ name }) => ({ name })) }, "Done."]);
  const desk = agent({ name: "desk", model, tools });
  await (await start({ agents: [desk] })).run(desk, "Go");
  // A read that times out is tried once more.
  expect([...new Set(aborted)]).toEqual(["quick", "slow"]);
});
