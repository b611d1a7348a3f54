import { agent, graph, memoryStore, policy, rules, TroupeError, tool, workflow } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { durableStores } from "../support/each-store.ts";
import { refusal, served } from "../support/http.ts";
import { gate, start } from "../support/world.ts";

const inputSchema = z.object({ cents: z.int() });

/** An agent that asks to pay each of these amounts at once. */
function paying(execute, amounts = [6500], options = {}) {
  const pay = tool({ name: "pay", inputSchema, needsApproval: true, execute, ...options });
  const toolCalls = amounts.map((cents) => ({ name: "pay", args: { cents } }));
  return agent({ name: "desk", tools: [pay], model: scriptedModel([{ toolCalls }, "Done."]) });
}

test("decisions say who answered what and what came of it, and an approver reads them without the results", async () => {
  const desk = paying(
    ({ cents }) => (cents === 3000 ? "paid to ann" : Promise.reject(new TroupeError("TOOL_FAILED", "Declined"))),
    [1, 2, 3],
  );
  const team = graph({ name: "team", tasks: { ask: { agent: desk } } });
  const { runtime, ann, bob, boss } = await served([team]);
  const { id, pending } = await runtime.run(team, "Pay", { userId: "ann" });
  const answers = [{ approve: true, args: { cents: 3000 } }, { approve: true }, { approve: false, reason: "A twin" }];
  await boss.post(`/v1/runs/${id}/resume`, {
    answers: Object.fromEntries(pending.map((one, n) => [one.id, answers[n]])),
  });

  const path = `/v1/runs/${id}/decisions`;
  const { body } = await ann.get(path);
  expect(body).toMatchObject({
    status: "SUCCEEDED",
    decisions: [
      {
        id: pending[0].id,
        verdict: "edited",
        by: "boss",
        args: { cents: 3000 },
        outcome: "succeeded",
        result: "paid to ann",
      },
      { verdict: "approved", args: { cents: 2 }, result: expect.stringContaining("Declined") },
      { verdict: "rejected", reason: "A twin" },
    ],
  });
  expect((await boss.get(path)).body.decisions).toEqual(body.decisions.map(({ result, ...shown }) => shown));
  expect(await bob.get(path)).toMatchObject(refusal(404, "UNKNOWN_RUN"));
});

test("an approver reads the arguments of what waits and of what they answered, and of nothing else", async () => {
  const desk = paying(() => "paid", [1, 2, 3]);
  const { runtime, boss } = await served([desk]);
  const { id, pending } = await runtime.run(desk, "Pay", { userId: "ann" });
  await runtime.resume(id, { [pending[0].id]: { approve: false, reason: "Her card is stolen" } }, { by: "cat" });
  await boss.post(`/v1/runs/${id}/resume`, { answers: { [pending[1].id]: { approve: true } } });

  const { decisions } = (await boss.get(`/v1/runs/${id}/decisions`)).body;
  expect(decisions.map(({ by, args, reason }) => [by, args, reason])).toEqual([
    ["cat", undefined, undefined],
    ["boss", { cents: 2 }, undefined],
    [undefined, { cents: 3 }, undefined],
  ]);
});

test("what a sub-agent says under its parent's policies is in none of its own routes", async () => {
  const tools = [tool({ name: "look", effect: "read", execute: () => "Found." })];
  const script = [{ text: "Ask cat@example.com", toolCalls: [{ name: "look" }] }, "It is cat@example.com"];
  const desk = agent({
    name: "desk",
    agents: [agent({ name: "helper", tools, model: scriptedModel(script) })],
    policies: { output: [policy({ name: "mail", rule: rules.email(), action: "redact" })] },
    model: scriptedModel([{ toolCalls: [{ name: "helper", args: { input: "Go" } }] }, "Done."]),
  });
  const { ann } = await served([desk]);
  const [child] = (await ann.run()).body.children;
  for (const part of ["/events", "/parts", "/messages"]) {
    const text = await (await ann.send(`/v1/runs/${child.id}${part}`)).text();
    expect(text).toContain("Found.");
    expect(text).not.toContain("cat@");
  }
});

test("a fork, a steering message and a signal that are sent again with their Idempotency-Key count once", async () => {
  const desk = paying(() => "paid");
  const order = workflow({
    name: "order",
    run: async (_, context) => [await context.receive("paid"), await context.receive("paid")],
  });
  const { runtime, operator } = await served([desk, order]);
  async function twice(id, action, body) {
    const init = { method: "POST", body: JSON.stringify(body), headers: { "idempotency-key": action } };
    for (const _ of [1, 2]) expect((await operator.send(`/v1/runs/${id}/${action}`, init)).status).toBe(200);
  }

  const { id, pending } = await runtime.run(desk, "Pay");
  await twice(id, "steer", { text: "Hurry" });
  await runtime.resume(id, { [pending[0].id]: { approve: true } });
  expect((await runtime.messages(id)).filter(({ content }) => content === "Hurry")).toHaveLength(1);
  await twice(id, "fork", {});
  expect((await runtime.list({ forkOf: id })).runs).toHaveLength(1);
  const waiting = await runtime.run(order, "Go");
  await twice(waiting.id, "signal", { name: "paid" });
  expect((await runtime.wait(waiting.id)).status).toBe("PAUSED");
});

test("an approved call that is cut off has an unknown outcome", async () => {
  const begun = gate();
  const desk = paying(() => new Promise(() => begun.open()));
  const { runtime, operator } = await served([desk]);
  const { id, pending } = await runtime.run(desk, "Pay");
  await runtime.resume(id, { [pending[0].id]: { approve: true } }, { wait: false });
  await begun.opened;
  await runtime.cancel(id);
  expect((await operator.get(`/v1/runs/${id}/decisions`)).body.decisions).toMatchObject([{ outcome: "unknown" }]);
});

test("an unknown outcome has the key and the time of its call, also at the root", async () => {
  const execute = vi.fn((_, { idempotencyKey }) => Promise.reject(new TroupeError("OUTCOME_UNKNOWN", idempotencyKey)));
  const team = graph({ name: "team", tasks: { ask: { agent: paying(execute, [1], { needsApproval: false }) } } });
  const { createdAt, waitingSince, pending } = await (await start({ agents: [team] })).run(team, "Pay");
  const [{ idempotencyKey, startedAt }] = pending;
  expect(idempotencyKey).toBe(execute.mock.calls[0][1].idempotencyKey);
  expect([createdAt <= startedAt, startedAt <= waitingSince]).toEqual([true, true]);
});

test("an answer to one question does not make another younger", async () => {
  const desk = paying(() => "paid", [1, 2]);
  const runtime = await start({ agents: [desk] });
  const { id, pending, updatedAt } = await runtime.run(desk, "Pay");
  await vi.waitUntil(() => Date.now() > Date.parse(updatedAt));
  const { waitingSince } = await runtime.resume(id, { [pending[0].id]: { approve: true } });
  expect(Date.parse(waitingSince)).toBeLessThanOrEqual(Date.parse(updatedAt));
  expect(await runtime.cancel(id)).not.toHaveProperty("waitingSince");
});

test("a graph or a workflow cannot be steered, before it starts, from afar or by a fork", async () => {
  const team = graph({ name: "team", tasks: { ask: { agent: paying(() => "paid") } } });
  const order = workflow({ name: "order", run: (_, context) => context.receive("paid") });
  const store = memoryStore();
  const runtime = await start({ agents: [team, order], store });
  const codeless = await start({ agents: [], store });
  const refused = { code: "INVALID_OPTION", message: expect.stringContaining("no model") };
  const later = await runtime.spawn(team, "Go", { startAt: new Date(Date.now() + 86_400_000) });
  await expect(later.steer("Hurry")).rejects.toMatchObject(refused);
  for (const runnable of [team, order]) {
    const { id } = await runtime.run(runnable, "Go");
    await expect(codeless.steer(id, "Hurry")).rejects.toMatchObject(refused);
    await runtime.cancel(id);
    await expect(runtime.fork(id, { steer: "Hurry" })).rejects.toMatchObject(refused);
  }
});

test("the conversation of an INVALID_OUTPUT run has the refused answers, unless policies should have read them", async () => {
  const options = { outputSchema: inputSchema, model: scriptedModel(["One", "Two", "Three"]) };
  const plain = agent({ name: "plain", ...options });
  const guarded = agent({
    name: "guarded",
    ...options,
    policies: { output: [policy({ name: "mail", rule: rules.email(), action: "block" })] },
  });
  const runtime = await start({ agents: [plain, guarded] });
  const said = async (one) => (await runtime.messages((await runtime.run(one, "Go")).id)).map(({ content }) => content);
  expect(await said(plain)).toEqual(["Go", "One", "Two", "Three"]);
  expect(await said(guarded)).toEqual(["Go"]);
});

test("callers are told what their scopes let them do", async () => {
  const { operator, ann, boss } = await served([paying(() => "paid")]);
  const callers = await Promise.all([operator, ann, boss].map(async (one) => (await one.get("/v1/me")).body));
  expect(callers).toMatchObject([
    { isOperator: true, approves: "all", signals: true },
    { isOperator: false, userId: "ann", approves: "none", signals: false },
    { isOperator: false, userId: "boss", approves: "all", readsUsage: false },
  ]);
});

describe.each([{ name: "memory", make: () => ({ store: memoryStore() }) }, ...durableStores()])(
  "on $name",
  ({ make }) => {
    test("a run's forks are listed, and no other run", async () => {
      const desk = agent({ name: "desk", model: scriptedModel(() => "Hello.") });
      const runtime = await start({ agents: [desk], store: make().store });
      for (const id of ["one", "two"]) await runtime.run(desk, "Go", { id });
      await runtime.fork("one", { id: "copy" });
      await runtime.fork("copy", { id: "copy-of-copy" });
      const forksOf = async (forkOf) => (await runtime.list({ forkOf })).runs.map(({ id }) => id);
      expect(await Promise.all(["one", "two", "copy"].map(forksOf))).toEqual([["copy"], [], ["copy-of-copy"]]);
    });
  },
);
