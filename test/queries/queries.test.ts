import fc from "fast-check";
import { agent, graph, memoryStore, policy, rules, sqliteStore, tool, workflow } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { chatting, summaryOf, words } from "../support/context.ts";
import { durableStores } from "../support/each-store.ts";
import { approving, caller } from "../support/tree.mjs";
import { collect, gate, recordingLogger, scratchStorePath, start } from "../support/world.ts";

const usage = { inputTokens: 10, outputTokens: 2 };
const echo = agent({
  name: "echo",
  model: scriptedModel(({ messages }) => ({ text: `Heard ${[...messages.at(-1).content].length}`, usage })),
});
const refund = tool({ name: "refund", needsApproval: true, execute: () => "paid" });
const clerk = caller("clerk", [refund]);
const desk = agent({
  name: "desk",
  tools: [tool({ name: "ask", effect: "read", execute: async (_, context) => context.run(clerk, "Refund it") })],
  model: scriptedModel([{ toolCalls: [{ name: "ask" }] }, "Done"]),
});

/** Moves the date on, and leaves timers alone. */
function travel(to) {
  vi.useFakeTimers({ toFake: ["Date"], now: new Date(to), shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
}

const inMemory = { name: "memory", make: () => ({ store: memoryStore(), contents: async () => "" }) };

describe.each([inMemory, ...durableStores()])("on $name", ({ make }) => {
  async function open(agents, settings = {}) {
    const { store, contents } = make();
    const runtime = await start({ agents, store, ...settings });
    async function ids(query) {
      const all = [];
      let cursor: string | undefined;
      do {
        const page = await runtime.list({ ...query, cursor });
        all.push(...page.runs.map(({ id }) => id));
        cursor = page.cursor;
      } while (cursor);
      return all;
    }
    return { runtime, ids, contents };
  }

  test("any filters together give just what matches, in order, over pages of any size", async () => {
    const { runtime, ids } = await open([echo]);
    const maybe = (...values) => fc.constantFrom(undefined, ...values);
    const whose = { tenantId: maybe("a", "b"), userId: maybe("ann", "bob"), sessionId: maybe("s", "t") };
    const said = fc.constantFrom("red fox", "red hen", "blue fox");
    const runs = [];
    for (const [input, options] of fc.sample(fc.tuple(said, fc.record(whose)), { seed: 1, numRuns: 30 }))
      runs.push(await runtime.run(echo, input, { ...options }));
    const time = maybe(runs[8].createdAt, runs[20].createdAt);
    const filters = { ...whose, tenantId: maybe("a", null), since: time, until: time, text: maybe("FOX", "fox red") };
    const queries = fc.record({ ...filters, order: maybe("oldest"), limit: fc.constantFrom(1, 3, 100) });
    const check = async (query) => {
      const matching = runs.filter(
        (run) =>
          Object.keys(whose).every((key) => query[key] === undefined || query[key] === (run[key] ?? null)) &&
          run.createdAt >= (query.since ?? "") &&
          run.createdAt < (query.until ?? "9") &&
          (query.text?.split(" ") ?? []).every((word) => run.input.includes(word.toLowerCase())),
      );
      const expected = matching.map(({ id }) => id);
      expect(await ids(query)).toEqual(query.order ? expected : expected.reverse());
    };
    const examples = [[{ text: "fox", limit: 3 }], [{ tenantId: "a", text: "fox", order: "oldest", limit: 1 }]];
    await fc.assert(fc.asyncProperty(queries, check), { seed: 2, numRuns: 60, examples });
  }, 60_000);

  test("words are found in the input, output, user and id, and text stays text", async () => {
    const shape = graph({ name: "shape", tasks: { only: { execute: () => ({ city: "Zürich", total: 4711 }) } } });
    const { runtime, ids } = await open([echo, shape]);
    await runtime.run(echo, "Straße ΟΔΟΣ 退款订单 NOT near", { id: "order-7", userId: "Ann.Lee@example.com" });
    await runtime.run(shape, { notes: ["fragile\nglass"] }, { id: "b" });
    await runtime.run(shape, `${"filler ".repeat(40_000)} needle`, { id: "long" });
    // Enough appends for SQLite to merge the words of those into its index.
    await Promise.all(Array.from({ length: 270 }, () => runtime.run(echo, "Other")));
    for (const text of ["STRASSE", "οδος", "退款", "ann.lee", "@EXAMPLE.com", "order-7", "heard NOT", '"near"*'])
      expect([text, await ids({ text })]).toEqual([text, ["order-7"]]);
    expect(await ids({ text: "glass zurich 4711" })).toEqual(["b"]);
    expect(await ids({ text: "needle" })).toEqual(["long"]);
    for (const text of ["%", "glass OR near", "'; --", "\0\ud800", "notes", "¶"])
      expect(await ids({ text })).toEqual([]);
  }, 60_000);

  test("what policies withhold and what has been forgotten cannot be found", async () => {
    const emails = policy({ name: "emails", rule: rules.email(), action: "redact" });
    const guarded = agent({
      name: "guarded",
      model: scriptedModel(["Ask zoe@example.com today"]),
      policies: { input: [emails], output: [emails] },
    });
    const { runtime, ids, contents } = await open([guarded, echo]);
    await runtime.run(guarded, "Write to ada@example.com soon", { id: "guarded" });
    await runtime.run(echo, "Xylophonist", { id: "gone", userId: "u" });
    await Promise.all(Array.from({ length: 270 }, () => runtime.run(echo, "Other")));
    expect(await ids({ text: "soon today" })).toEqual(["guarded"]);
    for (const text of ["ada", "zoe", "withheld"]) expect(await ids({ text })).toEqual([]);
    expect(await ids({ text: "xylophonist" })).toEqual(["gone"]);
    await runtime.forget.user("u");
    expect(await ids({ text: "xylophonist" })).toEqual([]);
    expect(await contents()).not.toMatch(/ylophonist/i);
  }, 60_000);

  test("waiting gives the roots that need a person, paused or not, until they are answered", async () => {
    const sleeper = workflow({ name: "sleeper", run: (_, context) => context.sleep("nap", 3_600_000) });
    const { opened, open: release } = gate();
    const tasks = { asks: { agent: clerk }, works: { effect: "read", execute: () => opened } };
    const busy = graph({ name: "busy", tasks });
    const { runtime, ids } = await open([desk, clerk, sleeper, busy]);
    await runtime.run(sleeper, "", { id: "asleep" });
    const paused = await runtime.run(desk, "Go", { id: "paused" });
    await runtime.spawn(busy, "Go", { id: "busy" });
    await expect.poll(() => ids({ waiting: true }), { timeout: 10_000 }).toEqual(["busy", "paused"]);
    expect((await runtime.get("busy")).status).toBe("RUNNING");
    expect(await ids({ roots: true })).toEqual(["busy", "paused", "asleep"]);
    expect(await ids({ waiting: true, status: "PAUSED" })).toEqual(["paused"]);
    await runtime.resume("paused", approving(paused.pending));
    expect(await ids({ waiting: true })).toEqual(["busy"]);
    release();
  });

  test("usage counts a child's calls and a fork's once, each on its own day", async () => {
    const model = scriptedModel([
      { toolCalls: [{ name: "ask" }, { name: "refund" }], usage },
      { text: "Done", usage },
    ]);
    const ask = tool({ name: "ask", effect: "read", execute: async (_, context) => context.run(echo, "Hi") });
    const boss = agent({ name: "boss", model, tools: [ask, refund] });
    travel("2031-01-31T23:59:00Z");
    const models = { [model.id]: { prices: { input: 1e5, output: 0 } } };
    const { runtime } = await open([boss, echo], { models, leaseMs: 3_600_000 });
    const paused = await runtime.run(boss, "Go", { tenantId: "a", userId: "ann" });
    vi.setSystemTime("2031-02-01T00:01:00Z");
    await runtime.resume(paused.id, approving(paused.pending));
    await runtime.fork(paused.id);
    await runtime.run(echo, "Hi");

    const calls = (n) => ({ inputTokens: 10 * n, outputTokens: 2 * n, costUsd: expect.closeTo(n) });
    expect(await runtime.usage({ by: ["tenantId", "day", "agent"] })).toEqual([
      { day: "2031-02-01", agent: "echo", ...calls(1) },
      { tenantId: "a", day: "2031-01-31", agent: "boss", ...calls(1) },
      { tenantId: "a", day: "2031-01-31", agent: "echo", ...calls(1) },
      { tenantId: "a", day: "2031-02-01", agent: "boss", ...calls(1) },
    ]);
    const february = { since: "2031-02-01", by: ["userId", "model"] };
    expect(await runtime.usage({ ...february, tenantId: "a" })).toEqual([
      { userId: "ann", model: model.id, ...calls(1) },
    ]);
    expect(await runtime.usage({ until: new Date("2031-02-01") })).toEqual([calls(2)]);
    expect(await runtime.usage({ tenantId: null })).toEqual([calls(1)]);

    const report = () => runtime.usage({ by: ["tenantId", "userId", "agent", "model", "day"] });
    const whole = await report();
    expect((await runtime.prune({ olderThanMs: 0 })).deleted).toContain(paused.id);
    expect(await report()).toEqual(whole);
    await runtime.run(echo, "Hi", { tenantId: "a" });
    await runtime.forget.tenant("a");
    expect(await report()).toEqual(whole.slice(0, 1));
  });

  test("a model that estimates its tokens, in fractions, is stored and counted", async () => {
    const rough = { inputTokens: 2.5, outputTokens: 0.25 };
    const { runtime } = await open([agent({ name: "rough", model: scriptedModel([{ text: "Hi", usage: rough }]) })]);
    expect((await runtime.run("rough", "Hi")).status).toBe("SUCCEEDED");
    expect(await runtime.usage()).toEqual([rough]);
  });

  test("a pruned run's usage stays until its user is forgotten, and nothing else of it does", async () => {
    const look = tool({ name: "look", effect: "read", execute: () => "Xylophonist" });
    const model = scriptedModel([
      { toolCalls: [{ name: "look" }], usage },
      { text: "Done", usage },
    ]);
    const looker = agent({ name: "looker", model, tools: [look] });
    const { runtime, ids, contents } = await open([looker]);
    for (const whose of [{ userId: "ann" }, { userId: "ann", tenantId: "a" }, { userId: "bob" }])
      await runtime.run(looker, "Xylophonist", whose);
    await runtime.forget.run((await runtime.run(looker, "Hi", { userId: "bob" })).id);
    await Promise.all([runtime.prune({ olderThanMs: 0 }), runtime.prune({ olderThanMs: 0 })]);
    expect([await ids({}), await ids({ userId: "ann" }), await ids({ text: "xylophonist" })]).toEqual([[], [], []]);
    expect(await contents()).not.toMatch(/ylophonist/i);

    await runtime.forget.user("ann");
    expect(await runtime.usage({ by: ["tenantId", "userId"] })).toEqual([
      { userId: "bob", inputTokens: 20, outputTokens: 4 },
      { tenantId: "a", userId: "ann", inputTokens: 20, outputTokens: 4 },
    ]);
  });

  test("a session's summary counts once, before a later turn is charged for it, after, and once pruned", async () => {
    const summaryModel = scriptedModel(() => ({ text: summaryOf("Kept."), usage }));
    const { runtime, say } = await chatting(
      () => "Hi.",
      { contextBudget: 1000, summaryModel },
      { store: make().store },
    );
    await say(words(600));
    await say("Next");
    const report = () => runtime.usage({ by: ["agent"] });
    await expect.poll(report).toEqual([{ agent: expect.any(String), ...usage }]);
    await say("More");
    await say("Last");
    expect(await report()).toMatchObject([usage]);
    await runtime.prune({ olderThanMs: 0 });
    expect((await say("Again")).usage.inputTokens).toBe(0);
    expect(await report()).toMatchObject([usage]);
  });

  test("sessions come once each, last used first, with the first message as the title", async () => {
    const { runtime } = await open([echo]);
    const ann = { tenantId: "a", userId: "ann" };
    for (const [n, sessionId] of ["one", "two", "one", "three", "one", "one"].entries())
      await runtime.run(echo, ` Message\n${n} ${"x".repeat(n === 3 ? 200 : 0)}`, { ...ann, sessionId });
    await runtime.run(echo, "No session", ann);
    await runtime.run(echo, "Another Ann's", { userId: "ann", sessionId: "two" });

    const first = await runtime.sessions.list({ ...ann, limit: 2 });
    const last = await runtime.sessions.list({ ...ann, cursor: first.cursor });
    expect([...first.sessions, ...last.sessions].map(({ sessionId, title }) => [sessionId, title])).toEqual([
      ["one", "Message 0"],
      ["three", `${"Message 3 ".padEnd(79, "x")}…`],
      ["two", "Message 1"],
    ]);
    expect(last.cursor).toBeUndefined();
    await runtime.forget.session({ ...ann, sessionId: "one" });
    expect((await runtime.sessions.list(ann)).sessions).toHaveLength(2);
    expect((await runtime.sessions.list({ userId: "ann" })).sessions).toMatchObject([{ title: "Another Ann's" }]);
  });

  test("stored events say when they happened, the same to every reader", async () => {
    const slow = tool({ name: "slow", execute: () => new Promise((resolve) => setTimeout(resolve, 30, "ok")) });
    const worker = caller("worker", [slow]);
    const { runtime } = await open([worker]);
    const stored = (events) =>
      events.filter(({ id }) => id !== undefined).map(({ type, at }) => [type, Date.parse(at)]);
    const live = stored(await collect(runtime.stream(worker, "Go", { id: "r" })));
    expect(stored(await collect(runtime.events("r")))).toEqual(live);
    const at = Object.fromEntries(live);
    expect(at["tool.finished"] - at["tool.started"]).toBeGreaterThanOrEqual(25);
  });
});

test("a report on more calls than SQLite sums at once counts each once", async () => {
  const store = sqliteStore(scratchStorePath());
  const runtime = await start({ agents: [echo], store });
  const { id } = await runtime.run(echo, "Hi", { tenantId: "a", userId: "ann" });
  const connection = await store.open({ owner: "test", leaseMs: 60_000, log: recordingLogger() });
  const call = (_, n) => ({ type: "recorded", key: "k", model: { id: "m", ms: 0, usage, at: Math.floor(n / 7) } });
  await connection.append(id, (await connection.read(id, 0)).head, Array.from({ length: 12_000 }, call));
  await connection.close();
  const calls = (n) => [{ inputTokens: 10 * n, outputTokens: 2 * n }];
  // They are indexed only once some hundred appends have followed.
  for (let others = 0; others < 300; others += 100) {
    for (const whose of [{}, { tenantId: "a" }, { userId: "ann" }]) {
      expect(await runtime.usage({ ...whose, until: 2000 })).toEqual(calls(12_000));
      expect(await runtime.usage({ ...whose, since: 10, until: 11 })).toEqual(calls(7));
    }
    expect(await runtime.usage({ since: 2000 })).toEqual(calls(1 + others));
    await Promise.all(Array.from({ length: 100 }, (_, n) => runtime.run(echo, "Hi", { id: `other-${others + n}` })));
  }
});

test("a time that is not one is refused, with an example", async () => {
  const runtime = await start({});
  await expect(runtime.list({ since: "last week" })).rejects.toThrow("2030-01-31");
  await expect(runtime.usage({ by: ["tenant"] })).rejects.toThrow("tenantId");
});
