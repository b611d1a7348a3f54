import fc from "fast-check";
import { agent, graph, memoryStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { agentFile, project } from "../support/cli.ts";
import { sharedNatsServer } from "../support/nats-server.ts";
import { said, sessionDesk } from "../support/session-desk.mjs";
import { remote, startOn } from "../support/transport.ts";
import { approving } from "../support/tree.mjs";
import { gate, start } from "../support/world.ts";

const newNamespace = sharedNatsServer();
const chat = { userId: "u1", sessionId: "s1" };

async function open(agentOptions = {}, runtimeOptions = {}) {
  const [held, release] = [gate(), gate()];
  const hold = () => {
    held.open();
    return release.opened;
  };
  const { desk, model } = sessionDesk({ hold, ...agentOptions });
  const runtime = await start({ agents: [desk], ...runtimeOptions });
  return {
    runtime,
    held: held.opened,
    release: release.open,
    say: (input, options = {}) => runtime.run(desk, input, { ...chat, ...options }),
    seen: (role) => said(model.requests.at(-1).messages, role),
    state: async () => (await runtime.sessions.get(chat)).state,
  };
}

/** A memory store that shows each append to `see`, which may throw. */
function watchedStore(see) {
  const store = memoryStore();
  return {
    async open(options) {
      const connection = await store.open(options);
      const append = connection.append.bind(connection);
      connection.append = async (id, head, entries, ...rest) => {
        see(entries);
        return append(id, head, entries, ...rest);
      };
      return connection;
    },
  };
}

test("two users with one session id share neither history nor state, and a run with no session has none", async () => {
  const { say, held, release } = await open();
  const slow = say("hold:a, read");
  await held;
  await say("put:b", { userId: "u2" });
  release();

  expect((await slow).output).toBe('put a; {"last":"a","a":1}');
  expect((await say("hi", { userId: "u2" })).output).toBe("put:b; hi");
  expect((await say("hi", { userId: undefined })).output).toBe("hi");
  expect((await say("put:c, read", { sessionId: undefined })).output).toBe('put c; {"last":"c","c":1}');
});

test("a run that waits for its session holds no worker, and counts towards maxQueued", async () => {
  const { say, runtime, held, release } = await open({}, { workers: 2, slotsPerWorker: 1, maxQueued: 1 });
  const runs = [say("hold:a")];
  await held;
  runs.push(say("b"));
  expect((await say("other", { sessionId: "s2" })).output).toBe("other");
  runs.push(say("c"));
  expect((await say("d")).error.code).toBe("QUEUE_FULL");
  expect((await runtime.sessions.get(chat)).queue).toHaveLength(3);

  release();
  expect((await runs[2]).output).toBe("hold:a; b; c");
});

test("a paused run does not block its session, and goes on after the turns that passed it", async () => {
  const { say, runtime, seen } = await open();
  const { id, pending } = await say("gated:a");
  await say("meanwhile", { whenBusy: "reject" });
  expect(seen("tool")).toEqual([expect.stringContaining("waiting for approval")]);

  await runtime.resume(id, approving(pending));
  expect(seen("user")).toEqual(["meanwhile", "gated:a"]);
  await say("after");
  expect([seen("user"), seen("tool")]).toEqual([["meanwhile", "gated:a", "after"], ["put a"]]);
});

test("cancelled and failed turns say what became of them", async () => {
  const { say, runtime, seen, state } = await open();
  await runtime.cancel((await say("put:a gated:b")).id);
  await say("fail");
  await say("so?");

  expect(seen("tool")).toEqual(["put a", "This call has not been run."]);
  expect(seen("assistant").slice(1)).toEqual([expect.stringContaining("cancelled"), expect.stringContaining("failed")]);
  expect(await state()).toEqual({ last: "a", a: 1 });
});

test("history holds only what the guards let through", async () => {
  const refuse = (input) => {
    if (input === "forbidden") throw new Error(input);
    return input.replace("4242", "card");
  };
  const { say, runtime } = await open({ hooks: { pre: [refuse], post: [() => "guarded"] } });
  await say("forbidden");
  await say("my 4242");

  expect((await runtime.sessions.history(chat)).turns.map(({ messages }) => messages.map((m) => m.content))).toEqual([
    [],
    ["my card", "guarded"],
  ]);
});

test("state merges in call order, however the calls finish and across a pause", async () => {
  const { say, runtime, state } = await open();
  expect((await say("late:a put:b read")).output).toBe("put a; put b; {}");
  expect(await state()).toEqual({ last: "b", a: 1, b: 1 });

  await say("next:a next:a");
  const { id, pending } = await say("gated:c put:d");
  await say("put:d");
  await runtime.resume(id, approving(pending));
  expect(await state()).toEqual({ last: "d", a: 3, b: 1, c: 1, d: 2 });
});

test("metadata stays for later turns, and a change that throws or cannot be stored is dropped", async () => {
  const changes = {
    rename: ({ metadata }) => void delete Object.assign(metadata, { plan: metadata.tier }).tier,
    throws: ({ state }) => Object.assign(state, { x: 1 }).missing.field,
    stores: ({ state }) => void Object.assign(state, { y() {} }),
  };
  const tools = Object.entries(changes).map(([name, change]) => tool({ name, execute: (_, given) => change(given) }));
  const model = scriptedModel([{ toolCalls: tools.map(({ name }) => ({ name })) }, "Done.", "Again."]);
  const { say, runtime } = await open({ tools, model, instructions: ({ metadata }) => `Plan: ${metadata.plan}` });
  await say("a", { metadata: { tier: "gold" } });
  await say("b");

  expect(await runtime.sessions.get(chat)).toEqual({ state: {}, metadata: { plan: "gold" }, queue: [] });
  expect(model.requests[2].messages[0].content).toBe("Plan: gold");
  expect(said(model.requests[2].messages, "tool")[2]).toContain("were not kept");
});

test("a cached tool that reads state never answers from another session's", async () => {
  const mine = tool({ name: "mine", effect: "read", cache: { ttlMs: 60_000 }, execute: (_, { state }) => state.who });
  const sign = tool({ name: "sign", execute: (_, given) => void Object.assign(given.state, { who: given.sessionId }) });
  const calls = ["sign", "mine"].map((name) => ({ toolCalls: [{ name }] }));
  const model = scriptedModel([...calls, ({ messages }) => messages.at(-1).content]);
  const { say } = await open({ tools: [mine, sign], model });
  expect([(await say("a")).output, (await say("a", { sessionId: "s2" })).output]).toEqual(["s1", "s2"]);
});

test("history is read in pages, and bad requests are refused by name", async () => {
  const { say, runtime } = await open();
  for (const text of "abcde") await say(text, { id: text });
  const pages = [];
  for (let cursor: string | undefined; pages.length === 0 || cursor; ) {
    const page = await runtime.sessions.history(chat, { limit: 2, cursor });
    pages.push(page.turns.map(({ runId }) => runId).join(""));
    cursor = page.cursor;
  }

  expect(pages).toEqual(["de", "bc", "a"]);
  await expect(runtime.sessions.get({ userId: "u1" })).rejects.toThrow("sessionId");
  await expect(say("x", { sessionId: undefined, whenBusy: "reject" })).rejects.toThrow("sessionId");
  await expect(say("a", { id: "a", sessionId: "s2" })).rejects.toMatchObject({ code: "ID_CONFLICT" });
  await say("a", { id: "a" });
  expect((await runtime.sessions.history(chat)).turns).toHaveLength(5);
});

test("graphs, handoffs and forks are turns, and a child never waits for its parent's session", async () => {
  const { desk, model } = sessionDesk();
  const flow = graph({ name: "flow", tasks: { ask: { agent: desk, input: () => "inner" } } });
  const handing = scriptedModel(() => ({ toolCalls: [{ name: "transfer_to_desk" }] }));
  const runtime = await start({ agents: [flow, agent({ name: "front", model: handing, handoffs: [desk] })] });
  await runtime.run(flow, "one", chat);
  expect((await runtime.run("front", "two", chat)).output).toBe("one; two");
  const { id } = await runtime.run(desk, "put:a", chat);
  await runtime.run(desk, "put:a", chat);
  await runtime.fork(id);
  await runtime.run(desk, "last", chat);

  const { messages } = model.requests.at(-1);
  expect(said(messages, "assistant").filter(Boolean)).toEqual([
    '{"ask":"inner"}',
    "one; two",
    "put a",
    "put a",
    "put a",
  ]);
  expect(said(messages, "tool").filter((text) => text === "put a")).toHaveLength(2);
  expect((await runtime.sessions.get(chat)).state.a).toBe(2);
});

test("a read that is cut off in a child run is not said to have changed nothing", async () => {
  const { desk, model } = sessionDesk();
  const ask = tool({ name: "ask", effect: "read", execute: (_, { run }) => run(desk, "put:a, gated:b") });
  const front = agent({ name: "front", tools: [ask], model: scriptedModel([{ toolCalls: [{ name: "ask" }] }]) });
  const runtime = await start({ agents: [front, desk] });
  await runtime.cancel((await runtime.run(front, "go", chat)).id);
  await runtime.run(desk, "so?", chat);
  expect(said(model.requests.at(-1).messages, "tool")).toEqual([expect.stringContaining("has taken effect")]);
});

test("turn 200 writes no more than turn 10", async () => {
  let bytes = 0;
  const store = watchedStore((entries) => (bytes += JSON.stringify(entries).length));
  const { say } = await open({}, { store });
  const totals = [];
  for (let turn = 0; turn < 200; turn++) totals.push(await say("put:a").then(() => bytes));

  expect(totals[199]).toBeLessThan(2.1 * totals[99]);
  expect(totals[199] - totals[198]).toBeLessThan(1.1 * (totals[9] - totals[8]));
});

test.each(["turn.queued", "turn.left"])("a store that fails to write %s loses no turn", async (type) => {
  let failures = 1;
  const store = watchedStore((entries) => {
    if (entries.some((entry) => entry.type === type) && failures-- > 0) throw new Error("disk full");
  });
  const { say, runtime } = await open({}, { store });
  const first = await say("a", { id: "a" }).catch((error) => error);

  expect(first).toMatchObject(type === "turn.queued" ? { code: "STORE_FAILED" } : { output: "a" });
  await runtime.wait("a");
  expect((await say("b")).output).toBe("a; b");
});

test("any mix of turns, pauses, cancels and resumes leaves a valid history and counts each change once", async () => {
  const input = fc.constantFrom("hi", "fail", "next:n", "next:n, gated:g", "gated:g next:n, gated:g", "late:l, next:n");
  const move = fc.record({
    input,
    whenBusy: fc.constantFrom("queue", "queue", "reject", "interrupt"),
    after: fc.constantFrom("nothing", "wait", "resume", "cancel"),
  });
  const property = fc.asyncProperty(fc.array(move, { maxLength: 10 }), async (moves) => {
    const { runtime, say, state, seen } = await open();
    const follow = async ({ id }, after) => {
      if (after === "cancel") return runtime.cancel(id);
      const { pending } = await runtime.wait(id);
      // A write that an interrupt has cut off holds its repeats back, until any of them is ruled on.
      const answers = pending.map(({ id, kind }) => [id, kind === "approval" ? { approve: true } : { retry: true }]);
      if (after === "resume" && pending[0])
        await runtime.resume(id, Object.fromEntries(answers)).catch(({ code }) => expect(code).toBe("RUN_ENDED"));
    };
    const work = [];
    for (const { input, whenBusy, after } of moves) {
      work.push(follow(await runtime.spawn("desk", input, { ...chat, whenBusy }), after));
      if (after === "wait") await work.at(-1);
    }
    await Promise.all(work);

    expect((await say("end")).status).toBe("SUCCEEDED");
    expect((await state()).n ?? 0).toBe(seen("tool").filter((text) => text === "put n").length);
    const runs = (await runtime.list()).runs.filter(({ status }) => status !== "REJECTED");
    const { turns } = await runtime.sessions.history(chat);
    expect(turns.map(({ runId, status }) => runId + status).sort()).toEqual(
      runs.map(({ id, status }) => id + status).sort(),
    );
  });
  // The interrupt ends a run between its answer and its next place in the queue.
  const resumed = { input: "gated:g next:n, gated:g", whenBusy: "queue", after: "resume" };
  const examples = [[[resumed, resumed, { input: "hi", whenBusy: "interrupt", after: "nothing" }]]];
  await fc.assert(property, { seed: 6, numRuns: 100, examples });
});

test("a remote agent keeps its callers' sessions", async () => {
  const place = newNamespace();
  await startOn(place, [sessionDesk().desk]);
  const client = await startOn(place, [remote("desk")]);
  await client.run("desk", "a", chat);
  expect(await client.run("desk", "b", { ...chat, whenBusy: "reject" })).toMatchObject({ output: "a; b", ...chat });
});

test("troupe chat makes each line a turn, and troupe run goes on with its session", async () => {
  const { begin, troupe } = project({ "desk.ts": agentFile('(({ messages }) => "seen " + messages.length)') });
  const { code, stdout, stderr } = await begin("chat", "desk.ts").feed("hi\n\n".repeat(12));
  const [, session] = stderr.match(/^Session (\S+)\. .*\n$/);

  expect([code, stdout.split("\n").at(-2)]).toEqual([0, "seen 23"]);
  expect((await troupe("run", "desk.ts", "more", "--session", session)).stdout).toBe("seen 25\n");
});

test("troupe chat asks for an approval at the terminal, and then for the next message", async () => {
  const { atTerminal, ledger } = project({
    "desk.ts": agentFile('[paying(5), "Paid.", "Bye."]', "needsApproval: true"),
  });
  const { child, shows, ended } = atTerminal("chat", "desk.ts");
  for (const [prompt, keys] of [
    ["> ", "Pay\r"],
    ["[l]ater?", "a\r"],
    ["Paid.", ""],
    ["> ", "Thanks\r"],
    ["Bye.", ""],
    ["> ", "\x04"],
  ]) {
    await shows(prompt);
    child.stdin.write(keys);
  }
  await ended;
  expect(ledger()).toEqual([{ cents: 5 }]);
});
