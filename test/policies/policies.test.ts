import { agent, graph, policy, rules, sqliteStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { clerk } from "../support/remembering.mjs";
import { collect, gate, recordingLogger, scratchStorePath, start, textOf } from "../support/world.ts";

const ADA = "zq.ada@example.com";
const BOB = "zq.bob@example.com";
/** Both addresses have it, and nothing else does. */
const MARKER = /.{0,120}zq\..{0,30}/g;
const user = { userId: "u1", sessionId: "s1" };

const emails = (action, more = {}) => policy({ name: "emails", rule: rules.email(), action, ...more });
const leaksIn = (value) => JSON.stringify(value).match(MARKER) ?? [];
const placeholdersIn = (value) => [...new Set(JSON.stringify(value).match(/\[EMAIL_[0-9a-f]{10}\]/g))];
const calls = (name, args) => ({ toolCalls: [{ name, args }] });
const echo = ({ messages }) => ({ deltas: [...String(messages.at(-1).content)] });
const mailFirst = ({ messages }) => calls("mail", { to: placeholdersIn(messages)[0] });
const mailer = (sent, more = {}) =>
  tool({
    name: "mail",
    inputSchema: z.object({ to: z.string() }),
    execute: ({ to }) => `Mail ${sent.push(to)} went to ${to}`,
    ...more,
  });

/** A desk, and everything that is ever shown of its runs. */
async function world(script, options, runtimeOptions = {}) {
  const model = scriptedModel(script);
  const desk = agent({ name: "desk", model, ...options });
  const logger = recordingLogger();
  const runtime = await start({ agents: [desk], logger, logLevel: undefined, ...runtimeOptions });
  const live = [];
  runtime.on((event) => void live.push(event));
  async function ask(input, runOptions = user) {
    const events = await collect(runtime.stream(desk, input, runOptions));
    live.push(...events);
    return { ...events.at(-1).run, streamed: textOf(events) };
  }
  async function shown() {
    const { runs } = await runtime.list();
    const each = (read) => Promise.all(runs.map(({ id }) => read(id)));
    return {
      logs: logger.lines,
      history: await runtime.sessions.history(user),
      messages: await each((id) => runtime.messages(id)),
      live,
      runs: [runs, await each((id) => runtime.get(id))],
      replayed: await each((id) => collect(runtime.events(id))),
    };
  }
  return { model, runtime, logger, live, ask, shown, leaks: async () => leaksIn([model.requests, await shown()]) };
}

const throwing = policy({
  name: "broken",
  action: "allow",
  rule(text) {
    if (text.includes("zq.")) throw new Error(`Cannot read ${text}`);
    return false;
  },
});

describe.each([
  ["redact", emails("redact"), undefined],
  ["block", emails("block"), "POLICY_BLOCKED"],
  ["a rule that throws", throwing, "POLICY_FAILED"],
])("%s shows nothing of", (_, one, code) => {
  const input = { policies: { input: [one] } };

  test.each([
    ["the input", `I am ${ADA}`, {}],
    ["structured input", { people: [{ [ADA]: BOB }] }, {}],
  ])("%s", async (_name, given) => {
    const inputSchema = typeof given === "string" ? undefined : z.object({ people: z.array(z.any()) });
    const { ask, leaks } = await world(echo, { ...input, inputSchema });
    expect((await ask(given)).error?.code).toBe(code);
    expect(await leaks()).toEqual([]);
  });

  test("the answer, then or in the next turn", async () => {
    const { ask, leaks } = await world(() => ({ deltas: [...`Ask ${ADA} now`] }), { policies: { output: [one] } });
    const run = await ask("Who?");
    await ask("Who else?");
    expect([run.error?.code, run.streamed]).toEqual([code, code ? "" : "Ask [REDACTED] now"]);
    expect(await leaks()).toEqual([]);
  });

  test("a call", async () => {
    const sent = [];
    const options = { tools: [mailer(sent)], policies: { tools: [one] } };
    const { ask, leaks } = await world([calls("mail", { to: ADA }), echo], options);
    expect((await ask("Go")).error?.code).toBe(code);
    expect(sent).toEqual(code ? [] : ["[REDACTED]"]);
    expect(await leaks()).toEqual([]);
  });

  test.each([
    ["a result", () => ({ owner: ADA })],
    ["a tool's error", () => Promise.reject(new Error(`No ${ADA}`))],
  ])("%s", async (_name, execute) => {
    const options = { tools: [tool({ name: "find", execute })], policies: { tools: [one] } };
    const { ask, leaks } = await world([calls("find"), echo], options);
    expect((await ask("Go")).error?.code).toBe(code);
    expect(await leaks()).toEqual([]);
  });

  test.each([
    ["a reason", { needsApproval: true }, { approve: false, reason: ADA }],
    ["edited arguments", { needsApproval: true }, { approve: true, args: { to: ADA } }],
    ["values", { needsInput: z.object({ cc: z.string() }) }, { values: { cc: ADA } }],
    ["a supplied result", { external: true, execute: undefined }, { result: ADA }],
    ["a supplied error", { external: true, execute: undefined }, { error: ADA }],
  ])("%s in the answer to a pause", async (_name, kind, answer) => {
    const sent = [];
    const { ask, runtime, leaks } = await world([calls("mail", { to: "us" }), echo], {
      ...input,
      tools: [mailer(sent, kind)],
    });
    const { id, pending } = await ask("Go");
    expect((await runtime.resume(id, { [pending[0].id]: answer })).error?.code).toBe(code);
    expect([...leaksIn(sent), ...(await leaks())]).toEqual([]);
  });

  test.each(["the agent", "whoever took over"])("steering for %s", async (who) => {
    const script = [calls("mail", { to: "us" }), echo];
    const tools = [mailer([], { needsApproval: true })];
    const model = scriptedModel(script);
    const handoffs = [agent({ name: "billing", model, tools })];
    const { ask, runtime, leaks } = await (who === "the agent"
      ? world(script, { ...input, tools })
      : world([calls("transfer_to_billing")], { ...input, handoffs }));
    const { id, pending } = await ask("Go");
    await runtime.steer(id, `Tell ${ADA}`);
    expect((await runtime.resume(id, { [pending[0].id]: { approve: true } })).error?.code).toBe(code);
    expect([...leaksIn(model.requests), ...(await leaks())]).toEqual([]);
  });

  test.each([
    ["agents", calls("billing", { input: "Who?" })],
    ["handoffs", calls("transfer_to_billing")],
  ])("the answer of one of its %s", async (key, call) => {
    const billing = agent({ name: "billing", model: scriptedModel(() => ({ deltas: [...`Ask ${ADA}`] })) });
    const { ask, leaks } = await world([call, echo], { [key]: [billing], policies: { tools: [one], output: [one] } });
    expect((await ask("Go")).error?.code).toBe(code);
    expect(await leaks()).toEqual([]);
  });

  test("knowledge and memories", async () => {
    const knowledge = [async () => [{ source: "staff", text: `Tea is with ${ADA}` }]];
    const { ask, runtime, leaks } = await world(echo, { ...input, knowledge, memory: { model: clerk() } });
    await runtime.memory.add({ agent: "desk", userId: "u1" }, { text: `Buys tea from ${BOB}` });
    expect((await ask("Which tea?")).error?.code).toBe(code === "POLICY_FAILED" ? code : undefined);
    expect(await leaks()).toEqual([]);
  });
});

test("allow changes nothing, and records the match", async () => {
  const all = [emails("allow")];
  const options = { tools: [mailer([])], policies: { input: all, tools: all, output: all } };
  const { ask, runtime } = await world([calls("mail", { to: ADA }), echo], options);
  const run = await ask(ADA);
  const matches = (await collect(runtime.events(run.id))).filter(({ type }) => type === "policy.matched");
  expect(run.streamed).toBe(`Mail 1 went to ${ADA}`);
  expect(matches.map(({ place }) => place)).toEqual(["input", "call", "result", "output"]);
});

test("a blocked definition is refused at registration", async () => {
  const options = { tools: [mailer([], { description: `Copies ${ADA}` })], policies: { tools: [emails("block")] } };
  await expect(world([], options)).rejects.toMatchObject({ code: "INVALID_DEFINITION" });
});

test("feedback has the answer revised, a bounded number of times", async () => {
  const options = { policies: { output: [emails("feedback", { message: "No addresses.", maxRevisions: 1 })] } };
  const willing = await world([ADA, "Ask us."], options);
  expect(await willing.ask("Who?")).toMatchObject({ output: "Ask us.", streamed: "Ask us." });
  const stubborn = await world(() => ADA, options);
  expect((await stubborn.ask("Who?")).error.code).toBe("POLICY_BLOCKED");
  expect(stubborn.model.requests).toHaveLength(2);
  expect(leaksIn([await willing.shown(), await stubborn.shown()])).toEqual([]);
});

test("nothing runs and nothing is said while a slow input rule decides", async () => {
  const [asked, verdict, sent] = [gate(), gate(), []];
  const rule = () => {
    asked.open();
    return verdict.opened;
  };
  const { ask, model, runtime, live } = await world([{ text: "Sure.", ...calls("mail", { to: "us" }) }], {
    tools: [mailer(sent)],
    policies: { input: [policy({ name: "slow", rule, action: "block", message: "Not here." })] },
  });
  const run = ask(ADA, { id: "r1" });
  await asked.opened;
  expect(leaksIn([await runtime.get("r1"), await runtime.messages("r1")])).toEqual([]);
  verdict.open(true);
  expect((await run).error).toMatchObject({ code: "POLICY_BLOCKED", message: "Not here." });
  expect([model.requests, sent, live.filter(({ type }) => type === "text.delta")]).toEqual([[], [], []]);
});

test.each(["redact", "anonymize"])("after %s, no embedder, memory or cached answer has the value", async (action) => {
  const embedded = [];
  const embedder = { id: "flat", embed: async (texts) => texts.map((text) => [1, embedded.push(text)]) };
  const keeper = clerk();
  const { ask, runtime, model, logger } = await world(echo, {
    policies: { input: [emails(action)] },
    cache: { byMeaning: { embedder, threshold: 0.9999 } },
    memory: { model: keeper, embedder },
    knowledge: { name: "handbook", embedder },
  });
  await runtime.knowledge("handbook").addText("hours", "We open at nine.");
  await runtime.memory.settled((await ask(`memory<Writes from ${ADA}>`, { userId: "u1" })).id);
  const second = await ask(`memory<Writes from ${BOB}>`, { userId: "u1" });
  await runtime.memory.settled(second.id);
  const memories = await runtime.memory.list({ agent: "desk", userId: "u1" });
  expect(second.output).toContain(action === "redact" ? "[REDACTED]" : BOB);
  expect(embedded.length).toBeGreaterThan(1);
  expect(leaksIn([embedded, memories, keeper.requests, model.requests, logger.lines])).toEqual([]);
});

test.each([
  ["built-in rule", rules.card(), rules.email()],
  ["word list", rules.words(["tea"]), rules.words(["zq"])],
  ["list of countries", rules.phone(), rules.phone({ countries: ["GB"] })],
  [
    "judge",
    ...["Tea", "Mail"].map((forbids) => rules.judge({ forbids, model: scriptedModel(['{"forbidden":false}']) })),
  ],
])("a cached answer is not reused under another %s", async (_, before, after) => {
  const path = scratchStorePath();
  const asked = [];
  for (const rule of [before, before, after]) {
    const policies = { input: [policy({ name: "private", rule, action: "redact" })] };
    const { ask, model, runtime } = await world(["Hi."], { cache: true, policies }, { store: sqliteStore(path) });
    await ask("Hello", {});
    asked.push(model.requests.length);
    await runtime.close();
  }
  expect(asked).toEqual([1, 0, 1]);
});

describe("anonymize", () => {
  const policies = { input: [emails("anonymize")] };

  test.each([1, 50])("masks a value in what was sent before, once a result with %i values shows it", async (count) => {
    const others = Array.from({ length: count - 1 }, (_, n) => `other${n}@example.com`);
    const found = [ADA, [...others, BOB.toUpperCase()].join(" ")];
    const find = tool({ name: "find", inputSchema: z.object({}), effect: "read", execute: () => found.shift() });
    const options = { instructions: `Copy to ${BOB}.`, tools: [find], policies: { tools: [emails("anonymize")] } };
    const { ask, model } = await world([calls("find", {}), calls("find", {}), "Done."], options);
    await ask("Go");
    const instructions = model.requests.map(({ messages }) => messages[0].content);
    expect(instructions).toEqual([`Copy to ${BOB}.`, `Copy to ${BOB}.`, expect.stringMatching(/^Copy to \[EMAIL_/)]);
  });

  test("holds across a pause, a restart and a later turn", async () => {
    const [path, sent] = [scratchStorePath(), []];
    const options = { policies, tools: [mailer(sent, { needsApproval: true })] };
    const open = () => world([mailFirst, echo, echo], options, { store: sqliteStore(path) });
    const first = await open();
    const { id, pending } = await first.ask(`Mail ${ADA}, not ${BOB}`);
    expect(pending[0].args).toEqual({ to: ADA });
    await first.runtime.close();

    const { runtime, ask, model, shown } = await open();
    expect((await runtime.resume(id, { [pending[0].id]: { approve: true } })).output).toBe(`Mail 1 went to ${ADA}`);
    expect(await ask(`And ${BOB}?`)).toMatchObject({ output: `And ${BOB}?`, streamed: `And ${BOB}?` });
    const { logs, history, messages } = await shown();
    expect(sent).toEqual([ADA]);
    expect(placeholdersIn(first.model.requests)).toHaveLength(2);
    expect(placeholdersIn(model.requests)).toEqual(placeholdersIn(first.model.requests));
    expect(leaksIn([first.model.requests, first.logger.lines, model.requests, logs, history, messages])).toEqual([]);
  });

  test.each([
    ["agents", ({ messages }) => calls("billing", { input: messages.at(-1).content })],
    ["handoffs", calls("transfer_to_billing")],
  ])("reaches its %s", async (key, call) => {
    const sent = [];
    const inner = scriptedModel([mailFirst, echo]);
    const billing = agent({ name: "billing", model: inner, tools: [mailer(sent, { needsApproval: true })] });
    const { ask, runtime, model, shown } = await world([call, echo], { policies, [key]: [billing] });
    const { id, pending } = await ask(`Mail ${ADA}`);
    expect(pending[0].args).toEqual({ to: ADA });
    expect((await runtime.resume(id, { [pending[0].id]: { approve: true } })).output).toBe(`Mail 1 went to ${ADA}`);
    const { logs, history, messages } = await shown();
    expect(sent).toEqual([ADA]);
    expect(placeholdersIn([model.requests, inner.requests])).toHaveLength(1);
    expect(leaksIn([model.requests, inner.requests, logs, history, messages])).toEqual([]);
  });

  test("gives nothing for somebody else's placeholder", async () => {
    const { ask, model } = await world(echo, { policies, cache: true });
    await ask(ADA);
    const [typed] = placeholdersIn(model.requests);
    expect((await ask(`${typed} ${BOB}`, { ...user, userId: "u2" })).output).toBe(`${typed} ${BOB}`);
  });

  test("passes verify, and a schema that wants the real thing", async () => {
    const answer = ({ messages }) => JSON.stringify({ to: placeholdersIn(messages)[0] });
    const verify = { checks: ["urls", "numbers"] };
    const plain = await world(echo, { policies, verify });
    expect(await plain.ask(`Mail ${ADA}`)).toMatchObject({ output: `Mail ${ADA}`, streamed: `Mail ${ADA}` });
    const typed = await world(answer, { policies, verify, outputSchema: z.object({ to: z.email() }) });
    expect((await typed.ask(`Mail ${ADA}`)).output).toEqual({ to: ADA });
    expect(leaksIn([plain.model.requests, typed.model.requests, plain.logger.lines, typed.logger.lines])).toEqual([]);
  });

  test("on results hides from the model, and on output from the reader", async () => {
    const tools = [tool({ name: "find", execute: () => ADA })];
    const results = await world([calls("find"), echo], { tools, policies: { tools: policies.input } });
    expect(await results.ask("Who?")).toMatchObject({ output: ADA, streamed: ADA });
    expect(leaksIn(results.model.requests)).toEqual([]);
    const output = await world([ADA], { policies: { output: policies.input } });
    const run = await output.ask("Who?");
    expect([run.output, run.streamed]).toEqual(Array(2).fill(placeholdersIn(run)[0]));
    expect(await output.leaks()).toEqual([]);
  });
});

describe("what is redacted stays out of", () => {
  const redact = [emails("redact")];

  test("the findings of verify", async () => {
    const answer = `See https://example.com/?who=${ADA} or pay 977 to ${BOB}.`;
    const { ask, shown } = await world(() => answer, {
      verify: { checks: ["urls", "numbers"] },
      policies: { output: redact },
    });
    expect((await ask("Who?")).status).toBe("SUCCEEDED");
    expect(leaksIn(await shown())).toEqual([]);
  });

  test("the report of reflect, and reasoning", async () => {
    const scores = { accuracy: 1, completeness: 1, relevance: 1, clarity: 1, feedback: `Drop ${ADA}` };
    const { ask, shown } = await world(() => ({ text: `Ask ${ADA}`, reasoning: `It is ${BOB}` }), {
      reflect: { model: scriptedModel(() => JSON.stringify(scores)) },
      policies: { output: redact },
    });
    expect((await ask("Who?")).output).toBe("Ask [REDACTED]");
    expect(leaksIn(await shown())).toEqual([]);
  });

  test("a cached answer", async () => {
    const { ask, model, leaks } = await world([`Ask ${ADA}`], { cache: true, policies: { output: redact } });
    await ask("Who?", {});
    expect(await ask("Who?", {})).toMatchObject({ output: "Ask [REDACTED]", streamed: "Ask [REDACTED]" });
    expect([model.requests.length, await leaks()]).toEqual([1, []]);
  });

  test("given history, and a fork", async () => {
    const { ask, runtime, leaks } = await world(echo, { policies: { input: redact } });
    const history = [
      { role: "user", content: ADA },
      { role: "assistant", content: BOB },
    ];
    const { id } = await ask(`And ${ADA}?`, { history });
    expect((await runtime.fork(id)).output).toBe("And [REDACTED]?");
    expect(await leaks()).toEqual([]);
  });

  test("the sources of an answer", async () => {
    const knowledge = [async () => [{ source: `mail from ${ADA}`, text: "We open at nine." }]];
    const { ask, leaks } = await world(echo, { knowledge, policies: { input: redact } });
    expect((await ask("When?")).sources).toHaveLength(1);
    expect(await leaks()).toEqual([]);
  });

  test("what memory's jobs are given, when a person steers", async () => {
    const keeper = clerk();
    const { ask, runtime, leaks } = await world([calls("mail", { to: "us" }), echo], {
      tools: [mailer([], { needsApproval: true })],
      memory: { model: keeper },
      policies: { input: redact },
    });
    const { id, pending } = await ask(`memory<Writes from ${ADA}>`);
    await runtime.steer(id, `memory<Also ${BOB}>`);
    await runtime.resume(id, { [pending[0].id]: { approve: true } });
    await runtime.memory.settled(id);
    expect(await runtime.memory.list({ agent: "desk", userId: "u1" })).not.toEqual([]);
    expect([...leaksIn(keeper.requests), ...(await leaks())]).toEqual([]);
  });
});

test("output policies read placeholders, so an anonymized value reaches the user past them", async () => {
  const { ask } = await world(echo, { policies: { input: [emails("anonymize")], output: [emails("block")] } });
  expect(await ask(`I am ${ADA}`)).toMatchObject({ output: `I am ${ADA}`, streamed: `I am ${ADA}` });
});

test("a placeholder does not carry its value past a policy on calls", async () => {
  const sent = [];
  const policies = { input: [emails("anonymize")], tools: [emails("block")] };
  const { ask } = await world([mailFirst, echo], { tools: [mailer(sent)], policies });
  expect([(await ask(ADA)).error.code, sent]).toEqual(["POLICY_BLOCKED", []]);
});

test.each([
  ["redact", []],
  ["anonymize", [ADA]],
])("after %s, a session's later agent without policies reads no value", async (action, restored) => {
  const model = scriptedModel(({ messages }) => String(messages.find(({ role }) => role === "user").content));
  const plain = agent({ name: "plain", model });
  const desk = agent({ name: "desk", model, policies: { input: [emails(action)] } });
  const runtime = await start({ agents: [desk, plain] });
  await runtime.run(desk, ADA, user);
  expect(leaksIn((await runtime.run(plain, "Again", user)).output)).toHaveLength(restored.length);
  expect(leaksIn(model.requests)).toEqual([]);
});

test("a guarded agent in a graph shows its model no value", async () => {
  const model = scriptedModel(echo);
  const desk = agent({ name: "desk", model, policies: { input: [emails("redact")] } });
  const flow = graph({ name: "flow", tasks: { answer: { agent: desk } } });
  const runtime = await start({ agents: [flow, desk] });
  const run = await runtime.run(flow, ADA);
  expect([run.status, run.input, leaksIn([model.requests, run.output])]).toEqual(["SUCCEEDED", ADA, []]);
});

test("a tool's progress and a schema's complaint are masked", async () => {
  const tools = [
    mailer([], {
      execute: ({ to }, { progress }) => progress({ message: `Mailing ${to}` }),
      inputSchema: z.object({
        to: z.string(),
        cc: z
          .string()
          .refine(() => false, { error: ({ input }) => `No ${input}` })
          .optional(),
      }),
    }),
  ];
  const withCopy = ({ messages }) => calls("mail", { to: "us", cc: placeholdersIn(messages)[0] });
  const policies = { input: [emails("anonymize")] };
  const { ask, model, live, logger } = await world([withCopy, mailFirst, "Done."], { tools, policies });
  await ask(ADA);
  expect(live.map(({ type }) => type)).toContain("tool.progress");
  expect(leaksIn([model.requests, logger.lines, live.filter(({ type }) => type !== "run.settled")])).toEqual([]);
});

test("forgetting a run takes its anonymized values out of the session", async () => {
  let placeholder = "";
  const { ask, runtime, model } = await world(() => placeholder || "Hi.", {
    policies: { input: [emails("anonymize")] },
  });
  const { id } = await ask(ADA);
  [placeholder] = placeholdersIn(model.requests);
  await runtime.forget.run(id);
  expect((await ask("Who?")).output).toBe(placeholder);
});
