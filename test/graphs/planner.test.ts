import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { addProvider, agent, sqliteStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { mockOpenAI } from "../support/mock-openai.ts";
import { startProcess } from "../support/processes.ts";
import { collect, gate, scratchFolder, scratchStorePath, start } from "../support/world.ts";

const task = (name, more = {}) => ({ name, instructions: name, ...more });
const needs = (kind, ...names) => ({ dependencies: names.map((task) => ({ task, kind })) });
const planOf = (...tasks) => JSON.stringify({ goal: "Settle order 7", tasks });
const isAnswering = ({ messages }) => messages.some(({ content }) => content.includes("split into tasks"));
const statuses = (run) => Object.fromEntries(run.tasks.map(({ name, status }) => [name, status]));
const approveAll = (run) => Object.fromEntries(run.pending.map(({ id }) => [id, { approve: true }]));

/** In a sub-task it calls each tool that it is offered, and gives what they said. Its answer is what it was told. */
function diligent(request) {
  const last = request.messages.at(-1);
  if (isAnswering(request) || last.role === "tool" || request.tools.length === 0) return last.content;
  return { toolCalls: request.tools.map(({ name }) => ({ name })) };
}

function plannedDesk(plans, { script = diligent, refund = {}, plan = {}, tools = [], ...options } = {}) {
  const ledger = [];
  const planner = scriptedModel(plans);
  const model = scriptedModel(script);
  const own = [
    tool({ name: "refund", execute: () => `paid ${ledger.push("refund")}`, ...refund }),
    tool({ name: "look", effect: "read", execute: () => "order 7 is lost" }),
    tool({ name: "ban", scopes: ["admin"], execute: () => ledger.push("ban") }),
  ];
  const desk = agent({ name: "desk", model, tools: [...own, ...tools], plan: { model: planner, ...plan }, ...options });
  return { desk, ledger, planner, model };
}

async function planned(plans, options = {}, runtimeOptions = {}) {
  const made = plannedDesk(plans, options);
  const runtime = await start({ agents: [made.desk], ...runtimeOptions });
  return { ...made, runtime, run: (more = {}, input = "Order 7 never came") => runtime.run(made.desk, input, more) };
}

const helper = (name, script, more = {}) => agent({ name, model: scriptedModel(script), ...more });
const PAY = task("pay", { tools: ["refund"] });

test("sub-tasks get the results they waited for, and the agent answers from all of them", async () => {
  const plan = planOf(task("trace", { agent: "tracker" }), { ...PAY, ...needs("MUST_BEFORE", "trace") });
  const { runtime, desk, model, ledger } = await planned([plan], { agents: [helper("tracker", ["Lost at sea"])] });
  const events = await collect(runtime.stream(desk, "Order 7 never came"));
  const { run } = events.at(-1);

  expect(run.output).toMatch(/Lost at sea.*paid 1/);
  expect(model.requests[0].messages[0].content).toContain('{"trace":"Lost at sea"}');
  expect(ledger).toEqual(["refund"]);
  expect(run.children.map(({ agent }) => agent)).toEqual(["tracker", "desk"]);
  expect(run.usage).toMatchObject({ modelCalls: 5, own: { modelCalls: 2 } });
  expect(events.filter(({ type }) => type === "run.planned")).toMatchObject([{ intent: run.intent }]);
  expect(events.filter(({ text }) => text === plan)).toEqual([]);
});

test("a simple request needs no graph, and the agent's own model plans in its native format", async () => {
  const scripted = scriptedModel(({ outputSchema }) => (outputSchema ? planOf() : "Hello."));
  const desk = agent({ name: "desk", model: { ...scripted, strictOutput: true }, plan: true });
  const run = await (await start({ agents: [desk] })).run(desk, "Hi");
  expect(run).toMatchObject({ output: "Hello.", intent: { goal: "Settle order 7", tasks: [] } });
  expect(run.tasks).toBeUndefined();
  expect(scripted.requests[0].messages[0].content).not.toContain("JSON Schema");
});

test.each([
  ["is not JSON", "Let me think."],
  ["no such agent", planOf(task("a", { agent: "ghost" }))],
  ["no such agent", planOf(task("a", { agent: "refund" }))],
  ["no such tool", planOf(task("a", { tools: ["transfer_to_boss"] }))],
  ["lacks the scope admin", planOf(task("a", { tools: ["ban"] }))],
  ["both an agent and tools", planOf(task("a", { agent: "boss", tools: ["look"] }))],
  ["a → b → a", planOf(task("a", needs("MUST_BEFORE", "b")), task("b", needs("WAIT_ANY", "a")))],
  ["no such task", planOf(task("a", needs("CAN_PARALLEL", "b")))],
  ['two tasks are named "a"', planOf(task("a"), task("a"))],
  ["2 at most", planOf(task("a"), task("b"), task("c"))],
  ["dependsOn", planOf(task("a", { dependsOn: ["b"] }))],
  ["tasks.0.weight", planOf(task("a", { weight: 1e6 }))],
])("a bad plan goes back with the reason: %s", async (reason, bad) => {
  const options = { plan: { maxTasks: 2 }, handoffs: [helper("boss", ["Yes."])] };
  const { run, planner, ledger } = await planned([bad, planOf(PAY)], options);
  expect(await run()).toMatchObject({ status: "SUCCEEDED" });
  expect(planner.requests[1].messages.at(-1).content).toContain(reason);
  expect(planner.requests[0].messages[0].content).not.toMatch(/- ban|transfer_to/);
  expect(ledger).toEqual(["refund"]);
});

test("a planner that stays wrong fails the run, and a fork or a retry plans afresh", async () => {
  const wrongThrice = () => {
    let asked = 0;
    return () => (++asked > 3 ? planOf(PAY) : planOf(task("a", { agent: "ghost" })));
  };
  const { run, runtime, ledger } = await planned(wrongThrice());
  const failed = await run();
  expect(failed).toMatchObject({ status: "FAILED", error: { code: "INVALID_PLAN" }, usage: { modelCalls: 3 } });
  expect(ledger).toEqual([]);
  expect(statuses(await runtime.fork(failed.id))).toEqual({ pay: "succeeded" });

  const retrying = await planned(wrongThrice(), { retries: 1, retryDelayMs: 0 });
  expect(statuses(await retrying.run())).toEqual({ pay: "succeeded" });
});

test("neither a sub-task nor the answer can call what the plan did not give it", async () => {
  const clerk = helper("clerk", ["Paid again."]);
  const script = [{ toolCalls: [{ name: "refund" }, { name: "clerk", args: { input: "Pay" } }] }, "Done."];
  const plan = planOf(PAY, task("check", { tools: ["look"] }));
  const { run, ledger, model } = await planned([plan], { script, agents: [clerk] });
  expect(await run()).toMatchObject({ output: "Done." });
  expect(ledger).toEqual(["refund"]);
  expect(clerk.model.requests).toEqual([]);
  expect(model.requests.at(-1).tools.map(({ name }) => name)).toEqual(["look"]);
  expect(model.requests.at(-1).messages.at(-1).content).toContain("has not been run");
});

test("a retry after a failed answer, and a fork of the result, keep the plan and its work", async () => {
  let answers = 0;
  const script = (request) => (isAnswering(request) && answers++ === 0 ? new Error("down") : diligent(request));
  const { run, runtime, ledger, planner } = await planned([planOf(PAY)], { script, retries: 1, retryDelayMs: 0 });
  const { id, output } = await run();
  expect(output).toContain("paid 1");
  expect(await runtime.fork(id)).toMatchObject({ output });
  expect([ledger.length, planner.requests.length, answers]).toEqual([1, 1, 2]);
});

test("a fork with more budget finishes the sub-tasks that ran out of it", async () => {
  const { run, runtime, ledger } = await planned([planOf(PAY, task("tell", needs("MUST_BEFORE", "pay")))]);
  const failed = await run({ budget: { modelCalls: 2 } });
  expect(failed.error.code).toBe("BUDGET_EXCEEDED");
  const fork = await runtime.fork(failed.id, { budget: { modelCalls: 20 } });
  expect(statuses(fork)).toEqual({ pay: "succeeded", tell: "succeeded" });
  expect(ledger).toEqual(["refund"]);
});

test("WAIT_ANY goes on with the first result, and stops the loser", async () => {
  const agents = [helper("slow", () => gate().opened), helper("fast", ["Found"])];
  const plan = planOf(
    task("a", { agent: "slow" }),
    task("b", { agent: "fast" }),
    task("c", needs("WAIT_ANY", "a", "b")),
  );
  const { run, model } = await planned([plan], { agents });
  expect(statuses(await run())).toEqual({ a: "cancelled", b: "succeeded", c: "succeeded" });
  expect(model.requests[0].messages[0].content).toContain('{"b":"Found"}');
});

test.each([
  [{ plan: { concurrency: 1 } }, {}],
  [{}, { workers: 1 }],
])("heavier sub-tasks start first: %j %j", async (options, settings) => {
  const plan = planOf(task("light", { weight: 1 }), task("heavy", { weight: 9 }), task("middling"));
  const { run, model } = await planned([plan], options, settings);
  await run();
  expect(model.requests.slice(0, 3).map(({ messages }) => messages[0].content)).toEqual(["heavy", "middling", "light"]);
});

test("schemas and pre and post hooks are for the whole request, and the agent's functions see its input", async () => {
  const seen = [];
  const { run, model } = await planned([planOf(PAY)], {
    script: (request) => (isAnswering(request) ? '{"paid":true}' : diligent(request)),
    inputSchema: z.object({ order: z.string().transform(Number) }),
    outputSchema: z.object({ paid: z.boolean() }),
    instructions: ({ input }) => `Order ${input.order + 1}`,
    hooks: { pre: [(input) => void seen.push(input)], post: [(output) => void seen.push(output)] },
  });
  expect(await run({}, { order: "7" })).toMatchObject({ output: { paid: true }, tasks: [{ status: "succeeded" }] });
  expect(seen).toEqual([{ order: 7 }, { paid: true }]);
  expect(model.requests[0].messages[0].content).toBe("Order 8");
});

test("a plan does not get round a hook that guards a sub-agent", async () => {
  const clerk = helper("clerk", ["Paid."]);
  const script = (request) =>
    request.messages.length === 1 ? { toolCalls: [{ name: "clerk", args: { input: "Pay" } }] } : diligent(request);
  const hooks = { beforeTool: [() => Promise.reject(new Error("Not today"))] };
  const { run } = await planned([planOf(task("a", { agent: "clerk" }))], { script, hooks, agents: [clerk] });
  expect((await run()).output).toContain("Not today");
  expect(clerk.model.requests).toEqual([]);
});

test("a sub-agent with an inputSchema gets typed input", async () => {
  const clerk = helper("clerk", diligent, { inputSchema: z.object({ order: z.number() }) });
  const script = (request) =>
    request.messages.length === 1 ? { toolCalls: [{ name: "clerk", args: { order: 7 } }] } : diligent(request);
  const { run } = await planned([planOf(task("a", { agent: "clerk" }))], { script, agents: [clerk] });
  expect(statuses(await run())).toEqual({ a: "succeeded" });
  expect(clerk.model.requests[0].messages[0].content).toBe('{"order":7}');
});

test("steering reaches the sub-tasks that have not started, and the answer", async () => {
  const plan = planOf(PAY, task("tell", needs("MUST_BEFORE", "pay")));
  const { run, runtime, model, planner } = await planned([plan], { refund: { needsApproval: true } });
  const paused = await run();
  expect(paused.pending).toMatchObject([{ tool: "refund", path: ["desk", "desk"] }]);
  await runtime.steer(paused.id, "Write in French");
  expect(await runtime.resume(paused.id, approveAll(paused))).toMatchObject({ output: "Write in French" });
  expect(model.requests.at(-2).messages[0].content).toMatch(/^tell.*Write in French/s);
  expect(planner.requests).toHaveLength(1);
});

test("of 1,000 tools the planner sees a few, is pointed to others, and its goal picks the agent's", async () => {
  const tools = Array.from({ length: 1000 }, (_, n) => tool({ name: `order_report_${n}`, execute: () => n }));
  tools.push(tool({ name: "settle_account", execute: () => 0 }));
  const plans = [planOf(task("a", { tools: ["settle"] })), planOf()];
  const { run, planner, model } = await planned(plans, { tools, script: ["Done."] });
  await run();
  expect(planner.requests[0].messages[0].content.match(/- order_report/g)).toHaveLength(40);
  expect(planner.requests[1].messages.at(-1).content).toContain("similar: settle_account");
  expect(model.requests[0].tools.map(({ name }) => name)).toContain("settle_account");
});

test("a stored plan refuses code that lacks its agent or tool, and holds when planning is turned off", async () => {
  const path = scratchStorePath();
  const agents = [helper("clerk", ["Filed."])];
  const tools = [tool({ name: "mail", execute: () => "sent" })];
  const later = needs("MUST_BEFORE", "pay");
  const plans = [planOf(PAY, task("file", { agent: "clerk", ...later }), task("tell", { tools: ["mail"], ...later }))];
  const open = (options) =>
    planned(plans, { refund: { needsApproval: true }, ...options }, { store: sqliteStore(path) });
  const first = await open({ agents, tools });
  const paused = await first.run();
  await first.runtime.close();

  for (const [options, code, name] of [
    [{ tools }, "UNKNOWN_AGENT", '"clerk"'],
    [{ agents }, "UNKNOWN_TOOL", '"mail"'],
  ]) {
    const { runtime } = await open(options);
    const refusal = { code, message: expect.stringContaining(name) };
    await expect(runtime.resume(paused.id, approveAll(paused))).rejects.toMatchObject(refusal);
    await runtime.close();
  }
  const { runtime, ledger } = await open({ agents, tools, steps: [{ remove: "parse_intent" }] });
  const run = await runtime.resume(paused.id, approveAll(paused));
  expect(statuses(run)).toEqual({ pay: "succeeded", file: "succeeded", tell: "succeeded" });
  expect(ledger).toEqual(["refund"]);
});

test("a run that began before planning was turned on is not planned", async () => {
  const path = scratchStorePath();
  const options = { refund: { needsApproval: true }, script: [{ toolCalls: [{ name: "refund" }] }, "Done."] };
  const before = await planned([], { ...options, steps: [{ remove: "parse_intent" }] }, { store: sqliteStore(path) });
  const paused = await before.run();
  await before.runtime.close();
  const { runtime, planner } = await planned([planOf(PAY)], options, { store: sqliteStore(path) });
  expect(await runtime.resume(paused.id, approveAll(paused))).toMatchObject({ output: "Done." });
  expect(planner.requests).toEqual([]);
});

test("after kill -9, the run neither plans nor pays again", async () => {
  const folder = scratchFolder();
  const script = new URL("../support/planned-desk.mjs", import.meta.url);
  const doomed = startProcess(script, { folder, dies: true });
  doomed.begin("run");
  expect(await doomed.exited).toBe("SIGKILL");
  expect(await startProcess(script, { folder }).call("run")).toMatchObject({ output: "All done." });
  expect(readFileSync(join(folder, "ledger"), "utf8")).toBe("planned\nrefunded\nlooked\n");
});

test("in any plan, a sub-task runs once if all that it needs succeeded, and otherwise never", async () => {
  const shapes = fc.array(fc.record({ fails: fc.boolean(), on: fc.uniqueArray(fc.nat(5)) }), {
    minLength: 1,
    maxLength: 7,
  });
  const property = fc.asyncProperty(shapes, async (shape) => {
    const before = (index) => shape[index].on.filter((other) => other < index);
    const starts = (index) => before(index).every((other) => starts(other) && !shape[other].fails);
    const tasks = shape.map((_, index) => task(`${index}`, needs("MUST_BEFORE", ...before(index).map(String))));
    const started = [];
    const script = (request) => {
      if (isAnswering(request)) return diligent(request);
      const index = Number.parseInt(request.messages[0].content, 10);
      started.push(index);
      return shape[index].fails ? new Error("broken") : "fine";
    };
    const { output } = await (await planned([planOf(...tasks)], { script })).run();
    expect(started.toSorted()).toEqual([...shape.keys()].filter(starts));
    expect(JSON.parse(output.split("\n").at(-1)).tasks.map(({ status }) => status)).toEqual(
      shape.map(({ fails }, index) => (starts(index) && !fails ? "succeeded" : "failed")),
    );
  });
  await fc.assert(property, { seed: 4, numRuns: 40 });
});

test("a request over contextBudget fails before anything is planned or paid", async () => {
  const { run, planner } = await planned([planOf(PAY)], { contextBudget: 2000 });
  expect((await run({}, "Refund it. ".repeat(5000))).error.code).toBe("CONTEXT_BUDGET_EXCEEDED");
  expect(planner.requests).toEqual([]);
});

test("a run's own model does its sub-tasks too", async () => {
  const other = await mockOpenAI("Done.");
  addProvider("planned", { baseURL: other.baseURL });
  const { run, model } = await planned([planOf(PAY)]);
  expect((await run({ model: "planned/other" })).output).toBe("Done.");
  expect([model.requests.length, other.requests.length]).toEqual([0, 2]);
});

test("a mistake in `plan` is refused at definition", () => {
  expect(() => plannedDesk([], { plan: { maxTasks: 0 } })).toThrow(/plan.*maxTasks/);
});
