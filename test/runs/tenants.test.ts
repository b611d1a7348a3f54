import fc from "fast-check";
import { agent, memoryStore, sqliteStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { addressOf, logIdOf } from "../../actors/journal/shared-log.ts";
import { durableStores } from "../support/each-store.ts";
import { sharedNatsServer } from "../support/nats-server.ts";
import { asking, remote, startOn } from "../support/transport.ts";
import { scratchStorePath, start } from "../support/world.ts";

const TENANTS = ["acme", "globex", undefined];
const calling = (name, args = {}) =>
  scriptedModel(({ messages }) =>
    messages.at(-1).role === "tool" ? messages.at(-1).content : { toolCalls: [{ name, args }] },
  );
const secretsIn = (text) => [...new Set(text.match(/secret-\w+/g))].sort();

test("no choice of names makes two addresses one, and those with no tenant are stored as ever", () => {
  const name = fc.constantFrom("a", "b", "null", '["a","b"]', 'a","b', "a,b");
  const maybe = fc.option(name, { nil: undefined });
  const address = fc.record({ kind: fc.constant("session"), tenantId: maybe, userId: maybe, key: fc.array(name) });
  fc.assert(
    fc.property(address, (one) => void expect(addressOf(logIdOf(one))).toEqual(one)),
    { seed: 20 },
  );
  expect(logIdOf({ kind: "session", userId: "ann", key: ["chat"] })).toBe('\u001f["session","ann","chat"]');
});

test("the tenant reaches the agent's functions, its children, what it spawns and its forks", async () => {
  const seen = [];
  const see = (place) => (run) => void seen.push([place, run.tenantId]);
  const clerk = agent({ name: "clerk", model: scriptedModel(["Done."]) });
  const delegate = tool({
    name: "delegate",
    effect: "idempotent",
    async execute(_, context) {
      seen.push([context.scopes[0], context.tenantId]);
      await context.run(clerk, "Now");
      await context.spawn(clerk, "Later");
    },
  });
  const desk = agent({
    name: "desk",
    model: calling("delegate"),
    tools: [delegate],
    instructions: (run) => see("instructions")(run) ?? "Help.",
    hooks: { pre: [(_, run) => see("hook")(run)] },
    knowledge: (_, run) => see("retriever")(run) ?? [],
  });
  const runtime = await start({ agents: [desk, clerk] });

  const run = await runtime.run(desk, "Go", { id: "one", tenantId: "acme", scopes: ["tool"] });

  expect(Object.fromEntries(seen)).toEqual({ hook: "acme", retriever: "acme", instructions: "acme", tool: "acme" });
  expect((await runtime.list()).runs.map(({ tenantId }) => tenantId)).toEqual(["acme", "acme", "acme"]);
  expect((await runtime.fork(run.id)).tenantId).toBe("acme");
  for (const tenantId of ["globex", undefined])
    await expect(runtime.run(desk, "Go", { id: "one", tenantId })).rejects.toMatchObject({ code: "ID_CONFLICT" });
});

describe("across NATS", () => {
  const newNamespace = sharedNatsServer();

  test("a remote child has its parent's tenant", async () => {
    const place = newNamespace();
    const whose = tool({ name: "whose", effect: "read", execute: (_, { tenantId }) => tenantId });
    await startOn(place, [agent({ name: "billing", model: calling("whose"), tools: [whose] })]);
    const caller = await startOn(place, [asking(remote("billing"))]);

    expect((await caller.run("desk", "Go", { tenantId: "acme" })).output).toBe("Heard: acme");
    expect(await caller.run("billing", "Go", { tenantId: "globex" })).toMatchObject({
      tenantId: "globex",
      output: "globex",
    });
  });
});

test("a schedule's runs are its tenant's", async () => {
  const desk = agent({ name: "desk", model: scriptedModel(["Done."]) });
  const schedules = [{ name: "often", cron: "* * * * * *", agent: desk, input: "Go", tenantId: "acme" }];
  const runtime = await start({ agents: [desk], schedules });

  await vi.waitFor(async () => expect((await runtime.list()).runs[0]?.tenantId).toBe("acme"), 5000);
});

const inMemory = { name: "memory", make: () => ({ store: memoryStore() }) };

describe.each([inMemory, ...durableStores()])("on $name", ({ make }) => {
  /** Each tenant has a user "ann", a session "chat" and an order 7, and its own secret wherever one can be kept. */
  async function shop() {
    const { store, contents } = make();
    const execute = vi.fn((_, { tenantId }) => `secret-${tenantId}`);
    const inputSchema = z.object({ order: z.string() });
    const pay = tool({ name: "pay", inputSchema, once: ({ order }) => order, execute });
    const look = tool({ name: "look", effect: "read", cache: { ttlMs: 60_000 }, execute });
    const desk = agent({
      name: "desk",
      model: scriptedModel(({ messages }) => secretsIn(JSON.stringify(messages)).join() || "Nothing."),
      memory: { model: scriptedModel(() => "{}"), culture: true },
      knowledge: { name: "terms", perTenant: true },
    });
    const till = agent({ name: "till", model: calling("pay", { order: "7" }), tools: [pay] });
    const finder = agent({ name: "finder", model: calling("look"), tools: [look], cache: true });
    const runtime = await start({ agents: [desk, till, finder], store });
    const ask = async (which, tenantId, more = {}, input = "Terms") => {
      const run = await runtime.run(which, input, { tenantId, userId: "ann", ...more });
      await runtime.memory.settled(run.id);
      return run.output;
    };
    for (const tenantId of TENANTS) {
      const text = `Terms secret-${tenantId}`;
      await runtime.knowledge("terms", { tenantId }).addText("terms", text);
      await runtime.memory.add({ agent: desk, tenantId, userId: "ann" }, { text });
      await runtime.memory.add({ agent: desk, tenantId }, { kind: "culture", text });
      for (const which of [desk, till, finder])
        expect(await ask(which, tenantId, which === desk ? { sessionId: "chat" } : {})).toBe(`secret-${tenantId}`);
    }
    const held = async (tenantId) => ({
      runs: (await runtime.list({ agent: "till" })).runs.filter((run) => run.tenantId === tenantId).length,
      turns: (await runtime.sessions.history({ tenantId, userId: "ann", sessionId: "chat" })).turns.length,
      memories: (await runtime.memory.list({ agent: desk, tenantId, userId: "ann" })).length,
      culture: (await runtime.memory.list({ agent: desk, tenantId })).length,
      documents: (await runtime.knowledge("terms", { tenantId }).documents()).length,
    });
    return { runtime, ask, held, execute, contents };
  }
  const ALL = { runs: 1, turns: 1, memories: 1, culture: 1, documents: 1 };

  test("forgetting a tenant leaves nothing of theirs but their once keys, and all of the others'", async () => {
    const { runtime, ask, held, execute, contents } = await shop();
    const planned = await runtime.forget.tenant("acme", { dryRun: true });
    expect(await held("acme")).toEqual(ALL);

    expect(await runtime.forget.tenant("acme")).toEqual(planned);

    expect(await held("acme")).toEqual({ runs: 0, turns: 0, memories: 0, culture: 0, documents: 0 });
    expect([await held("globex"), await held(undefined)]).toEqual([ALL, ALL]);
    if (contents) expect(await contents()).not.toContain("secret-acme");
    execute.mockClear();
    expect(await ask("till", "acme")).toContain("done already");
    expect(await ask("finder", "globex", {}, "Other words")).toBe("secret-globex");
    expect(execute).not.toHaveBeenCalled();
    await ask("finder", "acme");
    expect(execute).toHaveBeenCalledOnce();
  });

  test("forgetting a user or a session leaves their namesakes in other tenants", async () => {
    const { runtime, held } = await shop();

    await runtime.forget.user("ann");
    expect([await held("acme"), await held("globex")]).toEqual([ALL, ALL]);
    await runtime.forget.session({ tenantId: "globex", userId: "ann", sessionId: "chat" });
    expect(await held("acme")).toEqual(ALL);
    await runtime.forget.user("ann", { tenantId: "acme" });

    const withoutAnn = { ...ALL, runs: 0, turns: 0, memories: 0 };
    expect(await Promise.all(TENANTS.map(held))).toEqual([withoutAnn, { ...ALL, turns: 0 }, withoutAnn]);
  });
});

test("a write in doubt holds nothing back in another tenant's session of the same name", async () => {
  const execute = vi.fn(() => Promise.reject(new Error("HTTP 504")));
  const desk = agent({ name: "desk", model: calling("pay"), tools: [tool({ name: "pay", execute })] });
  const runtime = await start({ agents: [desk] });

  for (const tenantId of TENANTS) await runtime.run(desk, "Pay", { tenantId, userId: "ann", sessionId: "chat" });

  expect(execute).toHaveBeenCalledTimes(3);
});

test("a tenant's documents are not put in a base that all tenants share", async () => {
  const runtime = await start({ agents: [agent({ name: "desk", model: calling("none"), knowledge: "manual" })] });

  expect(() => runtime.knowledge("manual", { tenantId: "acme" })).toThrow("perTenant: true");
});

describe("tools as a function of the run", () => {
  const refundOf = (more = {}) =>
    tool({ name: "refund", inputSchema: z.object({ order: z.string() }), execute: () => "paid", ...more });
  const deskWith = (tools, more = {}) =>
    agent({ name: "desk", model: calling("refund", { order: "7" }), tools, ...more });

  test("a run is offered, and can call, only its own", async () => {
    const refund = refundOf({ health: () => true });
    const desk = deskWith(async ({ tenantId, dependencies }) => (tenantId === dependencies.pro ? [refund] : []), {
      dependencies: { pro: () => "acme" },
    });
    const runtime = await start({ agents: [desk] });

    expect((await runtime.run(desk, "Go", { tenantId: "acme" })).output).toBe("paid");
    expect((await runtime.run(desk, "Go", { tenantId: "globex" })).output).not.toBe("paid");
    expect(desk.model.requests.map(({ tools }) => tools.length)).toEqual([1, 1, 0, 0]);
    expect(runtime.toolHealth()).toMatchObject([{ agent: "desk", tool: "refund", status: "healthy" }]);
  });

  test.each([
    [{ approve: true }, "paid"],
    [{ approve: false }, expect.not.stringContaining("paid")],
  ])("a run whose tool is withdrawn stays paused, and after a restart takes %o", async (answer, output) => {
    const path = scratchStorePath();
    let tools = [refundOf({ needsApproval: true })];
    const desk = deskWith(() => tools);
    const before = await start({ agents: [desk], store: sqliteStore(path) });
    const { id, pending } = await before.run(desk, "Go");
    const resume = (runtime, given) => runtime.resume(id, { [pending[0].id]: given });
    const withdrawn = tools;

    await expect(resume(before, { approve: true, args: {} })).rejects.toMatchObject({ code: "INVALID_ANSWER" });
    tools = [];
    await expect(resume(before, { approve: true })).rejects.toMatchObject({ code: "UNKNOWN_TOOL" });
    await before.close();
    if (answer.approve) tools = withdrawn;
    const after = await start({ agents: [desk], store: sqliteStore(path) });

    expect(await resume(after, answer)).toMatchObject({ status: "SUCCEEDED", output });
  });

  test("code that no longer gives a waiting tool leaves the run for code that does", async () => {
    const store = memoryStore();
    const before = await start({ agents: [deskWith(() => [refundOf({ needsApproval: true })])], store });
    const { id } = await before.run("desk", "Go");
    await before.close();
    const after = await start({ agents: [deskWith(() => [])], store });

    await expect(after.resume(id)).rejects.toMatchObject({ code: "UNKNOWN_TOOL" });
    expect((await after.get(id)).status).toBe("PAUSED");
  });

  test.each([
    [() => Promise.reject(new Error("no database")), "DEPENDENCY_FAILED"],
    [() => ["refund"], "INVALID_DEFINITION"],
  ])("a function that gives no tools fails its run", async (tools, code) => {
    const runtime = await start({ agents: [deskWith(tools)] });

    expect((await runtime.run("desk", "Go")).error).toMatchObject({ code });
  });

  test("it needs the step that calls it", () => {
    expect(() => deskWith(() => [], { steps: [{ remove: "resolve_dependencies" }] })).toThrow("Keep that step");
  });
});

test("forgetting also reaches the runs that found the queue full", async () => {
  const desk = agent({ name: "desk", model: scriptedModel(() => new Promise(() => {})) });
  const runtime = await start({ agents: [desk], workers: 1, maxQueued: 0, drainMs: 0 });
  await runtime.spawn(desk, "Hold the worker");
  const whose = { a: { tenantId: "acme" }, b: { tenantId: "bolt", sessionId: "s" }, c: {}, d: { tenantId: "bolt" } };
  for (const [id, options] of Object.entries(whose)) await runtime.run(desk, "My secret", { id, ...options });

  await runtime.forget.tenant("acme");
  await runtime.forget.session(whose.b);
  await runtime.forget.run("c");

  const found = await Promise.all(Object.keys(whose).map((id) => runtime.get(id).catch((error) => ({ error }))));
  expect(found.map(({ error }) => error.code)).toEqual(["UNKNOWN_RUN", "UNKNOWN_RUN", "UNKNOWN_RUN", "QUEUE_FULL"]);
});
