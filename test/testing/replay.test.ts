import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import {
  agent,
  createRuntime,
  graph,
  memoryStore,
  policy,
  rules,
  sqliteStore,
  TroupeError,
  tool,
  workflow,
} from "troupe";
import { replay, scriptedModel } from "troupe/testing";
import { expect, test, vi } from "vitest";
import { gate, scratchStorePath, start } from "../support/world.ts";
import { boss, echo, pay, shop } from "./shop.ts";

async function stored(agents, options = {}, store = memoryStore()) {
  const runtime = await createRuntime({ agents, store });
  await runtime.run(agents[0], "Go", options);
  await runtime.close();
  return async (next, more = {}) => (await replay({ store, agent: next, ...more })).results[0];
}

test("replay finds what changed, and touches neither the ledger nor the store", async () => {
  const { ledger, desk } = shop();
  const path = scratchStorePath();
  const again = await stored([desk(pay(1, 2), pay(3), echo)], {}, sqliteStore(path));
  const bytes = readFileSync(path);
  const verdictOf = async (...script) => (await again(desk(...script))).verdict;

  expect(await verdictOf(pay(2, 1), pay(3), echo)).toBe("same");
  expect(await verdictOf(pay(3), pay(1, 2), "#3")).toBe("calls_changed");
  expect(await verdictOf(pay(1, 2), "#3")).toBe("calls_changed");
  expect(await verdictOf(pay(1, 2), pay(3), "Paid.")).toBe("answer_changed");
  expect((await again(desk(pay(1, 2), pay(3), "Paid."), { sameAnswer: () => true })).verdict).toBe("same");
  expect((await again(desk(new Error("Not asked.")), { models: "stored" })).verdict).toBe("same");
  expect((await again(desk(pay(1, 2), pay(4)))).call).toEqual({
    before: { tool: "refund", args: { cents: 3 } },
    after: { tool: "refund", args: { cents: 4 } },
  });
  expect(ledger).toEqual([1, 2, 3]);
  expect(readFileSync(path).equals(bytes)).toBe(true);
});

test("a sub-agent is replayed with the answers that it had", async () => {
  const { ledger, desk } = shop({ needsApproval: true });
  const onPending = () => ({ approve: true, args: { cents: 5 } });
  const again = await stored([boss(desk(pay(9), echo))], { onPending });
  expect(await again(boss(desk(pay(9), echo)))).toMatchObject({ verdict: "same" });
  expect(await again(boss(desk(pay(8), echo)))).toMatchObject({ call: { after: { kind: "approval" } } });
  expect(await again(boss(desk("No.")))).toMatchObject({ verdict: "calls_changed" });
  expect(await again(agent({ name: "boss", model: scriptedModel(["Done."]) }))).toMatchObject({
    verdict: "calls_changed",
  });
  expect(ledger).toEqual([5]);
});

test("a workflow has its signals and results, and does not wait", async () => {
  let steps = 0;
  const flow = (sleepMs) =>
    workflow({
      name: "flow",
      async run(_, context) {
        const { data } = await context.receive("paid", { timeoutMs: 60_000 });
        await context.sleep("cool", sleepMs);
        return [data, await context.step("ship", () => ++steps, { effect: "read" })];
      },
    });
  const store = memoryStore();
  const runtime = await createRuntime({ agents: [flow(1)], store });
  const { id } = await runtime.run("flow", "Go");
  await runtime.signal(id, "paid", 42);
  await runtime.wait(id, { until: "ended" });
  const { results } = await replay({ store, agent: flow(86_400_000), runs: [id, "none"] });
  await runtime.close();
  expect(results).toMatchObject([{ verdict: "same", after: { output: [42, 1] } }, { verdict: "failed" }]);
  expect(steps).toBe(1);
});

test("passages are the stored ones", async () => {
  const model = scriptedModel([({ messages }) => String(JSON.stringify(messages).includes("Thirty days"))]);
  const knowing = (text) => agent({ name: "desk", model, knowledge: () => [{ source: "faq", text }] });
  const again = await stored([knowing("Thirty days")]);
  expect(await again(knowing("Never"))).toMatchObject({ verdict: "same", after: { output: "true" } });
});

test("a task's result does not stand once the answer before it has changed", async () => {
  const { desk } = shop();
  const tasks = (answer) =>
    graph({ name: "tasks", tasks: { decide: { agent: desk(answer) }, pay: { after: ["decide"], execute: () => 1 } } });
  const again = await stored([tasks("5")]);
  expect(await again(tasks("5"))).toMatchObject({ verdict: "same" });
  expect(await again(tasks("6"))).toMatchObject({ verdict: "failed", reason: expect.stringContaining('"pay"') });
});

test("each turn of a session has the history that it had, also one that was paused while the session went on", async () => {
  const said = ({ messages }) =>
    messages
      .filter(({ role }) => role === "user")
      .map(({ content }) => content)
      .join();
  const reply = (request) => (request.messages.at(-1).content === "pay" ? pay(1) : said(request));
  const desk = shop({ needsApproval: true })
    .desk()
    .with({ model: scriptedModel(reply) });
  const store = memoryStore();
  const runtime = await createRuntime({ agents: [desk], store });
  for (const id of ["a", "b", "pay", "c"]) await runtime.run(desk, id, { id, userId: "u", sessionId: "s" });
  await runtime.resume("pay", { [(await runtime.get("pay")).pending[0].id]: { approve: true } });
  await runtime.close();

  expect((await replay({ store, agent: desk, runs: ["a", "b", "c", "pay"] })).results).toMatchObject([
    { verdict: "same", after: { output: "a" } },
    { verdict: "same", after: { output: "a,b" } },
    { verdict: "same" },
    { verdict: "same", after: { output: "a,b,c,pay" } },
  ]);
});

test.each([{ maxHistoryTurns: 40 }, { contextBudget: 1500 }])(
  "so has each turn of a long session with %o, and its metadata",
  async (options) => {
    const reply = ({ messages, outputSchema }) => {
      if (outputSchema) return JSON.stringify({ summary: `Of ${JSON.stringify(messages).length}.`, keyPassages: [] });
      return messages.at(-1).content === "pay"
        ? pay(1)
        : createHash("sha256").update(JSON.stringify(messages)).digest("hex");
    };
    const instructions = ({ metadata }) => `For ${metadata.plan}.`;
    const desk = shop({ needsApproval: true })
      .desk()
      .with({ model: scriptedModel(reply), instructions, ...options });
    const store = memoryStore();
    const runtime = await createRuntime({ agents: [desk], store });
    for (let turn = 0; turn < 150; turn++) {
      const more = { 0: { metadata: { plan: "pro" } }, 32: { replaces: "t31" } }[turn];
      await runtime.run(desk, turn === 60 ? "pay" : `Turn ${turn}`, { id: `t${turn}`, sessionId: "s", ...more });
      if (turn === 70) await runtime.resume("t60", { "1.1:approval": { approve: true } });
    }
    await runtime.close();

    const { results } = await replay({ store, agent: desk });
    expect(results.filter(({ verdict }) => verdict === "same")).toHaveLength(150);
  },
);

test("a signal still beats a deadline that has passed since", async () => {
  const flow = (due) =>
    workflow({
      name: "flow",
      run: (_, context) => Promise.race([context.receive("paid"), context.sleep("due", due).then(() => "late")]),
    });
  const store = memoryStore();
  const runtime = await start({ agents: [flow(new Date("2999-01-01"))], store });
  const { id } = await runtime.run("flow", "Go");
  await runtime.signal(id, "paid", 42);
  await runtime.wait(id, { until: "ended" });
  expect((await replay({ store, agent: flow(new Date(0)) })).results).toMatchObject([{ verdict: "same" }]);
});

test("races between steps and between tasks have the winners that they had", async () => {
  const never = () => gate().promise;
  const won = gate();
  const steps = workflow({
    name: "steps",
    async run(_, context) {
      const racers = [
        context.step("stuck", never, { effect: "read" }),
        context.step("slow", () => won.promise.then(() => "slow")),
        context.step("quick", () => "quick"),
      ];
      const winner = await Promise.race(racers);
      won.open();
      return winner;
    },
  });
  const tasks = graph({
    name: "tasks",
    tasks: {
      stuck: { effect: "read", execute: never },
      thinker: { agent: agent({ name: "thinker", model: scriptedModel(never) }) },
      quick: { effect: "read", execute: () => new Promise((resolve) => setTimeout(resolve, 20, "quick")) },
      pick: { afterAny: ["stuck", "thinker", "quick"], execute: ({ results }) => results },
    },
  });
  for (const racing of [steps, tasks])
    for (const models of ["live", "stored"])
      expect(await (await stored([racing]))(racing, { models })).toMatchObject({ verdict: "same" });
});

test("a step of the user's own gives its stored result, unless that would hide a change", async () => {
  const run = vi.fn(({ output }) => ({ output: `${output}!` }));
  const loud = (answer) =>
    shop()
      .desk(answer)
      .with({ steps: [{ after: "execute", step: { name: "shout", run } }] });
  const again = await stored([loud("Hi")]);
  expect(await again(loud("Hi"))).toMatchObject({ verdict: "same", after: { output: "Hi!" } });
  expect(await again(loud("Bye"))).toMatchObject({ verdict: "failed", reason: expect.stringContaining('"shout"') });
  expect(run).toHaveBeenCalledOnce();
});

test("a call that was refused then, and would run now, is a finding", async () => {
  const again = await stored([shop({ scopes: ["pay"] }).desk(pay(1), "Done.")]);
  expect(await again(shop().desk(pay(1), "Done."))).toMatchObject({ call: { after: { args: { cents: 1 } } } });
});

test("a new policy reads the stored results before a model does", async () => {
  const { desk } = shop({ execute: () => "Paid to ann@example.com" });
  const again = await stored([desk(pay(1), echo)]);
  const tools = [policy({ name: "emails", rule: rules.email(), action: "redact" })];
  expect(await again(desk(pay(1), echo).with({ policies: { tools } }))).toMatchObject({
    verdict: "answer_changed",
    after: { output: "Paid to [REDACTED]" },
  });
});

test("an answer from the cache is checked by the calls of the run that gave it", async () => {
  const cached = (cents) => shop({ effect: "read" }).desk(pay(cents), echo).with({ cache: true });
  const store = memoryStore();
  const runtime = await start({ agents: [cached(1)], store });
  await runtime.run("desk", "Go");
  const { id, usage } = await runtime.run("desk", "Go");
  expect(usage.modelCalls).toBeUndefined();
  const same = await replay({ store, agent: cached(1), runs: [id] });
  expect(same).toMatchObject({ results: [{ verdict: "same" }], usageChange: { modelCalls: 0 } });
  expect((await replay({ store, agent: cached(2), runs: [id] })).results[0].verdict).toBe("calls_changed");
});

test("runs side by side keep to a model's limit, and no health check is made", async () => {
  let [busy, most] = [0, 0];
  const model = scriptedModel(async () => {
    most = Math.max(most, ++busy);
    await new Promise(setImmediate);
    busy--;
    return "Hi.";
  });
  const health = vi.fn(() => true);
  const desk = agent({ name: "desk", model, tools: [tool({ name: "look", health, execute: () => 1 })] });
  const store = memoryStore();
  const runtime = await start({ agents: [desk], store });
  for (const input of "abcd") await runtime.run(desk, input);
  await runtime.close();
  health.mockClear();
  const { results } = await replay({ store, agent: desk, settings: { models: { scripted: { maxConcurrent: 1 } } } });
  expect([results.length, most, health.mock.calls.length]).toEqual([4, 1, 0]);
});

test("a task that was run again alone is replayed alone", async () => {
  const tasks = graph({ name: "tasks", tasks: { a: { execute: () => 1 }, b: { after: ["a"], execute: () => 2 } } });
  const store = memoryStore();
  const runtime = await start({ agents: [tasks], store });
  await runtime.rerunTask((await runtime.run(tasks, "Go")).id, "b", { repeatEffects: true });
  expect((await replay({ store, agent: tasks })).results).toMatchObject([{ verdict: "same" }, { verdict: "same" }]);
});

test("a review or a sub-agent whose model failed is no change under stored replies", async () => {
  const down = scriptedModel([new TroupeError("MODEL_BAD_REQUEST", "No.")]);
  const reviewed = shop()
    .desk("Hi.")
    .with({ reason: { model: down }, reflect: { model: down } });
  for (const coping of [reviewed, boss(agent({ name: "desk", model: down }))])
    expect(await (await stored([coping]))(coping, { models: "stored" })).toMatchObject({ verdict: "same" });
});
