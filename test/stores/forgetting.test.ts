import fc from "fast-check";
import { agent, memoryStore, policy, rules, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { agentFile, project } from "../support/cli.ts";
import { chatting, readsOnce, summaryOf, textIn } from "../support/context.ts";
import { durableStores } from "../support/each-store.ts";
import { ledgerWorld } from "../support/ledger-world.ts";
import { clerk as memoryClerk } from "../support/remembering.mjs";
import { collect, start } from "../support/world.ts";

const PRUNED = { code: "RUN_PRUNED" };

/** A desk that asks a clerk, and then makes the call that its input begins with, if it names a tool. */
async function office(options = {}) {
  const lookUp = vi.fn(() => "found");
  const tools = [
    tool({ name: "pay", needsApproval: true, execute: () => "paid" }),
    tool({ name: "look", effect: "read", cache: { ttlMs: 60_000 }, execute: lookUp }),
    tool({ name: "count", execute: (_, { state }) => (state.count = (state.count ?? 0) + 1) }),
  ];
  const clerk = agent({ name: "clerk", model: scriptedModel([({ messages }) => `Noted ${messages[0].content}`]) });
  const model = scriptedModel(({ messages }) => {
    const input = messages.findLast(({ role }) => role === "user").content;
    const last = messages.at(-1);
    if (last.role === "user") return { toolCalls: [{ name: "clerk", args: { input } }] };
    const next = last.name === "clerk" && tools.find(({ name }) => input.startsWith(name));
    return next ? { toolCalls: [{ name: next.name }] } : `Done ${input}`;
  });
  const runtime = await start({
    agents: [agent({ name: "desk", model, tools, agents: [clerk], cache: true })],
    ...options,
  });
  const said = async (key) => (await runtime.sessions.history(key)).turns.map(({ messages }) => messages[0].content);
  return { runtime, model, lookUp, said, ask: (input, runOptions = {}) => runtime.run("desk", input, runOptions) };
}

/** A session whose model sees no addresses, and at "Send it." writes to the first placeholder that it has seen. */
async function mailRoom(store) {
  const sent: string[] = [];
  const inputSchema = z.object({ to: z.string() });
  const send = tool({ name: "send", inputSchema, needsApproval: true, execute: ({ to }) => void sent.push(to) });
  const model = scriptedModel(({ messages }) =>
    messages.at(-1).content === "Send it."
      ? { toolCalls: [{ name: "send", args: { to: /\[EMAIL_\w+\]/.exec(JSON.stringify(messages))[0] } }] }
      : "OK.",
  );
  const policies = { input: [policy({ name: "emails", rule: rules.email(), action: "anonymize" })] };
  const runtime = await start({ agents: [agent({ name: "desk", model, tools: [send], policies })], store });
  return { runtime, sent, say: (text) => runtime.run("desk", text, { userId: "a", sessionId: "s" }) };
}

describe.each(durableStores())("on $name", ({ make }) => {
  test("a deleted run's words leave the store with its child, its turn and its cached answer", async () => {
    const { store, contents } = make();
    const [{ runtime, ask, said }, other] = [await office({ store }), await office({ store })];
    const key = { userId: "a", sessionId: "s" };
    const { id } = await ask(`marzipan ${"filler ".repeat(5000)} marzipan`, key);
    await ask("nougat", key);
    expect(await other.said(key)).toHaveLength(2);
    expect(await contents()).toContain("marzipan");

    expect(await runtime.forget.run(id)).toEqual({ deleted: [id, expect.any(String)], kept: [] });
    expect(await contents()).not.toContain("marzipan");
    expect([await said(key), await other.said(key)]).toEqual([["nougat"], ["nougat"]]);
    expect((await runtime.list()).runs).toHaveLength(2);
    expect(await runtime.forget.run(id)).toEqual({ deleted: [], kept: [] });
  });

  test("what a run put in its session's state and metadata goes with it, and earlier values come back", async () => {
    const { store, contents } = make();
    const note = tool({
      name: "note",
      inputSchema: z.object({ sweet: z.string() }),
      execute({ sweet }, { state }) {
        Object.assign(state, { likes: sweet, [sweet]: true });
        if (sweet === "marzipan") delete state.nougat;
      },
    });
    const model = scriptedModel(({ messages }) =>
      messages.at(-1).role === "user"
        ? { toolCalls: [{ name: "note", args: { sweet: messages.at(-1).content } }] }
        : "Noted.",
    );
    const runtime = await start({ agents: [agent({ name: "desk", model, tools: [note] })], store });
    const key = { userId: "a", sessionId: "s" };
    await runtime.run("desk", "nougat", key);
    const { id } = await runtime.run("desk", "marzipan", { ...key, metadata: { about: "marzipan" } });

    await runtime.forget.run(id);
    expect(await runtime.sessions.get(key)).toEqual({ state: { likes: "nougat" }, metadata: {}, queue: [] });
    expect(await contents()).not.toContain("marzipan");
  });

  test("a placeholder's value stays for as long as a turn has the placeholder, and no longer", async () => {
    const { store, contents } = make();
    const { runtime, say, sent } = await mailRoom(store);
    const first = await say("I am ada@example.com, and was old@example.com");
    const second = await say("Write to ada@example.com");
    await say("Hello.");

    await runtime.forget.run(first.id);
    expect(await contents()).not.toContain("old@example.com");
    const third = await say("Send it.");
    await runtime.resume(third.id, { [third.pending[0].id]: { approve: true } });
    expect(sent).toEqual(["ada@example.com"]);

    for (const { id } of [second, third]) await runtime.forget.run(id);
    expect(await contents()).not.toContain("ada@example.com");
  });

  test("a pruned id gives a clear error, and never starts a second run", async () => {
    const { runtime, ask, model } = await office({ store: make().store });
    await ask("hello", { id: "order-7" });
    await runtime.prune({ olderThanMs: 0 });
    const asked = model.requests.length;

    await expect(ask("hello", { id: "order-7" })).rejects.toMatchObject(PRUNED);
    for (const call of ["get", "wait", "cancel", "resume", "fork"])
      await expect(runtime[call]("order-7")).rejects.toMatchObject(PRUNED);
    await expect(collect(runtime.events("order-7"))).rejects.toMatchObject(PRUNED);
    expect(model.requests).toHaveLength(asked);
  });

  test("forgetting a user reaches runs, sessions and both caches, and nobody else's", async () => {
    const { store, contents } = make();
    const { runtime, ask, lookUp } = await office({ store });
    await ask("look marzipan", { userId: "a", sessionId: "s", metadata: { likes: "marzipan" } });
    await ask("look nougat", { userId: "b", sessionId: "s" });
    const before = await runtime.forget.user("a", { dryRun: true });
    expect(await contents()).toContain("marzipan");

    expect(await runtime.forget.user("a")).toEqual(before);
    expect(await contents()).not.toContain("marzipan");
    expect(await contents()).toContain("nougat");
    await ask("look again", { userId: "b" });
    expect(lookUp).toHaveBeenCalledTimes(2);
    await ask("look again", { userId: "a" });
    expect(lookUp).toHaveBeenCalledTimes(3);
  });

  test("an unfinished tree stays whole, its ended child too, and can go on", async () => {
    const { runtime, ask, said } = await office({ store: make().store });
    const key = { userId: "a", sessionId: "s" };
    await ask("hello", key);
    const { id, pending } = await ask("pay", key);
    const kept = [{ id, reason: "it is PAUSED" }];

    expect((await runtime.forget.session(key)).kept).toEqual(kept);
    expect(await runtime.prune({ olderThanMs: 0 })).toEqual({ deleted: [], kept });
    const [child] = (await runtime.list({ agent: "clerk" })).runs;
    expect((await runtime.forget.run(child.id)).kept[0].reason).toContain(`a part of run "${id}"`);
    expect((await runtime.resume(id, { [pending[0].id]: { approve: true } })).output).toBe("Done pay");
    expect(await said(key)).toEqual(["pay"]);
  });

  test("memories go with their run, session or user, from every runtime's index, but not with age", async () => {
    const { store, contents } = make();
    const desk = agent({ name: "desk", model: scriptedModel(() => "Hi."), memory: { model: memoryClerk() } });
    const [runtime, other] = [await start({ agents: [desk], store }), await start({ agents: [desk], store })];
    for (const sweet of ["marzipan", "nougat", "toffee"]) {
      await runtime.run(desk, `memory<Likes ${sweet}>`, { id: sweet[0], userId: "a", sessionId: sweet[0] });
      await runtime.memory.settled(sweet[0]);
    }
    const found = async () =>
      (await other.memory.search({ agent: "desk", userId: "a" }, "likes")).map(({ text }) => text).sort();
    expect(await found()).toHaveLength(3);

    await runtime.forget.run("m");
    expect(await contents()).not.toContain("marzipan");
    await runtime.prune({ olderThanMs: 0 });
    expect(await found()).toEqual(["Likes nougat", "Likes toffee"]);
    await runtime.forget.session({ userId: "a", sessionId: "n" });
    expect(await found()).toEqual(["Likes toffee"]);
    await runtime.forget.user("a");
    expect(await found()).toEqual([]);
    expect(await contents()).not.toMatch(/nougat|toffee/);
  });

  test("a run stays until its fork has ended", async () => {
    const { runtime, ask } = await office({ store: make().store });
    const { id } = await ask("pay");
    await runtime.cancel(id);
    const fork = await runtime.fork(id);
    expect((await runtime.forget.run(id)).kept).toEqual([{ id, reason: `its fork "${fork.id}" has not ended` }]);
    await runtime.cancel(fork.id);
    expect((await runtime.forget.run(id)).deleted).toContain(id);
  });
});

test("retentionMs deletes runs that ended long enough ago, over many pages", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers());
  const { runtime, ask } = await office({ retentionMs: 100_000, pruneIntervalMs: 10 });
  for (let n = 0; n < 120; n++) await ask(`old ${n}`);
  vi.advanceTimersByTime(60_000);
  for (let n = 0; n < 70; n++) await ask(`new ${n}`);
  vi.advanceTimersByTime(60_000);
  await vi.waitFor(async () => expect((await runtime.list({ limit: 1000 })).runs).toHaveLength(140), {
    timeout: 10_000,
  });
});

test("a run with placeholders stays while a later turn may still use them", async () => {
  const { runtime, say, sent } = await mailRoom(memoryStore());
  const first = await say("I am ada@example.com");
  const { id, pending } = await say("Send it.");
  expect((await runtime.forget.run(first.id)).kept).toEqual([{ id: first.id, reason: expect.stringContaining(id) }]);
  await runtime.resume(id, { [pending[0].id]: { approve: true } });
  expect(sent).toEqual(["ada@example.com"]);
  expect((await runtime.forget.run(first.id)).deleted).toEqual([first.id]);
});

test("retention leaves a live session's state as it is, and forgetting the session does not", async () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers());
  const { runtime, ask } = await office();
  const key = { sessionId: "s" };
  await ask("count", key);
  vi.advanceTimersByTime(60_000);
  await ask("pay", key);

  expect((await runtime.prune({ olderThanMs: 30_000 })).deleted).toHaveLength(2);
  expect((await runtime.sessions.get(key)).state).toEqual({ count: 1 });
  expect((await runtime.forget.session(key)).kept).toHaveLength(1);
  expect((await runtime.sessions.get(key)).state).toEqual({});
});

/** A store that notes which runs are read, and how many at once. */
function watched() {
  const inner = memoryStore();
  const seen = { ids: new Set<string>(), now: 0, most: 0 };
  async function open(options) {
    const connection = await inner.open(options);
    const read = connection.read.bind(connection);
    connection.read = (id, head) => {
      seen.ids.add(id);
      seen.most = Math.max(seen.most, ++seen.now);
      return read(id, head).finally(() => seen.now--);
    };
    return connection;
  }
  return { store: { open }, seen };
}

test.each([{ userId: "me" }, {}])("forgetting a run of %o reads no other user's runs", async (whose) => {
  const { store, seen } = watched();
  const { runtime, ask } = await office({ store });
  const other = await ask("pay", { userId: "other" });
  const { id } = await ask("hello", whose);
  seen.ids.clear();
  expect((await runtime.forget.run(id)).deleted).toContain(id);
  expect(seen.ids).not.toContain(other.id);
});

test("pruning reads one journal at a time, since each may be as large as the heap allows", async () => {
  const { store, seen } = watched();
  const writer = await office({ store });
  for (let n = 0; n < 6; n++) await writer.ask(n % 2 ? "pay" : "hello", { userId: `${n}`, sessionId: "s" });
  await writer.runtime.close();
  const runtime = await start({ store });
  seen.most = 0;
  expect((await runtime.prune({ olderThanMs: 0 })).deleted).toHaveLength(6);
  expect(seen.most).toBe(1);
});

test("on a full disk, prune says what it has deleted, and a later call does the rest", async () => {
  const world = ledgerWorld();
  const before = await world.here();
  const ids = Array.from({ length: 12 }, (_, n) => `r${n}`);
  for (const id of ids) await before.run("desk", "lookup", { id, metadata: { scan: "x".repeat(100_000) } });
  await before.close();

  const cramped = await world.elsewhere({}, { maxFileBytes: 512 * 1024 });
  const { code, message, deleted } = await cramped.call("prune");
  await cramped.kill();
  expect(code).toBe("STORE_FAILED");
  expect(deleted.length).toBeGreaterThan(0);
  expect(message).toContain(`Runs deleted so far: ${deleted.length}.`);
  const rest = await (await world.here()).prune({ olderThanMs: 0 });
  expect([...deleted, ...rest.deleted].sort()).toEqual(ids.sort());
});

test("whichever turns are forgotten, the others stay, with the state that the last of them left", async () => {
  const property = fc.asyncProperty(fc.shuffledSubarray([0, 1, 2, 3], { minLength: 1 }), async (order) => {
    const { runtime, ask, said } = await office({ store: memoryStore() });
    const key = { sessionId: "s" };
    let left = [0, 1, 2, 3];
    for (const n of left) await ask(`count ${n}`, { ...key, id: `r${n}` });
    for (const n of order) {
      await runtime.forget.run(`r${n}`);
      left = left.filter((other) => other !== n);
      expect(await said(key)).toEqual(left.map((other) => `count ${other}`));
      expect((await runtime.sessions.get(key)).state).toEqual(left.length > 0 ? { count: left.at(-1) + 1 } : {});
    }
  });
  await fc.assert(property, { seed: 6, numRuns: 20 });
});

test("a missing user, age or run is an error, and deletes nothing", async () => {
  const { runtime, ask } = await office();
  await ask("hello");
  for (const call of [() => runtime.forget.user(), () => runtime.forget.session({}), () => runtime.prune()])
    await expect(call()).rejects.toMatchObject({ code: "INVALID_OPTION" });
  await expect(runtime.forget.run("none")).rejects.toMatchObject({ code: "UNKNOWN_RUN" });
  expect((await runtime.list()).runs).toHaveLength(2);
});

test("troupe prune has a dry run, and says what it kept", async () => {
  const script = `(({ messages }) => messages[0].content === "pay" ? paying(1) : "Hi.")`;
  const { troupe } = project({ "desk.mjs": agentFile(script, "needsApproval: true") });
  await troupe("run", "desk.mjs", "hello", "--id", "done");
  await troupe("run", "desk.mjs", "pay", "--id", "open", "--user", "a");

  expect(await troupe("prune", "--older-than", "30")).toMatchObject({ code: 2 });
  expect((await troupe("prune", "--older-than", "0s", "--dry-run")).stdout).toBe(
    "done\nWould delete 1 run.\nKept open: it is PAUSED.\n",
  );
  expect(await troupe("prune", "--user", "a")).toMatchObject({ code: 1 });
  expect(JSON.parse((await troupe("prune", "--run", "done", "--json")).stdout)).toEqual({
    deleted: ["done"],
    kept: [],
  });
}, 60_000);

test("a summary goes with a turn that it covers", async () => {
  const summaryModel = scriptedModel((request) =>
    summaryOf(textIn(request).includes("marzipan") ? "Likes marzipan." : "Little."),
  );
  const { model, runtime, say } = await chatting(readsOnce(60), { contextBudget: 1000, summaryModel });
  const { id } = await say("I like marzipan.");
  await vi.waitFor(async () => {
    await say("More.");
    expect(textIn(model.requests.at(-1))).toContain("Likes marzipan.");
  }, 10_000);

  await runtime.forget.run(id);
  expect((await say("More.")).status).toBe("SUCCEEDED");
  expect(textIn(model.requests.at(-1))).not.toContain("marzipan");
});
