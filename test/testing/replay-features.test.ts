import fc from "fast-check";
import { agent, graph, memoryStore, policy, remoteAgent, rules, TroupeError, tool, workflow } from "troupe";
import { natsTransport } from "troupe/nats";
import { replay, scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { sharedNatsServer } from "../support/nats-server.ts";
import { collect, start } from "../support/world.ts";

const FEATURES = [
  ...["attachment", "base", "branch", "history", "reason", "verify"],
  ...["approval", "cache", "custom", "error", "external", "fork", "handoff", "input", "judge", "knowledge", "memory"],
  ...["nested", "once", "plan", "policies", "remote", "retry", "session", "steering", "subAgent", "tenant", "version"],
];
const newNamespace = sharedNatsServer();
const PLAN = {
  goal: "Pay",
  tasks: [{ name: "pay", instructions: "Pay", tools: ["refund"], weight: 1, dependencies: [] }],
};
const ANSWERS = {
  approval: { approve: true },
  input: { values: { note: "for dan@example.com" } },
  external: { result: 5 },
};

/** A desk with some features, inside a graph or a workflow or alone. Its model's answer shows all that it was told. */
function world(features: readonly string[], shape: string) {
  const has = (feature) => features.includes(feature);
  const when = (feature, value) => (has(feature) ? value : undefined);
  const effects = [];
  const act = (name, value?) => value ?? `${name} ${effects.push(name)}`;
  const hooks = { steer: async (_runId) => {}, failures: has("retry") ? 1 : 0 };
  const asks = (name, args) => ({ toolCalls: [{ name, args }] });

  const model = scriptedModel(({ messages, tools }) => {
    const said = JSON.stringify(messages);
    if (said.includes("Memory job")) return said.includes("evaluation") ? '{"verdicts":[]}' : '{"found":[]}';
    if (said.includes("You think")) return '{"steps":["Look first"]}';
    if (said.includes("You plan")) return JSON.stringify(PLAN);
    if (hooks.failures-- > 0) throw new TroupeError("MODEL_FAILED", "Not now.");
    const turn = messages.slice(
      messages.findLastIndex(
        ({ role, content }) => role === "user" && /^(Refund|Pay)/.test(content[0].text ?? content),
      ),
    );
    const to = JSON.stringify(turn[0]).match(/\[EMAIL\w+\]|\w+@example.com/)?.[0] ?? "nobody";
    const wanted = { look: {}, refund: { to }, count: {}, broken: {}, helper: { input: to }, billing: { input: to } };
    const isNew = (name) => tools.some((each) => each.name === name) && !turn.some((each) => each.name === name);
    const [name, args] = Object.entries({ ...wanted, transfer_to_closer: {} }).find(([each]) => isNew(each)) ?? [];
    return name ? asks(name, args) : `${said.length} ${to}`;
  });
  const [helper, closer] = ["helper", "closer"].map((name) =>
    agent({
      name,
      model,
      tools: [tool({ name: "look", effect: "read", execute: () => act(`${name} eve@example.com`) })],
    }),
  );
  const emails = policy({ name: "emails", rule: rules.email(), action: "anonymize" });
  const verdicts = scriptedModel(['{"forbidden":false}']);
  const judged = policy({
    name: "judged",
    rule: rules.judge({ model: verdicts, forbids: "Threats" }),
    action: "block",
  });
  const guards = [when("policies", emails), when("judge", judged)].filter(Boolean);
  const tools = [
    tool({
      name: "look",
      effect: "read",
      async execute(_, context) {
        await hooks.steer(context.runId);
        if (has("nested")) await context.spawn("helper", (await context.run("helper", "Refund it")).output);
        return act("look bob@example.com");
      },
    }),
    tool({
      name: "refund",
      inputSchema: z.object({ to: z.string() }),
      effect: has("cache") ? "read" : "write",
      needsApproval: has("approval"),
      needsInput: when("input", z.object({ note: z.string() })),
      once: has("cache") ? undefined : when("once", ({ to }) => to),
      execute: () => act("refund"),
    }),
    when("external", tool({ name: "count", external: true, once: when("once", () => "count") })),
    when(
      "error",
      tool({ name: "broken", execute: () => Promise.reject(new TroupeError("TOOL_FAILED", act("broken"))) }),
    ),
  ];
  const desk = agent({
    name: "desk",
    model,
    version: when("version", "2"),
    tools: tools.filter(Boolean),
    agents: [when("subAgent", helper), when("remote", remoteAgent({ name: "billing" }))].filter(Boolean),
    handoffs: when("handoff", [closer]),
    policies: guards.length > 0 ? { input: guards, tools: guards } : undefined,
    reason: has("reason"),
    verify: when("verify", { checks: ["urls"] }),
    knowledge: when("base", "faq") ?? when("knowledge", () => [{ source: "faq", text: act("Ask cat@example.com") }]),
    steps: when("custom", [
      { after: "execute", step: { name: "sign", run: ({ output }) => ({ output: act(output) }) } },
    ]),
    ...{ memory: has("memory"), cache: has("cache"), plan: has("plan"), retries: 1, retryDelayMs: 0 },
  });
  const far = has("remote") ? remoteAgent({ name: "billing" }) : helper;
  const once = when("once", () => "key");
  const shapes = {
    agent: desk,
    graph: graph({
      name: "tasks",
      tasks: {
        ask: { agent: desk },
        far: { agent: far, after: ["ask"], input: ({ results }) => results.ask },
        book: { after: ["far"], once, needsApproval: has("approval"), execute: () => act("book") },
      },
    }),
    workflow: workflow({
      name: "flow",
      async run(input, context) {
        const { output } = await context.run(desk, input);
        const paid = await context.receive("paid", { timeoutMs: 60_000 });
        await context.sleep("rest", 1);
        await context.spawn(helper, "Refund later");
        return [paid, (await context.run(far, output)).output, await context.step("book", () => act("book"), { once })];
      },
    }),
  };
  const requests = () => model.requests.splice(0).map((request) => JSON.stringify([request.messages, request.tools]));
  return { root: shapes[shape], callees: [desk, helper, far], has, when, effects, hooks, requests };
}

async function seeThrough(runtime, first) {
  let run = first;
  while (run.status === "PAUSED") {
    const [{ id, kind }] = run.pending;
    if (kind === "signal") await runtime.signal(run.id, "paid", 42);
    run = await (ANSWERS[kind] ? runtime.resume(run.id, { [id]: ANSWERS[kind] }) : runtime.wait(run.id));
    if (kind === "timer") await new Promise(setImmediate);
  }
  expect(run.error).toBeUndefined();
  return run;
}

async function replaysAsItRan(features: readonly string[], shape: string) {
  const { root, callees, has, when, effects, hooks, requests } = world(features, shape);
  const place = when("remote", newNamespace)?.();
  const transport = () => place && natsTransport(place);
  const billing = agent({ name: "billing", model: scriptedModel(() => `Bill ${effects.push("bill")}`) });
  const service = await start({ agents: [billing], store: memoryStore(), transport: transport() });
  const store = memoryStore();
  const runtime = await start({ agents: [root, ...callees], store, transport: transport(), logLevel: "silent" });
  if (has("steering")) hooks.steer = (runId) => runtime.steer(runId, "Hurry, says fay@example.com");
  const whose = { userId: "ann", tenantId: when("tenant", "acme") };
  if (has("base")) await runtime.knowledge("faq").addText("faq", "Refund by asking cat@example.com");
  const runs = [];
  for (const day of [1, 2]) {
    if (has("memory")) await runtime.memory.add({ agent: "desk", ...whose }, { text: `Likes tea ${day}` });
    await new Promise((resolve) => setTimeout(resolve, 2));
    const options = {
      ...whose,
      sessionId: when("session", "chat"),
      history: when("history", [{ role: "user", content: "I am gus@example.com" }]),
      attachments: when("attachment", [{ mediaType: "image/png", data: new Uint8Array([day]) }]),
    };
    runs.push(await seeThrough(runtime, await runtime.run(root, "Refund ann@example.com", options)));
  }
  if (has("fork")) runs.push(await seeThrough(runtime, await runtime.fork(runs[1].id, { repeatEffects: true })));
  if (has("branch")) {
    const events = (await collect(runtime.events(runs[1].id))).filter(({ id }) => id !== undefined);
    const at = events[events.length >> 1].id;
    const steer = shape === "agent" ? "Be quick" : undefined;
    runs.push(await seeThrough(runtime, await runtime.fork(runs[1].id, { at, steer, repeatEffects: true })));
  }
  await Promise.all([runtime.close(), service.close()]);

  const [done, asked] = [[...effects], requests()];
  const readOnly = {
    open: async (options) => Object.assign(await store.open(options), { append: undefined, renewLease: undefined }),
  };
  for (const models of ["stored", "live"]) {
    const { results, usageChange } = await replay({ store: readOnly, agent: root, callees, models });
    expect(results.map(({ verdict, reason, call }) => reason ?? JSON.stringify(call) ?? verdict)).toEqual(
      runs.map(() => "same"),
    );
    expect(requests().filter((request) => models === "stored" || !asked.includes(request))).toEqual([]);
    if (!has("judge")) expect(usageChange.modelCalls ?? 0).toBe(0);
  }
  expect(effects).toEqual(done);
}

const SHAPES = ["agent", "graph", "workflow"];

test.each(FEATURES)("an unchanged agent with %s replays the same, and its model is asked the same", (feature) =>
  replaysAsItRan([feature], "agent"),
);

test.each([
  ["agent", "once policies session"],
  ["agent", "branch custom input plan"],
  ["agent", "branch input judge"],
  ["agent", "branch cache"],
  ["graph", "approval fork once"],
])("so does this %s, with %s", (shape, features) => replaysAsItRan(features.split(" "), shape));

test("so does any mix of features, in an agent, a graph or a workflow", async () => {
  const { FUZZ_SEED = 1, FUZZ_RUNS = 40 } = process.env;
  const mixes = fc.asyncProperty(fc.subarray(FEATURES), fc.constantFrom(...SHAPES), replaysAsItRan);
  await fc.assert(mixes, { seed: Number(FUZZ_SEED), numRuns: Number(FUZZ_RUNS), includeErrorInReport: true });
}, 300_000);
