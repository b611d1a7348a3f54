import { agent, policy, rules, sqliteStore, type ToolSource, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { collect, gate, recordingLogger, scratchStorePath, start, textOf } from "./support/world.ts";

const ADDRESS = "marker@example.com";
const SECRET = "MARKER-1234";
const emails = policy({ name: "email", rule: rules.email(), action: "anonymize" });
const redacting = policy({ name: "secret", rule: /MARKER-\d+/, action: "redact" });
const blocking = policy({ name: "secret", rule: /MARKER-\d+/, action: "block" });

const all = (...things) => JSON.stringify(things);
const placeholders = (request) => [...new Set(all(request.messages).match(/\[EMAIL_\w+\]/g))];
const call = (name, args = {}) => ({ toolCalls: [{ name, args }] });
const afterTool = (request) => request.messages.at(-1).role === "tool";

async function watched(options) {
  const logger = recordingLogger();
  const runtime = await start({ logger, ...options });
  const events = [];
  runtime.on((event) => void events.push(event));
  const shown = async () => {
    const { runs } = await runtime.list();
    const stored = await Promise.all(runs.map(({ id }) => collect(runtime.events(id))));
    return all(logger.lines, events, stored, runs, await Promise.all(runs.map(({ id }) => runtime.get(id))));
  };
  return { runtime, logger, events, shown };
}

function mailer(options = {}) {
  const sent = [];
  const execute = ({ to }) => sent.push(to) && `Sent to ${to.toUpperCase()}`;
  return { sent, send: tool({ name: "send", inputSchema: z.object({ to: z.email() }), execute, ...options }) };
}

test("only tools and the user get an anonymized value, across a pause, a restart, a sub-agent and a later turn", async () => {
  const { sent, send } = mailer({ needsApproval: true });
  const inner = scriptedModel((r) =>
    afterTool(r) ? `Mailed ${placeholders(r)[0]}` : call("send", { to: placeholders(r)[0] }),
  );
  const outer = scriptedModel((r) =>
    r.messages.length === 1
      ? call("post", { input: `Mail ${placeholders(r)[0]}` })
      : { deltas: [...`To ${placeholders(r)[0]} [`] },
  );
  const post = agent({ name: "post", model: inner, tools: [send] });
  const desk = agent({ name: "desk", model: outer, agents: [post], policies: { input: [redacting, emails] } });
  const path = scratchStorePath();
  const session = { userId: "u", sessionId: "s" };

  const before = await watched({ agents: [desk], store: sqliteStore(path) });
  const paused = await before.runtime.run(desk, `I am ${ADDRESS}, code ${SECRET}`, session);
  expect(paused.pending[0].args).toEqual({ to: ADDRESS });
  await before.runtime.close();

  const { runtime, logger, events, shown } = await watched({ agents: [desk], store: sqliteStore(path) });
  const done = await runtime.resume(paused.id, { [paused.pending[0].id]: { approve: true } });
  expect(done.output).toBe(`To ${ADDRESS} [`);
  expect(sent).toEqual([ADDRESS]);
  expect(textOf(await collect(runtime.stream(desk, `Again, ${ADDRESS}`, session)))).toBe(`To ${ADDRESS} [`);

  const toolEvents = events.filter(({ type }) => type === "tool.started" || type === "tool.finished");
  const history = await runtime.sessions.history(session);
  expect(all(inner.requests, outer.requests, before.logger.lines, logger.lines, toolEvents, history)).not.toMatch(
    /marker/i,
  );
  expect(all(await shown(), before.events)).not.toContain(SECRET);
  expect(placeholders(outer.requests.at(-1))).toHaveLength(1);
});

test("a placeholder from another user's conversation stands for nothing, and the cache mixes no values up", async () => {
  const model = scriptedModel((r) => placeholders(r).join(" "));
  const desk = agent({ name: "desk", model, cache: true, policies: { input: [emails] } });
  const runtime = await start({ agents: [desk] });
  const first = await runtime.run(desk, ADDRESS, { userId: "a", sessionId: "s" });
  const typed = await runtime.run(desk, `${first.input} own@example.com`, { userId: "b", sessionId: "s" });
  expect(typed.output).toBe(`${first.input} own@example.com`);
  for (const address of ["x@example.com", "y@example.com"])
    expect((await runtime.run(desk, address)).output).toBe(address);
});

test("a value with quotes reaches a tool and a structured answer as one JSON value", async () => {
  const name = 'A", "admin": "\\yes';
  const got = [];
  const note = tool({ name: "note", inputSchema: z.looseObject({}), execute: (args) => got.push(args) });
  const model = scriptedModel(({ messages }) => {
    const args = JSON.parse(messages.find(({ role }) => role === "user").content);
    return afterTool({ messages }) ? JSON.stringify(args) : call("note", args);
  });
  const input = [policy({ name: "name", rule: (text) => text === name, action: "anonymize" }), emails];
  const outputSchema = z.object({ name: z.string(), to: z.email() });
  const desk = agent({ name: "desk", model, tools: [note], outputSchema, policies: { input } });
  const run = await (await start({ agents: [desk] })).run(desk, { name, to: ADDRESS });
  expect([run.output, ...got]).toEqual([
    { name, to: ADDRESS },
    { name, to: ADDRESS },
  ]);
  expect(all(model.requests)).not.toMatch(/admin|marker/);
});

test.each([
  ["refuses", () => true, "POLICY_BLOCKED"],
  ["throws", (text) => Promise.reject(new Error(text)), "POLICY_FAILED"],
])("nothing runs and nothing is shown before a slow input policy that %s", async (_, verdict, code) => {
  const { sent, send } = mailer();
  const model = scriptedModel([{ text: "On it.", ...call("send", { to: ADDRESS }) }]);
  const rule = (text) => new Promise((resolve) => setTimeout(resolve, 200)).then(() => verdict(text));
  const policies = { input: [policy({ name: "slow", rule, action: "block" })] };
  const desk = agent({ name: "desk", model, tools: [send], plan: true, memory: true, cache: true, policies });
  const { runtime, shown } = await watched({ agents: [desk] });
  const events = await collect(runtime.stream(desk, SECRET, { userId: "u", sessionId: "s" }));
  expect(events.at(-1).run).toMatchObject({ status: "FAILED", error: { code } });
  expect([model.requests, sent, textOf(events)]).toEqual([[], [], ""]);
  expect(all(await shown(), await runtime.sessions.history({ userId: "u", sessionId: "s" }))).not.toContain(SECRET);
});

test.each([false, true])("steering and a supplied result are input, after a handoff too (%s)", async (handsOver) => {
  const model = scriptedModel((r) => (all(r.messages).includes("Found") ? "Done." : call("look")));
  const tools = [tool({ name: "look", external: true, effect: "read" })];
  const acting = handsOver
    ? { model: scriptedModel([call("transfer_to_next")]), handoffs: [agent({ name: "next", model, tools })] }
    : { model, tools };
  const desk = agent({ name: "desk", ...acting, policies: { input: [redacting] } });
  const { runtime, shown } = await watched({ agents: [desk] });
  const { id, pending } = await runtime.run(desk, `Hi ${SECRET}`, { sessionId: "s" });
  await runtime.steer(id, `Also ${SECRET}`);
  expect((await runtime.resume(id, { [pending[0].id]: { result: `Found ${SECRET}` } })).output).toBe("Done.");
  expect(all(model.requests.at(-1))).toContain("Also [REDACTED]");
  expect(all(model.requests, await shown(), await runtime.sessions.history({ sessionId: "s" }))).not.toContain(SECRET);
});

test("what an output policy removes reaches no reader, history or cache", async () => {
  const clerk = agent({ name: "clerk", model: scriptedModel([`It is ${SECRET}`]) });
  const model = scriptedModel([{ text: `Checking ${SECRET}`, ...call("clerk", { input: "?" }) }, `It is ${SECRET}`]);
  const desk = agent({ name: "desk", model, agents: [clerk], cache: true, policies: { output: [redacting] } });
  const { runtime, shown } = await watched({ agents: [desk] });
  for (const _ of [1, 2]) expect((await runtime.run(desk, "Code?")).output).toBe("It is [REDACTED]");
  expect(model.requests).toHaveLength(2);
  await runtime.run(desk, "The code?", { sessionId: "s" });
  expect(all(await runtime.sessions.history({ sessionId: "s" }), await shown())).not.toContain(SECRET);
});

test("memory is given the answer as the policies left it", async () => {
  const judged = gate();
  const keeper = scriptedModel((request) => {
    if (all(request).includes("It is")) judged.open(all(request));
    return JSON.stringify({ memories: [{ text: "The user likes tea." }] });
  });
  const model = scriptedModel([call("remember", { text: "The user likes tea." }), `It is ${SECRET}`]);
  const desk = agent({ name: "desk", model, memory: { model: keeper }, policies: { output: [redacting] } });
  await (await start({ agents: [desk] })).run(desk, "I like tea.", { userId: "u" });
  expect(await judged.opened).toContain("It is [REDACTED]");
});

test("feedback sends an answer back, and blocks one that does not mend", async () => {
  const output = [policy({ name: "secret", rule: /MARKER/, action: "feedback", message: "Leave the code out." })];
  const mends = agent({ name: "mends", model: scriptedModel([SECRET, "I cannot say."]), policies: { output } });
  const model = scriptedModel(() => SECRET);
  const stubborn = agent({ name: "stubborn", model, policies: { output } });
  const { runtime, shown } = await watched({ agents: [mends, stubborn] });
  expect((await runtime.run(mends, "Code?")).output).toBe("I cannot say.");
  expect((await runtime.run(stubborn, "Code?")).error.code).toBe("POLICY_BLOCKED");
  expect(model.requests).toHaveLength(3);
  expect(await shown()).not.toContain(SECRET);
});

test("a tool policy reads real values, and one blocked call keeps all of its reply's from running", async () => {
  const { sent, send } = mailer();
  const model = scriptedModel((r) => ({ toolCalls: placeholders(r).map((to) => ({ name: "send", args: { to } })) }));
  const tools = [policy({ name: "outside", rule: /@example\.org/, action: "block", message: "Not to them." })];
  const desk = agent({ name: "desk", model, tools: [send], policies: { input: [emails], tools } });
  const run = await (await start({ agents: [desk] })).run(desk, `${ADDRESS} and other@example.org`);
  expect([run.error, sent]).toEqual([{ code: "POLICY_BLOCKED", message: "Not to them." }, []]);
});

test.each([
  [redacting, "SUCCEEDED"],
  [blocking, "FAILED"],
])("a tool's result is read before anything sees it (%#)", async (one, status) => {
  const look = tool({ name: "look", execute: () => ({ rows: [{ [SECRET]: SECRET }] }) });
  const model = scriptedModel([call("look"), "Done."]);
  const desk = agent({ name: "desk", model, tools: [look], policies: { tools: [one] } });
  const { runtime, shown } = await watched({ agents: [desk] });
  expect(await runtime.run(desk, "Look")).toMatchObject({ status, unknownEffects: [] });
  expect(all(model.requests, await shown())).not.toContain(SECRET);
});

test("a blocked definition is refused at registration, or left out if a source adds it later", async () => {
  const bad = tool({ name: "bad", description: SECRET, execute: () => "" });
  const model = scriptedModel(["Hi."]);
  const policies = { tools: [blocking] };
  await expect(start({ agents: [agent({ name: "desk", model, tools: [bad], policies })] })).rejects.toMatchObject({
    code: "INVALID_DEFINITION",
  });

  const source = { kind: "tool-source", tools: [], hold: () => async () => {} } satisfies ToolSource;
  const desk = agent({ name: "desk", model, tools: [source], policies });
  const runtime = await start({ agents: [desk] });
  source.tools = [bad, mailer().send];
  await runtime.run(desk, "Hi");
  expect(model.requests[0].tools.map(({ name }) => name)).toEqual(["send"]);
});

test("a plan does not get round a tool policy", async () => {
  const clerk = agent({ name: "clerk", model: scriptedModel(["Done."]) });
  const task = { name: "ask", instructions: SECRET, agent: "clerk", tools: [], weight: 1, dependencies: [] };
  const plan = { model: scriptedModel([JSON.stringify({ goal: "Ask.", tasks: [task] })]) };
  const model = scriptedModel([call("clerk", { input: SECRET })]);
  const desk = agent({ name: "desk", model, plan, agents: [clerk], policies: { tools: [blocking] } });
  expect((await (await start({ agents: [desk] })).run(desk, "Ask")).error?.code).toBe("POLICY_BLOCKED");
  expect(clerk.model.requests).toEqual([]);
});

test("a blocked passage is left out, and `allow` records a match without its text", async () => {
  const knowledge = () => [SECRET, "Open at nine."].map((text) => ({ source: "faq", text }));
  const model = scriptedModel(["Nine."]);
  const input = [blocking, policy({ name: "when", rule: /When/, action: "allow" })];
  const desk = agent({ name: "desk", model, knowledge, policies: { input } });
  const { runtime, events, shown } = await watched({ agents: [desk] });
  expect((await runtime.run(desk, "When?")).sources).toEqual([{ source: "faq", text: "Open at nine." }]);
  const matches = events.filter(({ type }) => type === "policy.matched");
  expect(matches).toMatchObject([{ policy: "when", place: "input", count: 1 }, { place: "knowledge" }]);
  expect(all(matches)).not.toContain("When");
  expect(all(model.requests, await shown())).not.toContain(SECRET);
});

test("a draft's findings do not quote what an output policy removes", async () => {
  const model = scriptedModel(() => `See https://example.com/${SECRET} now.`);
  const desk = agent({ name: "desk", model, verify: { checks: ["urls"] }, policies: { output: [redacting] } });
  const { runtime, shown } = await watched({ agents: [desk] });
  expect((await runtime.run(desk, "Link?")).status).toBe("SUCCEEDED");
  expect(await shown()).not.toContain(SECRET);
});
