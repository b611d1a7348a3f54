import { mkdtempSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { agent, createRuntime, graph, memoryStore, remoteAgent, sqliteStore, tool, workflow } from "troupe";
import { evaluate, replay, scorers, scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { z } from "zod";

const pay = (...amounts) => ({ toolCalls: amounts.map((cents) => ({ name: "refund", args: { cents } })) });
const ask = (name) => ({ toolCalls: [{ name, args: { input: "Go" } }] });
const echo = ({ messages }) => messages.at(-1).content;

function shop(options = {}) {
  const ledger = [];
  const inputSchema = z.object({ cents: z.number() });
  const refund = tool({ name: "refund", inputSchema, execute: ({ cents }) => `#${ledger.push(cents)}`, ...options });
  const desk = (...script) => agent({ name: "desk", tools: [refund], model: scriptedModel(script) });
  return { ledger, desk };
}

const boss = (callee) => agent({ name: "boss", agents: [callee], model: scriptedModel([ask(callee.name), "Done."]) });

async function evaluateOne(subject, more = {}, given = {}) {
  const cases = [{ input: "Go", expected: "paid", ...given }];
  return (await evaluate({ agents: { subject }, cases, scorers: { exact: scorers.equal() }, ...more })).results[0];
}

async function stored(agents, options = {}, store = memoryStore()) {
  const runtime = await createRuntime({ agents, store });
  await runtime.run(agents[0], "Go", options);
  await runtime.close();
  return async (next, more = {}) => (await replay({ store, agent: next, ...more })).results[0];
}

test("in an eval, what is not a read runs only as its stand-in", async () => {
  const { ledger, desk } = shop({ needsApproval: true });
  const execute = () => ledger.push(0);
  const subjects = [
    desk(pay(1), echo),
    boss(desk(pay(1), echo)),
    boss(remoteAgent({ name: "refund" })),
    workflow({ name: "flow", run: (_, context) => context.step("refund", execute).catch(() => "paid") }),
    graph({ name: "tasks", tasks: { refund: { execute } } }),
    desk("paid").with({ steps: [{ before: "execute", step: { name: "refund", run: () => void execute() } }] }),
  ];
  for (const subject of subjects) {
    const errors = [expect.stringContaining('"refund" has no stand-in')];
    expect(await evaluateOne(subject)).toMatchObject({ scores: { exact: 0 }, errors });
    expect((await evaluateOne(subject, { tools: { refund: () => ({}) } })).errors).toEqual([]);
  }
  expect((await evaluateOne(subjects[0], { tools: { refund: "paid" } })).scores.exact).toBe(1);
  expect((await evaluateOne(subjects[0], {}, { approve: false })).run.output).toContain("rejected");
  expect(ledger).toEqual([]);
});

test("a provider's own tool is never offered", async () => {
  const model = scriptedModel(["paid"]);
  const search = {
    type: "provider",
    id: "openai.web_search",
    args: {},
    isProviderExecuted: true,
    inputSchema: z.object({}),
  };
  const { errors } = await evaluateOne(agent({ name: "finder", model, tools: [{ search }] }));
  expect(errors[0]).toContain('"search"');
  expect(model.requests).toEqual([]);
});

test("a read runs, and a scorer that throws or gives nonsense is no pass", async () => {
  const judge = scorers.judge({ model: scriptedModel(['{"reason":"Terse.","score":0.5}']), criteria: "Polite" });
  const all = {
    judge,
    has: scorers.contains("#1"),
    paid: scorers.called("refund"),
    odd: () => 7,
    bad: () => JSON.parse(""),
  };
  const { scores, errors } = await evaluateOne(shop({ effect: "read" }).desk(pay(1), echo), { scorers: all });
  expect(scores).toEqual({ judge: 0.5, has: 1, paid: 1, odd: 0, bad: 0 });
  expect(errors).toHaveLength(2);
});

test("a comparison pairs cases, repeats do not narrow it, and a budget stops it", async () => {
  const { desk } = shop();
  const cases = ["a", "a", "b", "b"].map((input) => ({ input, expected: input }));
  const options = { agents: { old: desk("a"), next: desk(echo) }, cases, scorers: { exact: scorers.equal() } };
  const { scores, comparisons } = await evaluate({ ...options, repeat: 3 });
  expect(scores).toEqual({ old: { exact: 0.5 }, next: { exact: 1 } });
  expect(comparisons.next.exact).toEqual({ difference: 0.5, low: expect.closeTo(-0.4186, 3), high: 1 });
  const { results } = await evaluate({ ...options, concurrency: 1, budget: { modelCalls: 2 } });
  expect(results.filter(({ run }) => run)).toHaveLength(2);
});

test("replay finds what changed, and touches neither the ledger nor the store", async () => {
  const { ledger, desk } = shop();
  const path = join(mkdtempSync(join(tmpdir(), "replay-")), "runs.db");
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

test("what cannot be replayed faithfully fails, and says why", async () => {
  const { desk } = shop();
  const remembering = await stored([desk("Hi.").with({ memory: true })]);
  expect(await remembering(desk("Hi.").with({ memory: true }))).toMatchObject({
    verdict: "failed",
    reason: expect.stringContaining("memory"),
  });

  const tasks = (answer) =>
    graph({ name: "tasks", tasks: { decide: { agent: desk(answer) }, pay: { after: ["decide"], execute: () => 1 } } });
  const again = await stored([tasks("5")]);
  expect(await again(tasks("5"))).toMatchObject({ verdict: "same" });
  expect(await again(tasks("6"))).toMatchObject({ verdict: "failed", reason: expect.stringContaining('"pay"') });
});

test("each turn of a session has the history that it had, unless the session went on during its pause", async () => {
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
    { verdict: "failed", reason: expect.stringContaining("paused") },
  ]);
});
