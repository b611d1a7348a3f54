import fc from "fast-check";
import { agent, graph, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { sharedNatsServer } from "../support/nats-server.ts";
import { approve, asking, billing, remote, startOn } from "../support/transport.ts";
import { collect, gate, start, textOf } from "../support/world.ts";

const newPlace = sharedNatsServer();

/** Each gives a runtime that can call `callee`, with the agents that `around` makes of it, and the callee's own. */
const SETTINGS = {
  async local(callee, around = () => [], options = {}) {
    const runtime = await start({ agents: [callee, ...around(callee)], ...options });
    return { runtime, home: runtime };
  },
  async remote(callee, around = () => [], options = {}) {
    const place = newPlace();
    const home = await startOn(place, [callee], { scopes: ["pay"] }, options);
    const stub = remote(callee.name);
    return { runtime: await startOn(place, [stub, ...around(stub)]), home };
  },
};
const underDesk = (callee) => [asking(callee)];
const echo = graph({
  name: "echo",
  tasks: { a: { effect: "read", execute: ({ input }) => input } },
  merge: (r) => r.a,
});

/** A payment that is under way until the test lets it go. */
function slowBilling() {
  const begun = gate();
  const done = gate();
  const execute = () => {
    begun.open();
    return done.opened;
  };
  return { ...billing({ execute }), begun: begun.opened, finish: () => done.open("paid") };
}

describe.each(Object.entries(SETTINGS))("a %s agent", (_, setUp) => {
  test("runs once for one id, with its options, and refuses that id to another request", async () => {
    const { agent, ledger } = billing({ scopes: ["pay"] });
    const { runtime } = await setUp(agent);
    const options = { id: "a b.*.>", userId: "u", scopes: ["pay"], metadata: { n: 1n }, deadline: new Date(9e12) };
    const runs = await Promise.all([1, 2].map(() => runtime.run("billing", "Go", options)));
    for (const run of runs) expect(run).toMatchObject({ output: "Paid.", userId: "u", metadata: { n: 1n } });
    expect(ledger).toHaveLength(1);
    await expect(runtime.run("billing", "Other", options)).rejects.toMatchObject({ code: "ID_CONFLICT" });
    await expect(collect(runtime.stream("billing", "Other", options))).rejects.toMatchObject({ code: "ID_CONFLICT" });
    await expect(runtime.get("none")).rejects.toMatchObject({ code: "UNKNOWN_RUN" });
  });

  test("gives back any value as it was", async () => {
    const { runtime } = await setUp(echo);
    const rich = { withBigInt: true, withDate: true, withMap: true, withSet: true, withTypedArray: true };
    const values = fc.anything({ ...rich, key: fc.constantFrom("a", "b", "é") });
    const text = fc.constantFrom("\ud800", "\ufeff", "\0");
    const same = async (value, words) => {
      const input = { value, words, bytes: Buffer.from([0xff, 0xfe, 0]) };
      expect((await runtime.run("echo", input)).output).toEqual(input);
    };
    await fc.assert(fc.asyncProperty(values, text, same), { seed: 5, numRuns: 40 });
  });

  test("streams each delta, and replays the same stored events", async () => {
    const { runtime } = await setUp(billing().agent);
    const events = await collect(runtime.stream("billing", "Go"));
    expect(events.filter(({ type }) => type === "text.delta").map(({ text }) => text)).toEqual(["Pa", "id."]);
    const stored = events.filter(({ id }) => id);
    expect(await collect(runtime.events(events[0].runId))).toEqual(stored);
    expect(await collect(runtime.events(events[0].runId, { after: stored[3].id }))).toEqual(stored.slice(4));
  });

  test("pays once for two approvals at once, and records who gave them", async () => {
    const { agent, ledger } = billing({ needsApproval: true });
    const { runtime } = await setUp(agent);
    const paused = await runtime.run("billing", "Go");
    await expect(runtime.resume(paused.id, { [paused.pending[0].id]: { values: {} } })).rejects.toMatchObject({
      code: "INVALID_ANSWER",
    });
    const runs = await Promise.all([1, 2].map(() => runtime.resume(paused.id, approve(paused), { by: "approver" })));
    expect(runs.map(({ output }) => output)).toEqual(["Paid.", "Paid."]);
    expect(ledger).toHaveLength(1);
    await expect(runtime.resume(paused.id, { [paused.pending[0].id]: { approve: false } })).rejects.toMatchObject({
      code: "ALREADY_ANSWERED",
    });
    const events = await collect(runtime.events(paused.id));
    expect(events.filter(({ type }) => type === "tool.answered")).toMatchObject([{ by: "approver" }]);
  });

  test.each([
    [{ approve: true }, "SUCCEEDED"],
    [undefined, "PAUSED"],
  ])("streams with onPending answering %o", async (answer, status) => {
    const { runtime } = await setUp(billing({ needsApproval: true }).agent);
    const events = await collect(runtime.stream("billing", "Go", { onPending: () => answer }));
    expect(events.filter(({ type }) => type === "run.settled")).toEqual([events.at(-1)]);
    expect(events.at(-1).run.status).toBe(status);
  });

  test("is steered through a handle, and cancelled by a signal", async () => {
    const slow = slowBilling();
    const { runtime } = await setUp(slow.agent);
    const handle = await runtime.spawn("billing", "Go");
    await slow.begun;
    await handle.steer("Be brief.");
    const abort = new AbortController();
    const other = runtime.run("billing", "Go", { signal: abort.signal });
    abort.abort();
    expect((await other).status).toBe("CANCELLED");
    expect((await runtime.run("billing", "Go", { signal: abort.signal })).status).toBe("CANCELLED");
    slow.finish();
    expect((await handle.result()).output).toBe("Paid.");
    expect(slow.model.requests.at(-1).messages.at(-1).content).toContain("Be brief.");
  });

  test("is forked without paying again", async () => {
    const { agent, ledger } = billing();
    const { runtime } = await setUp(agent);
    const { id } = await runtime.run("billing", "Go");
    expect(await runtime.fork(id)).toMatchObject({ output: "Paid.", forkOf: { id } });
    expect(ledger).toHaveLength(1);
  });

  test("as a child, pauses flat at the root, and adds its usage", async () => {
    const { agent, ledger } = billing({ needsApproval: true });
    const { runtime } = await setUp(agent, underDesk);
    const paused = await runtime.run("desk", "Go", { userId: "u" });
    expect(paused.pending).toMatchObject([{ tool: "pay", path: ["desk", "billing"] }]);
    const child = await runtime.get(paused.children[0].id);
    expect(child).toMatchObject({ parentId: paused.id, userId: "u" });
    await expect(runtime.resume(child.id, approve(child))).rejects.toThrow(/Answer its root/);
    const done = await runtime.resume(paused.id, approve(paused));
    expect(done).toMatchObject({ output: "Heard: Paid.", usage: { inputTokens: 22, own: { inputTokens: 2 } } });
    expect(ledger).toHaveLength(1);
  });

  test("as a child, is heard in its parent's stream, live and replayed", async () => {
    const { runtime } = await setUp(billing().agent, underDesk);
    const live = await collect(runtime.stream("desk", "Go"));
    const rootId = live[0].runId;
    const childs = live.filter(({ path }) => path.length === 2);
    expect(textOf(childs)).toBe("Paid.");
    expect(childs[0]).toMatchObject({ path: ["desk", "billing"], rootId });
    const order = (events) => events.filter(({ id, ownId }) => id ?? ownId).map(({ type, path }) => `${path} ${type}`);
    expect(order(await collect(runtime.events(rootId)))).toEqual(order(live));
    expect(order(live).indexOf("desk tool.finished")).toBeGreaterThan(
      order(live).lastIndexOf("desk,billing run.status"),
    );
  });

  test("as a paused child, has told all its events before its parent's stream ends, and is forked with it", async () => {
    const { agent, ledger } = billing({ needsApproval: true });
    const { runtime } = await setUp(agent, underDesk);
    const events = await collect(runtime.stream("desk", "Go"));
    expect(events.findLast(({ path }) => path.length === 2)).toMatchObject({ status: "PAUSED" });
    await runtime.cancel(events[0].runId);
    const fork = await runtime.fork(events[0].runId);
    expect((await runtime.get(fork.children[0].id)).forkOf).toBeDefined();
    expect((await runtime.resume(fork.id, approve(fork))).output).toBe("Heard: Paid.");
    expect(ledger).toHaveLength(1);
  });

  test("as a child, is cancelled with its parent, which lists the write under way", async () => {
    const slow = slowBilling();
    const { runtime, home } = await setUp(slow.agent, underDesk);
    const { id } = await runtime.spawn("desk", "Go");
    await slow.begun;
    const run = await runtime.cancel(id);
    expect(run).toMatchObject({ status: "CANCELLED", unknownEffects: [{ tool: "pay" }] });
    expect((await home.get(run.children[0].id)).status).toBe("CANCELLED");
    slow.finish();
  });

  test("as a task that loses a race, first finishes its write", async () => {
    const slow = slowBilling();
    const race = (callee) => [
      graph({
        name: "race",
        tasks: {
          quick: { effect: "read", execute: () => slow.begun },
          slow: { agent: callee, input: () => "Go" },
          first: { afterAny: ["quick", "slow"], execute: () => void setTimeout(slow.finish, 300) },
        },
      }),
    ];
    const { runtime, home } = await setUp(slow.agent, race);
    const run = await runtime.run("race", "Go");
    expect(run).toMatchObject({ status: "SUCCEEDED", unknownEffects: [] });
    expect(await home.get(run.children[0].id)).toMatchObject({ status: "CANCELLED", unknownEffects: [] });
  });

  test("after a handoff, reads the conversation, is steered and speaks for the run", async () => {
    const slow = slowBilling();
    const handing = (callee) => [
      agent({
        name: "desk",
        handoffs: [callee],
        model: scriptedModel([{ toolCalls: [{ name: "transfer_to_billing" }] }]),
      }),
    ];
    const { runtime } = await setUp(slow.agent, handing);
    const attachments = [{ mediaType: "image/png", data: new Uint8Array([0xff, 0xfe]) }];
    const events = collect(runtime.stream("desk", "Refund 7", { id: "root", attachments }));
    await slow.begun;
    await runtime.steer("root", "Be brief.");
    slow.finish();
    expect(textOf((await events).filter(({ runId }) => runId === "root"))).toBe("Paid.");
    const { messages } = slow.model.requests.at(-1);
    expect(messages[0].content).toMatchObject([{ text: "Refund 7" }, attachments[0]]);
    expect(messages.at(-1).content).toContain("Be brief.");
  });

  test("after a handoff, sees the files in earlier results, and its reasoning is heard", async () => {
    const shot = { mediaType: "image/png", data: new Uint8Array([0xff, 0xfe]) };
    const model = scriptedModel(() => ({ reasoning: "It is torn.", text: "Refunded." }));
    const tools = [tool({ name: "look", effect: "read", execute: () => shot })];
    const script = [{ toolCalls: [{ name: "look" }] }, { toolCalls: [{ name: "transfer_to_billing" }] }];
    const { runtime } = await setUp(agent({ name: "billing", model }), (callee) => [
      agent({ name: "desk", tools, handoffs: [callee], model: scriptedModel(script) }),
    ]);
    const events = await collect(runtime.stream("desk", "Refund 7", { id: "root" }));

    expect(model.requests[0].messages.find(({ role }) => role === "tool").attachments).toEqual([shot]);
    expect(events).toContainEqual(
      expect.objectContaining({ runId: "root", type: "reasoning.delta", text: "It is torn." }),
    );
  });

  test("as a child, is bound by its parent's budget", async () => {
    const { runtime, home } = await setUp(billing().agent, underDesk);
    const { children } = await runtime.run("desk", "Go", { budget: { modelCalls: 2 } });
    expect((await home.get(children[0].id)).error.code).toBe("BUDGET_EXCEEDED");
  });

  test("as a child, counts its ancestors towards the depth limit", async () => {
    const { runtime } = await setUp(asking(billing().agent, { name: "middle" }), underDesk, { maxDepth: 1 });
    expect((await runtime.run("desk", "Go")).error).toMatchObject({
      code: "DEPTH_LIMIT",
      message: expect.stringContaining("desk → middle → billing"),
    });
  });

  test("is run from a tool, with an input and an output of several megabytes", async () => {
    const big = "é".repeat(2_000_000);
    const execute = vi.fn(async (_, { run }) => (await run("echo", big)).output === big);
    const check = tool({ name: "check", description: "Check.", inputSchema: z.object({}), execute, stopsRun: true });
    const desk = agent({ name: "desk", tools: [check], model: scriptedModel([{ toolCalls: [{ name: "check" }] }]) });
    const { runtime } = await setUp(echo, () => [desk]);
    expect((await runtime.run("desk", "Go")).output).toBe(true);
    expect((await collect(runtime.stream("echo", big))).at(-1).run.output === big).toBe(true);
  });
});

test("a caller's history reaches a remote agent, streamed or not", async () => {
  const model = scriptedModel(({ messages }) => messages.map(({ content }) => content).join());
  const { runtime } = await SETTINGS.remote(agent({ name: "parrot", model }));
  const history = [{ role: "user", content: "One" }];
  expect((await runtime.run("parrot", "Two", { history })).output).toBe("One,Two");
  expect(textOf(await collect(runtime.stream("parrot", "Two", { history })))).toBe("One,Two");
});
