import { agent, graph, workflow } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { offered, project } from "../support/cli.ts";
import { refusal, served } from "../support/http.ts";
import { sharedNatsServer } from "../support/nats-server.ts";
import { asking, plainClient, remote, startOn } from "../support/transport.ts";
import { DAY, ended, pausedOn, waitsOf } from "../support/workflows.ts";
import { collect, start } from "../support/world.ts";

const newPlace = sharedNatsServer();

const order = workflow({
  name: "order",
  async run(_, context) {
    await context.step("invoice", () => "sent");
    return (await context.receive("paid", { timeoutMs: DAY })).data;
  },
});

describe("over HTTP", () => {
  test("only the operator and the scope runs:signal can signal, and a signal shows nothing of the run", async () => {
    const users = { ann: [], boss: ["runs:approve"], hook: ["runs:signal"] };
    const authenticate = (request) => {
      const userId = request.headers.get("authorization").slice("Bearer ".length);
      return { userId, scopes: users[userId] };
    };
    const { runtime, ann, boss, operator, as } = await served([order], { authenticate });
    const { pending } = (await ann.run({ id: "o" })).body;
    expect(pending).toMatchObject([{ kind: "signal", tool: "paid", wakeAt: expect.any(String) }]);
    const paid = { name: "paid", data: 42, key: "k" };

    for (const who of [ann, boss]) {
      for (const id of ["o", "none"])
        expect(await who.post(`/v1/runs/${id}/signal`, paid)).toMatchObject(refusal(403, "FORBIDDEN"));
      const answered = await who.post("/v1/runs/o/resume", { answers: { [pending[0].id]: { values: 1 } } });
      expect(answered.status).toBe(400);
    }
    expect((await boss.get("/v1/runs?status=PAUSED")).body.runs).toEqual([]);
    await pausedOn(runtime, "o", ["signal paid"]);

    expect(await as("hook").post("/v1/runs/o/signal", paid)).toEqual({
      status: 200,
      body: { id: "o", signalled: true },
    });
    expect(await as("hook").get("/v1/runs/o")).toMatchObject(refusal(404, "UNKNOWN_RUN"));
    expect((await ann.get("/v1/runs/o/wait?until=ended")).body.output).toBe(42);
    expect((await operator.post("/v1/runs/o/signal", paid)).status).toBe(200);
    expect(await operator.post("/v1/runs/o/signal", { name: "paid" })).toMatchObject(refusal(409, "RUN_ENDED"));
    expect(await operator.post("/v1/runs/none/signal", paid)).toMatchObject(refusal(404, "UNKNOWN_RUN"));
    expect(await operator.post("/v1/runs/o/signal", {})).toMatchObject(refusal(400, "INVALID_REQUEST"));
  });

  test("chat and MCP clients are told what the run waits for, and not to answer it", async () => {
    const { operator } = await served([order]);
    const chat = await operator.post("/v1/chat/completions", {
      model: "order",
      messages: [{ role: "user", content: "7" }],
    });
    const call = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "order", arguments: { input: "7" } } };
    const headers = { accept: "application/json, text/event-stream", "content-type": "application/json" };
    const mcp = await operator.send("/mcp", { method: "POST", headers, body: JSON.stringify(call) });
    for (const text of [chat.body.choices[0].message.content, await mcp.text()]) {
      expect(text).toMatch(/paid waits for a signal, until \d{4}-.*It needs no answer/s);
      expect(text).not.toContain("inbox");
    }
  });
});

test("under the command line a task reaches the file's other exports, whatever is wrong with those it does not use", async () => {
  const { troupe } = project({
    "flow.mjs": `
import { agent, graph, remoteAgent } from "troupe";
import { scriptedModel } from "troupe/testing";
export const clerk = agent({ name: "clerk", model: scriptedModel(["Noted."]) });
export const keyless = agent({ name: "keyless", model: "groq/none" });
export const far = remoteAgent({ name: "far" });
const execute = async (_, context) => (await context.run(clerk, "Ordered.")).output;
export default graph({ name: "flow", tasks: { note: { execute } }, merge: ({ note }) => note });`,
  });
  expect(await troupe("run", "flow.mjs", "Go")).toMatchObject({ code: 0, stdout: "Noted.\n" });
});

test("the command line runs a workflow, says what it waits for, and signals it", async () => {
  const { troupe, shell } = project({
    "order.mjs": `
import { agent, workflow } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";
export const clerk = agent({ name: "clerk", model: scriptedModel(["Noted."]) });
export default workflow({
  name: "order",
  inputSchema: z.object({ id: z.int() }),
  async run({ id }, context) {
    await context.step("invoice 1/2", () => id);
    await context.run(clerk, "Ordered.", { key: "note" });
    const { data } = await context.receive("paid");
    await context.run(clerk, "Paid.", { key: "thank" });
    if (data.cents > 100) await context.sleep("cool-off", new Date("2033-01-01T00:00:00Z"));
    return id + data.cents;
  },
});`,
  });
  const [notJson, paused] = [
    await troupe("run", "order.mjs", "seven"),
    await troupe("run", "order.mjs", '{"id":7}', "--id", "a"),
  ];
  expect(notJson).toMatchObject({ code: 2, stderr: expect.stringContaining('The input of "order" must be JSON') });
  expect(paused.code).toBe(3);
  expect(paused.stderr).toMatch(/✓ task invoice 1\/2 .*Waiting for a signal: paid\n.* worker order.mjs/s);

  expect((await troupe("signal", "a", "paid", "{")).code).toBe(2);
  const sent = await shell(`${offered(paused.stderr, "To send it, with any data as JSON")} '{"cents":500}'`);
  expect(sent).toMatchObject({ code: 0, stdout: "Run a has the signal.\n" });
  expect((await troupe("resume", "order.mjs", "a")).code).toBe(3);
  const { stdout } = await troupe("show", "a");
  expect(stdout).toMatch(/invoice 1\/2 succeeded\s+note succeeded\s+thank succeeded/);
  expect(stdout).toContain("Sleeping: cool-off, until 2033-01-01T00:00:00.000Z");
});

const PLACES = {
  async local(callee, around) {
    return start({ agents: [...around(callee), callee] });
  },
  async remote(callee, around) {
    const place = newPlace();
    await startOn(place, [callee]);
    const stub = remote(callee.name);
    return startOn(place, [...around(stub), stub]);
  },
};

describe.each(Object.entries(PLACES))("a %s workflow", (_, setUp) => {
  const patient = workflow({
    name: "patient",
    async run(_, context) {
      await context.sleep("nap", 50);
      const { data } = await context.receive("go");
      return `${data} ${(await context.approve("ship")).approve}`;
    },
  });
  const PARENTS = {
    "a root": [() => [], "patient", "now true"],
    "a sub-agent": [(callee) => [asking(callee)], "desk", "Heard: now true"],
    "a graph's task": [
      (callee) => [graph({ name: "flow", tasks: { one: { agent: callee } }, merge: ({ one }) => one })],
      "flow",
      "now true",
    ],
  };

  test.each(Object.entries(PARENTS))(
    "sleeps, hears a signal and asks for approval as %s",
    async (_, [around, root, output]) => {
      const runtime = await setUp(patient, around);
      const { id } = await runtime.run(root, "Go");
      await pausedOn(runtime, id, ["signal go"]);
      await runtime.signal(id, "go", "now");
      const { pending } = await pausedOn(runtime, id, ["approval ship"]);
      expect(await runtime.resume(id, { [pending[0].id]: { approve: true } })).toMatchObject({ output });
    },
  );

  test("leaves its parent a signal that it has stopped waiting for", async () => {
    const racer = workflow({
      name: "racer",
      async run(_, context) {
        await Promise.race([context.receive("go"), context.sleep("nap", 50)]);
        await context.receive("done");
      },
    });
    const parent = (callee) =>
      workflow({
        name: "parent",
        async run(_, context) {
          await context.run(callee, "Go");
          return (await context.receive("go")).data;
        },
      });
    const runtime = await setUp(racer, (callee) => [parent(callee)]);
    const { id } = await runtime.run("parent", "Go");
    await pausedOn(runtime, id, ["signal done"]);
    await runtime.signal(id, "go", 1);
    await runtime.signal(id, "done");
    expect(await ended(runtime, id)).toMatchObject({ output: 1 });
  });

  test("hands back the one of two signals that lost its race", async () => {
    const racer = workflow({
      name: "racer",
      run: async (_, context) => (await Promise.race([context.receive("a"), context.receive("b")])).data,
    });
    const parent = (callee) =>
      workflow({
        name: "parent",
        async run(_, context) {
          await context.receive("begin");
          const { output } = await context.run(callee, "Go");
          return [output, (await context.receive(output === "a" ? "b" : "a")).data].sort();
        },
      });
    const runtime = await setUp(racer, (callee) => [parent(callee)]);
    const { id } = await runtime.run("parent", "Go");
    for (const name of ["a", "b", "begin"]) await runtime.signal(id, name, name);
    expect(await ended(runtime, id)).toMatchObject({ output: ["a", "b"] });
  });
});

test("a plain NATS client signals the runs of one agent, and no other's", async () => {
  const place = newPlace();
  const runtime = await startOn(place, [order, agent({ name: "other", model: scriptedModel(["Hi"]) })]);
  const { ask } = await plainClient(place);
  expect(waitsOf(await ask("order.run", { id: "o", input: "7" }))).toEqual(["signal paid"]);
  expect(await ask("other.signal", { id: "o", name: "paid", data: 1 })).toMatchObject({
    error: { code: "UNKNOWN_RUN" },
  });
  expect(await ask("order.signal", { id: "o", name: "paid", data: 2 })).toEqual({ id: "o", signalled: true });
  expect(await ended(runtime, "o")).toMatchObject({ output: 2 });
});

test("notify tells of an approval and the end, and of no sleep or signal", async () => {
  const flow = workflow({
    name: "flow",
    async run(_, context) {
      await context.sleep("nap", 20);
      await context.receive("go");
      await Promise.all([context.approve("ship"), context.receive("more")]);
    },
  });
  const notices = [];
  const runtime = await start({ agents: [flow], notify: ({ type, run }) => notices.push([type, ...waitsOf(run)]) });
  const { id } = await runtime.run(flow, "Go");
  await pausedOn(runtime, id, ["signal go"]);
  await runtime.signal(id, "go");
  await pausedOn(runtime, id, ["approval ship", "signal more"]);
  await runtime.signal(id, "more");
  const { pending } = await pausedOn(runtime, id, ["approval ship"]);
  await runtime.resume(id, { [pending[0].id]: { approve: true } });
  await vi.waitFor(() => expect(notices).toEqual([["waiting", "approval ship", "signal more"], ["ended"]]));
});

test("tasks, events and inspectTask know a step by the name that it was given", async () => {
  const helper = agent({ name: "helper", model: scriptedModel(() => "Hi") });
  const flow = workflow({
    name: "flow",
    inputSchema: z.string(),
    async run(_, context) {
      await context.step("100% of a/b[0]", () => 7);
      await context.step("workflow", () => {});
      await context.run(helper, "Go", { key: "ask #2" });
      await context.run(helper, "Go");
      await context.spawn(helper, "Go");
    },
  });
  const runtime = await start({ agents: [flow, helper] });
  const { id, tasks } = await runtime.run(flow, "Go");
  const names = ["100% of a/b[0]", "workflow", "ask #2", "run #1", "spawn #1"];
  expect(tasks.map(({ name }) => name)).toEqual(names);
  const events = await collect(runtime.events(id));
  for (const type of ["task.started", "task.finished"])
    expect(events.filter((event) => event.type === type).map(({ task }) => task)).toEqual(names);
  const reports = await Promise.all(names.slice(0, 3).map((name) => runtime.inspectTask(id, name)));
  expect(reports).toMatchObject([{ output: 7 }, { output: undefined }, { output: { output: "Hi" } }]);
  await expect(runtime.inspectTask(id, "none")).rejects.toMatchObject({ code: "UNKNOWN_TASK" });
  await expect(runtime.rerunTask(id, "workflow")).rejects.toThrow("Fork it");
});
