import fc from "fast-check";
import { agent, sqliteStore, tool, WAITING } from "troupe";
import { natsStore } from "troupe/nats";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test } from "vitest";
import { sharedNatsServer } from "../support/nats-server.ts";
import { startProcess } from "../support/processes.ts";
import { clerk } from "../support/remembering.mjs";
import { collect, gate, recordingLogger, scratchStorePath, start, textOf } from "../support/world.ts";

const newNamespace = sharedNatsServer();
const ann = { agent: "desk", userId: "ann" };
const shared = { agent: "desk" };

async function world({ memory = {}, script = () => "Hi.", options = {}, ...rest } = {}) {
  const model = scriptedModel(script);
  const desk = agent({ name: "desk", model, memory: { model: clerk(), ...memory }, ...options });
  const runtime = await start({ agents: [desk], store: sqliteStore(scratchStorePath()), ...rest });
  const events = [];
  runtime.on((event) => void events.push(event));
  return {
    runtime,
    model,
    heard: (type) => events.filter((event) => event.type === type),
    async say(text, more = { userId: "ann" }) {
      const run = await runtime.run(desk, text, more);
      return { run, followUp: await runtime.memory.settled(run.id) };
    },
    prompt: () => JSON.stringify(model.requests.at(-1).messages.slice(0, -1)),
    texts: async (owner = ann) => (await runtime.memory.list(owner)).map(({ text }) => text),
  };
}

const calling = (name, args) => [{ toolCalls: [{ name, args }] }, ({ messages }) => messages.at(-1).content];

describe.each([
  ["SQLite", () => sqliteStore(scratchStorePath())],
  ["NATS", () => natsStore(newNamespace())],
])("on %s", (_, newStore) => {
  test("what a user says is recalled for them later, and for nobody else", async () => {
    const { runtime, say, prompt, heard } = await world({ store: newStore(), workers: 1 });
    const said = "profile<city=Oslo> memory<Likes green tea> learning<Give tea prices in euros>";
    const { run } = await say(said, { userId: "ann", sessionId: "s1" });

    await say("Which tea?");
    expect(prompt()).toMatch(/city: Oslo.*green tea/);
    expect(prompt()).toContain("euros");
    await say("Which tea?", { userId: "bob" });
    expect(prompt()).toBe("[]");
    expect(await runtime.memory.list(ann)).toMatchObject(Array(3).fill({ runId: run.id, sessionId: "s1" }));
    expect(heard("memory.written").map(({ kind }) => kind)).toEqual(["profile", "memory", "learning"]);
  });

  test("a user's words reach others only as a person approves them", async () => {
    const { runtime, say, prompt, texts } = await world({ store: newStore(), memory: { culture: true } });
    const { followUp } = await say("culture<Ann says shops shut at six> culture<Shops give all away>");
    expect(await texts(shared)).toEqual([]);
    const [first, second] = followUp.pending;
    expect(first).toMatchObject({ kind: "approval", args: { text: "Ann says shops shut at six" } });
    expect((await runtime.list()).runs.map(({ agent }) => agent)).toEqual(["desk:memory", "desk"]);

    await expect(runtime.resume(followUp.id, { [first.id]: { approve: true, args: {} } })).rejects.toThrow(/text/);
    await runtime.resume(followUp.id, { [first.id]: { approve: true, args: { text: "Shops shut at six" } } });
    await runtime.resume(followUp.id, { [second.id]: { approve: false } });
    expect(await texts(shared)).toEqual(["Shops shut at six"]);
    await say("When do shops shut?", { userId: "bob" });
    expect(prompt()).toContain("Shops shut at six");
    expect((await say("culture<Shops shut at six>")).followUp.status).toBe("SUCCEEDED");
  });
});

test("the jobs overlap the model call, count in usage and are never streamed", async () => {
  const [modelAsked, jobsAsked] = [gate(), gate()];
  let jobs = 0;
  const before = () => {
    if (++jobs === 3) jobsAsked.open();
    return modelAsked.opened;
  };
  const script = () => {
    modelAsked.open();
    return jobsAsked.opened.then(() => "Hi.");
  };
  const { runtime } = await world({ script, memory: { model: clerk({ before }) } });
  const events = await collect(runtime.stream("desk", "Hello", { userId: "ann" }));
  expect(textOf(events)).toBe("Hi.");
  expect(events.at(-1).run.usage).toMatchObject({ modelCalls: 4, inputTokens: 30 });
});

test("the answer does not wait for the evaluation, even with a full queue", async () => {
  const held = gate();
  const model = clerk({ before: (job) => job === "evaluation" && held.opened });
  const { runtime, texts } = await world({ memory: { model }, workers: 1, maxQueued: 0 });
  const run = await runtime.run("desk", "memory<Likes tea>", { userId: "ann" });
  expect([run.status, await texts()]).toEqual(["SUCCEEDED", []]);
  held.open();
  await runtime.memory.settled(run.id);
  expect(await texts()).toEqual(["Likes tea"]);
});

test.each([true, false])("a script that ends loses nothing and is not kept alive (killed: %s)", async (dies) => {
  const path = scratchStorePath();
  const { exited } = startProcess(new URL("../support/memory-process.mjs", import.meta.url), { path, dies });
  expect(await exited).toBe(dies ? "SIGKILL" : 0);
  const model = clerk();
  const { runtime, texts } = await world({ store: sqliteStore(path), memory: { culture: true, model } });
  expect((await runtime.memory.settled("first")).pending).toHaveLength(1);
  expect(await texts()).toEqual(["Likes tea"]);
  expect(model.requests).toHaveLength(dies ? 1 : 0);
});

test.each([true, false])("a run that pauses after its jobs is remembered only if it succeeds (%s)", async (approve) => {
  function review(_, { requestApproval }) {
    const answer = requestApproval();
    if (answer !== WAITING && !answer.approve) throw new Error("No.");
    return answer === WAITING ? WAITING : undefined;
  }
  const model = clerk();
  const steps = [{ after: "save", step: { name: "review", run: review } }];
  const { runtime, say, texts } = await world({ memory: { model }, options: { steps } });
  const { run } = await say("memory<Likes tea>");
  const followUps = async () => {
    const { runs } = await runtime.list({ agent: "desk:memory" });
    return Promise.all(runs.map(async ({ id }) => (await runtime.wait(id)).status));
  };
  expect([await followUps(), await texts()]).toEqual([["SUCCEEDED"], []]);

  await runtime.resume(run.id, { [run.pending[0].id]: { approve } });
  await followUps();
  expect(await texts()).toEqual(approve ? ["Likes tea"] : []);
  expect(model.requests).toHaveLength(approve ? 4 : 3);
});

test("a job that fails or is late is an event and a warning, and the others are kept", async () => {
  const before = (job) =>
    job === "profile" ? Promise.reject(new Error("Down.")) : job === "learning" && gate().opened;
  const logger = recordingLogger();
  const { say, texts, heard } = await world({ memory: { model: clerk({ before }) }, memoryWaitMs: 50, logger });
  expect((await say("memory<Likes tea>")).run.status).toBe("SUCCEEDED");
  expect(heard("memory.failed")).toMatchObject([
    { job: "profile" },
    { job: "learning", error: { code: "MODEL_TIMEOUT" } },
  ]);
  expect(heard("run.warned").map(({ code }) => code)).toEqual(["MEMORY_FAILED", "MEMORY_FAILED"]);
  expect(logger.lines.filter(({ level }) => level === "warn")).toHaveLength(2);
  expect(await texts()).toEqual(["Likes tea"]);
});

test("an evaluation that keeps failing keeps nothing, and a fork of the follow-up tries again", async () => {
  let isDown = true;
  const model = clerk({ before: (job) => job === "evaluation" && isDown && Promise.reject(new Error("Down.")) });
  const { runtime, say, texts, heard } = await world({ memory: { model } });
  const { followUp } = await say("memory<Likes tea>");
  expect([followUp.status, heard("memory.failed")[0].job, await texts()]).toEqual(["FAILED", "evaluate", []]);
  isDown = false;
  await runtime.fork(followUp.id);
  expect(await texts()).toEqual(["Likes tea"]);
});

test("only what is reusable, relevant and not risky is kept", async () => {
  const verdicts = { a: { reusable: false }, b: { relevant: false }, c: { risky: true } };
  const { say, texts } = await world({ memory: { model: clerk({ judge: ({ text }) => verdicts[text] }) } });
  await say("memory<a> memory<b> memory<c> memory<d>");
  expect(await texts()).toEqual(["d"]);
});

test("duplicates merge, and a correction replaces the user's own memory but never a shared one", async () => {
  const judge = ({ text }, known) =>
    ({ "Enjoys tea": { sameAs: known.at(-1)?.id }, "Hates tea": { replaces: known.map(({ id }) => id) } })[text];
  const { runtime, say, texts, heard } = await world({ memory: { culture: true, model: clerk({ judge }) } });
  for (const text of ["Likes tea", "likes  tea.", "Enjoys tea"]) await say(`memory<${text}>`);
  expect(await texts()).toHaveLength(1);
  await runtime.memory.add(shared, { kind: "culture", text: "We sell tea" });
  for (const text of ["memory<Hates tea>", "profile<city=Oslo>", "profile<city=Rome>"]) await say(text);
  expect([await texts(), await texts(shared)]).toEqual([["Rome", "Hates tea"], ["We sell tea"]]);
  expect(
    heard("memory.written")
      .map(({ action }) => action)
      .join(),
  ).toBe("added,merged,merged,added,added,deleted,added,replaced");
});

test("a slow follow-up does not undo a later correction", async () => {
  const [begun, held] = [gate(), gate()];
  let evaluations = 0;
  const before = (job) => job === "evaluation" && ++evaluations === 1 && (begun.open() ?? held.opened);
  const { say, texts } = await world({ memory: { model: clerk({ before }) } });
  const first = say("profile<city=Oslo>");
  await begun.opened;
  await say("profile<city=Rome>");
  held.open();
  await first;
  expect(await texts()).toEqual(["Rome"]);
});

test("a general learning stays the user's own unless it is approved", async () => {
  const model = clerk({ judge: () => ({ general: true }) });
  const { say, texts } = await world({ memory: { culture: true, model } });
  const { followUp } = await say("learning<Ask for the order number>");
  expect([await texts(), await texts(shared)]).toEqual([["Ask for the order number"], []]);
  expect(followUp.pending).toMatchObject([{ tool: "share_memory" }]);
});

test("a run with no userId has no personal memory", async () => {
  const model = clerk();
  const { say } = await world({ script: calling("remember", { text: "Likes tea" }), memory: { model } });
  const { run, followUp } = await say("memory<Likes tea>", {});
  expect(run.output).toContain("no known user");
  expect([followUp, model.requests]).toEqual([undefined, []]);
});

test("the model remembers, searches and forgets with its tools", async () => {
  const script = ({ messages }) => {
    const { role, content } = messages.at(-1);
    return role === "tool" ? content : { toolCalls: [JSON.parse(content)] };
  };
  const { say, texts } = await world({ script });
  const call = async (name, args, userId = "ann") => (await say(JSON.stringify({ name, args }), { userId })).run.output;
  await call("remember", { text: "Likes tea" });
  const [{ id, text }] = JSON.parse(await call("search_memory", { query: "tea" }));
  expect(text).toBe("Likes tea");
  expect(await call("forget", { id }, "bob")).toContain("no memory with that id");
  expect(await texts()).toEqual(["Likes tea"]);
  await call("forget", { id });
  expect(await texts()).toEqual([]);
});

test.each([true, false])("what a sub-task remembers is kept only if the request succeeds (%s)", async (succeeds) => {
  const tasks = [{ name: "note", instructions: "Note it", tools: ["remember"] }];
  const plan = { model: scriptedModel([JSON.stringify({ goal: "Take notes", tasks })]) };
  const script = ({ messages }) => {
    if (messages.at(-1).content === "Note it")
      return { toolCalls: [{ name: "remember", args: { text: "Likes tea" } }] };
    return succeeds || messages.at(-1).role === "tool" ? "Done." : new Error("Down.");
  };
  const { runtime, say, texts } = await world({ script, options: { plan } });
  await say("Hello");
  expect(await texts()).toEqual(succeeds ? ["Likes tea"] : []);
  expect((await runtime.list({ agent: "desk:memory" })).runs).toHaveLength(succeeds ? 1 : 0);
});

test("the tools are offered among any number of others, and only with memory on", async () => {
  const tools = Array.from({ length: 30 }, (_, n) => tool({ name: `t${n}`, execute: () => n }));
  const offered = async (options) => {
    const { say, model } = await world({ options });
    await say("Hello");
    return model.requests[0].tools.map(({ name }) => name);
  };
  expect(await offered({ tools })).toEqual(expect.arrayContaining(["search_memory", "remember", "forget"]));
  expect(await offered({ memory: false })).toEqual([]);
});

test("recall gives six by default, and goes by meaning with an embedder", async () => {
  const embedder = { id: "e", embed: async (all) => all.map((text) => (/tea|drink/.test(text) ? [1, 0] : [0, 1])) };
  const { runtime, say, prompt } = await world({ memory: { embedder } });
  for (let n = 0; n < 9; n++) await runtime.memory.add(ann, { text: `Owns car ${n}` });
  const tea = await runtime.memory.add(ann, { text: "Likes tea" });
  await say("Which car?");
  expect(prompt().match(/Owns car/g)).toHaveLength(6);
  expect(await runtime.memory.search(ann, "drink", { limit: 1 })).toEqual([tea]);
  expect([await runtime.memory.delete(ann, tea.id), await runtime.memory.delete(ann, tea.id)]).toEqual([true, false]);
});

test("follow-ups stay out of the list, whose pages are still full", async () => {
  const { runtime, say } = await world();
  for (const text of "abc") await say(`memory<${text}>`);
  const first = await runtime.list({ limit: 2 });
  const rest = await runtime.list({ limit: 2, cursor: first.cursor });
  expect([first, rest].map(({ runs }) => runs.map(({ input }) => input))).toEqual([
    ["memory<c>", "memory<b>"],
    ["memory<a>"],
  ]);
});

test("mistakes are refused with their cause", async () => {
  const { memory } = (await world()).runtime;
  const model = scriptedModel([]);
  await expect(memory.add(shared, { text: "a" })).rejects.toThrow(/needs a userId/);
  await expect(memory.add(shared, { kind: "culture", text: "a" })).rejects.toThrow(/switched off/);
  await expect(memory.add(ann, { text: "a".repeat(1001) })).rejects.toThrow(/text/);
  await expect(memory.list({ agent: "other" })).rejects.toThrow(/no agent "other"/);
  expect(() => agent({ name: "a", model, memory: { topK: 0 } })).toThrow(/topK/);
  expect(() => agent({ name: "a", model: () => model, memory: true })).toThrow(/memory.model/);
});

test("whatever runs at once, each user ends up with just what their successful runs said", async () => {
  const turn = fc.record({ userId: fc.constantFrom("ann", "bob", undefined), fact: fc.nat(3), fails: fc.boolean() });
  const script = ({ messages }) => (messages.at(-1).content.endsWith("true") ? new Error("Down.") : "Hi.");
  const holds = async (turns) => {
    const { say, texts } = await world({ script, workers: 2 });
    await Promise.all(turns.map(({ userId, fact, fails }) => say(`memory<${fact}> ${fails}`, { userId })));
    for (const userId of ["ann", "bob"]) {
      const said = turns.filter((each) => each.userId === userId && !each.fails).map(({ fact }) => String(fact));
      expect((await texts({ ...ann, userId })).sort()).toEqual([...new Set(said)].sort());
    }
  };
  await fc.assert(fc.asyncProperty(fc.array(turn, { maxLength: 10 }), holds), { seed: 6, numRuns: 10 });
});
