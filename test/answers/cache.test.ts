import fc from "fast-check";
import { agent, graph, memoryStore, openai, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { calling } from "../support/calls.ts";
import { durableStores } from "../support/each-store.ts";
import { sharedNatsServer } from "../support/nats-server.ts";
import { clerk } from "../support/remembering.mjs";
import { asking, remote, startOn } from "../support/transport.ts";
import { collect, gate, start, textOf } from "../support/world.ts";

const receipt = (run, step) => run.steps.find(({ name }) => name === step);
const isHit = (run) => receipt(run, "check_cache").note.startsWith("hit");
const look = (options = {}) => tool({ name: "look", effect: "read", execute: () => "found", ...options });

async function cached(options = {}, runtimeOptions = {}) {
  const model = scriptedModel(({ messages }) => `About ${messages.at(-1).content}`);
  const desk = agent({ name: "desk", model, cache: true, ...options });
  const runtime = await start({ agents: [desk], ...runtimeOptions });
  return { model, runtime, ask: (input = "hours", runOptions = {}) => runtime.run(desk, input, runOptions) };
}

describe.each(durableStores())("on $name", ({ make }) => {
  test("another runtime reuses an answer, skips the later steps and streams it as text", async () => {
    const { store } = make();
    const first = await (await cached({}, { store })).ask();
    expect(receipt(first, "store_cache").note).toBe("stored");
    const { runtime, model } = await cached({}, { store });
    const events = await collect(runtime.stream("desk", "hours"));
    const { run } = events.at(-1);

    expect(textOf(events)).toBe("About hours");
    expect(model.requests).toEqual([]);
    expect(receipt(run, "check_cache").note).toBe(`hit: the answer of ${first.id}`);
    expect(receipt(run, "execute").status).toBe("SKIPPED");
  });

  test("two users who ask the same each get their own data", async () => {
    const execute = vi.fn((_, { userId }) => `${userId}'s profile`);
    const tools = [look({ execute, stopsRun: true, cache: { ttlMs: 60_000 } })];
    const { runtime } = await calling(tools, [{ name: "look" }], { cache: true }, { store: make().store });
    for (const userId of ["a", "b", "a", "b"])
      expect((await runtime.run("desk", "Me?", { userId })).output).toBe(`${userId}'s profile`);
    expect(execute).toHaveBeenCalledTimes(2);
  });

  test("expired answers leave the store unasked, and so do those over the size bound", async () => {
    const { store, contents } = make();
    const { ask, runtime } = await cached({ cache: { ttlMs: 1500, maxBytes: 1000 } }, { store, pruneIntervalMs: 100 });
    const held = async () => {
      await runtime.forget.user("nobody");
      return (await contents()).match(/answer\.cached/g)?.length ?? 0;
    };
    for (let n = 0; n < 12; n++) await ask(`question ${n}`);
    expect(await held()).toBeGreaterThan(0);
    expect(await held()).toBeLessThanOrEqual(4);
    await vi.waitFor(async () => expect(await held()).toBe(0), 10_000);
  });
});

test("an answer is not reused after its time to live", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers());
  const { ask } = await cached({ cache: { ttlMs: 1000 } });
  await ask();
  expect(isHit(await ask())).toBe(true);
  vi.advanceTimersByTime(1000);
  expect(isHit(await ask())).toBe(false);
});

test("a hit needs the same input, user, scopes, metadata and attachments", async () => {
  const request = fc.record({
    input: fc.constantFrom("a", "b"),
    userId: fc.constantFrom(undefined, "null", "u"),
    scopes: fc.constantFrom([], ["pay"]),
    metadata: fc.constantFrom({}, { on: new Date(0) }, { on: new Date(0).toISOString() }),
    attachments: fc.constantFrom([], [{ mediaType: "image/png", data: new Uint8Array([1]) }]),
  });
  const property = fc.asyncProperty(fc.array(request, { minLength: 40 }), async (requests) => {
    const { ask } = await cached();
    const seen = [];
    for (const one of requests) {
      const { input, ...options } = one;
      const isKnown = seen.some((other) => Object.keys(one).every((key) => one[key] === other[key]));
      expect(isHit(await ask(input, options))).toBe(isKnown);
      seen.push(one);
    }
  });
  await fc.assert(property, { seed: 35, numRuns: 5 });
});

const helper = (instructions) => agent({ name: "helper", model: scriptedModel(["ok"]), instructions });
const tuned = (temperature) => ({
  ...openai("m", { baseURL: "http://127.0.0.1:1", temperature }),
  generate: scriptedModel(["ok"]).generate,
});
test.each([
  ["resolved instructions", (n) => ({ instructions: () => `Rule ${n}` })],
  ["a tool's description", (n) => ({ tools: [look({ description: `v${n}` })] })],
  ["a sub-agent's instructions", (n) => ({ agents: [helper(`Rule ${n}`)] })],
  ["a graph's tasks", (n) => ({ agents: [graph({ name: "g", tasks: { [`t${n}`]: { execute: () => 1 } } })] })],
  ...["execute", "when", "each"].map((part) => [
    `a graph task's ${part}`,
    (n) => ({
      agents: [graph({ name: "g", tasks: { t: { execute: () => 1, [part]: [() => [1], () => [2]][n - 1] } } })],
    }),
  ]),
  ["the output schema", (n) => ({ model: scriptedModel(["{}"]), outputSchema: z.object({ [n]: z.int().optional() }) })],
  ["the model's settings", (n) => ({ model: tuned(n) })],
  ["the agent's own key", (n) => ({ cache: { key: () => n } })],
])("a change to %s is a miss", async (_, version) => {
  const store = memoryStore();
  const hits = [];
  for (const n of [1, 2, 1]) hits.push(isHit(await (await cached(version(n), { store })).ask()));
  expect(hits).toEqual([false, false, true]);
});

test("a hit becomes a turn of its session, and history is a part of the key", async () => {
  const { ask, runtime } = await cached();
  await ask("hours", { sessionId: "a" });
  expect(isHit(await ask("hours", { sessionId: "b" }))).toBe(true);
  const { turns } = await runtime.sessions.history({ sessionId: "b" });
  expect(turns[0].messages.map(({ content }) => content)).toEqual(["hours", "About hours"]);
  expect(isHit(await ask("hours", { sessionId: "b" }))).toBe(false);
});

test("a schema's transform, post hooks and later steps each see an answer once", async () => {
  const { ask } = await cached({
    model: scriptedModel(['{"marks":"a"}']),
    outputSchema: z.object({ marks: z.string().transform((mark) => [mark]) }),
    hooks: { post: [(output) => void output.marks.push("hook")] },
    steps: [
      { after: "post_hooks", step: { name: "sign", run: ({ output }) => ({ output: [...output.marks, "step"] }) } },
    ],
  });
  const [miss, hit] = [await ask(), await ask()];
  expect([isHit(hit), miss.output, hit.output]).toEqual([true, ["a", "hook", "step"], ["a", "hook", "step"]]);
});

describe.each([
  ["writes", { effect: "write" }, "not a read"],
  ["is idempotent", { effect: "idempotent" }, "not a read"],
  ["pauses", { needsApproval: true }, "paused"],
  ["fails", { execute: () => Promise.reject(new Error("down")) }, "got an error"],
  ["changes state", { execute: (_, { state }) => Object.assign(state, { seen: true }).seen }, "changed its state"],
])("a tool that %s", (_, options, reason) => {
  const via = (name, callee, more) =>
    agent({ name, model: scriptedModel([{ toolCalls: [{ name: callee, args: { input: "x" } }] }, "Done."]), ...more });

  test.each([0, 2])("keeps a run out of the cache from %i levels down", async (depth) => {
    let desk = via("level0", "look", { tools: [look(options)], cache: true });
    for (let level = 1; level <= depth; level++)
      desk = via(`level${level}`, desk.name, { agents: [desk], cache: true });
    const runtime = await start({ agents: [desk] });
    const ask = () => runtime.run(desk, "Go", { onPending: () => ({ approve: true }) });
    expect(receipt(await ask(), "store_cache").note).toContain(reason);
    expect(isHit(await ask())).toBe(false);
  });
});

test("a run that fails after storing its answer gives no hit", async () => {
  const step = { name: "late", run: () => Promise.reject(new Error("no")) };
  const { ask } = await cached({ steps: [{ after: "store_cache", step }] });
  expect((await ask()).status).toBe("FAILED");
  expect(isHit(await ask())).toBe(false);
});

test("a run that is steered after a hit asks the model, and is not cached", async () => {
  const [reached, go] = [gate(), gate()];
  const hold = (_, { runId }) => {
    if (runId !== "steered") return;
    reached.open();
    return go.opened;
  };
  const { ask, runtime } = await cached({ hooks: { post: [hold] } });
  await ask();
  const steered = ask("hours", { id: "steered" });
  await reached.opened;
  await runtime.steer("steered", "Sundays");
  go.open();
  expect((await steered).output).toBe("About Sundays");
  expect((await ask()).output).toBe("About hours");
});

test("by meaning only the input may differ, and a failing embedder costs only the hit", async () => {
  const vectors = { hours: [1, 0], "opening times": [1, 0.1], refunds: [0.5, 1] };
  const embedder = { id: "table", embed: async (texts) => texts.map((text) => vectors[text]) };
  const { ask } = await cached({ cache: { byMeaning: { embedder, threshold: 0.9 } } });
  await ask("hours");
  expect((await ask("opening times")).output).toBe("About hours");
  expect((await ask("opening times", { userId: "other" })).output).toBe("About opening times");
  expect((await ask("opening times", { scopes: ["pay"] })).output).toBe("About opening times");
  expect((await ask("refunds")).output).toBe("About refunds");
  expect((await ask("unknown")).output).toBe("About unknown");
});

test("a bad option is refused where the agent is defined", async () => {
  await expect(cached({ cache: { ttl: 5 } })).rejects.toMatchObject({ code: "INVALID_DEFINITION" });
});

test("a memory that is recalled is a part of the key", async () => {
  const { ask, runtime } = await cached({ memory: { model: clerk() } });
  const askAsUser = () => ask("hours", { userId: "a" });
  await askAsUser();
  expect(isHit(await askAsUser())).toBe(true);
  await runtime.memory.add({ agent: "desk", userId: "a" }, { text: "Works night hours" });
  expect(isHit(await askAsUser())).toBe(false);
});

const place = sharedNatsServer();
test("a run that has asked a remote agent is not cached", async () => {
  const where = place();
  await startOn(where, [helper("Help.")]);
  const runtime = await startOn(where, [asking(remote("helper"), { cache: true })]);
  expect(receipt(await runtime.run("desk", "Go"), "store_cache").note).toContain("is remote");
});

test("a hit lists the sources of its answer", async () => {
  const sources = [{ source: "handbook", text: "Open at nine." }];
  const { ask } = await cached({ knowledge: () => sources });
  await ask();
  const hit = await ask();
  expect([isHit(hit), hit.sources]).toEqual([true, sources]);
});
