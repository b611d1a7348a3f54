import { get } from "node:http";
import { Validator } from "@cfworker/json-schema";
import fc from "fast-check";
import { Hono } from "hono";
import { agent, graph, policy, tool } from "troupe";
import { createApp, serve } from "troupe/server";
import { scriptedModel } from "troupe/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { agentFile, project } from "../support/cli.ts";
import { payDesk } from "../support/desk.ts";
import { eventsOf, refusal, served } from "../support/http.ts";
import { gate, start, textOf } from "../support/world.ts";

const greeter = (options = {}) => agent({ name: "greeter", model: scriptedModel(() => "Hello."), ...options });
const calling = (name, args = {}) =>
  scriptedModel(({ messages }) => (messages.at(-1).role === "tool" ? "Done." : { toolCalls: [{ name, args }] }));
const refunds = () => payDesk(calling("pay", { order: "7" }), { needsApproval: true });
const using = (execute) =>
  agent({ name: "user", model: calling("work"), tools: [tool({ name: "work", inputSchema: z.object({}), execute })] });

test("a customer cannot approve their own refund, an approver can, and the journal says who did", async () => {
  const { desk, paid } = refunds();
  const { ann, bob, boss } = await served([desk]);
  const { id, pending } = (await ann.run({ input: "My secret" })).body;
  const approve = (who) => who.post(`/v1/runs/${id}/resume`, { answers: { [pending[0].id]: { approve: true } } });

  expect(await approve(ann)).toMatchObject(refusal(403, "FORBIDDEN"));
  expect(await approve(bob)).toMatchObject(refusal(404, "UNKNOWN_RUN"));
  const disguised = await ann.post(`/v1/runs/${id}/resume`, { answers: { [pending[0].id]: { values: {} } } });
  expect(disguised).toMatchObject(refusal(400, "INVALID_ANSWER"));
  expect(paid).toEqual([]);

  const inbox = await boss.get("/v1/runs?status=PAUSED");
  expect(inbox.body.runs).toMatchObject([{ id, pending }]);
  const done = await approve(boss);
  expect(done.body.status).toBe("SUCCEEDED");
  expect(JSON.stringify([inbox, done])).not.toMatch(/My secret|Done\./);
  expect(paid).toHaveLength(1);
  expect(await ann.events(id)).toContainEqual(expect.objectContaining({ type: "tool.answered", by: "boss" }));
});

test("another user's run does not exist, and its id cannot be joined", async () => {
  const { ann, bob, operator } = await served([greeter()]);
  await ann.run({ id: "a/1" });
  for (const path of ["", "/events", "/messages", "/tasks/x"])
    expect(await bob.get(`/v1/runs/a%2F1${path}`)).toMatchObject(refusal(404, "UNKNOWN_RUN"));
  for (const [path, body] of Object.entries({ cancel: {}, resume: {}, fork: {}, steer: { text: "x" } }))
    expect(await bob.post(`/v1/runs/a%2F1/${path}`, body)).toMatchObject(refusal(404, "UNKNOWN_RUN"));
  expect((await bob.get("/v1/runs")).body.runs).toEqual([]);
  expect(await bob.get("/v1/runs?userId=ann")).toMatchObject(refusal(403, "FORBIDDEN"));
  expect(await bob.run({ id: "a/1" })).toMatchObject(refusal(409, "ID_CONFLICT"));
  expect((await ann.run({ id: "a/1" })).body).toMatchObject({ userId: "ann", output: "Hello.", source: "http" });
  expect((await operator.get("/v1/runs/a%2F1/messages")).body.messages).toMatchObject([
    { content: "Hi" },
    { content: "Hello." },
  ]);
});

test.each([
  { userId: "bob" },
  { scopes: ["runs:approve"] },
  { priority: 1 },
  { timeoutMs: 60_001 },
  { id: "run_0123" },
])("only the operator may ask for %o", async (asked) => {
  const { ann, operator } = await served([greeter({ timeoutMs: 60_000 })]);
  expect(await ann.run(asked)).toMatchObject(refusal(403, "FORBIDDEN"));
  expect((await operator.run(asked)).body.status).toBe("SUCCEEDED");
});

test("a user may ask for less than the agent allows, but not for another model or a larger budget", async () => {
  const { desk } = payDesk(calling("pay", { order: "7" }), { budget: { modelCalls: 1 } });
  const { ann } = await served([greeter({ timeoutMs: 60_000 }), desk], { agents: ["greeter", desk] });
  expect((await ann.run({ timeoutMs: 50_000, priority: -1, scopes: [] })).body.status).toBe("SUCCEEDED");
  vi.stubEnv("OPENAI_BASE_URL", "http://127.0.0.1:1");
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(await ann.run({ model: "openai/gpt-5" })).toMatchObject(refusal(403, "FORBIDDEN"));
  expect((await ann.run({ agent: "desk", budget: { modelCalls: 9 } })).body.error.code).toBe("BUDGET_EXCEEDED");
});

test("users may start only the first agent by default, and only those in `agents` if it is given", async () => {
  const agents = [greeter(), refunds().desk];
  const { ann, operator, runtime } = await served(agents);
  expect((await ann.run()).body.status).toBe("SUCCEEDED");
  expect(await ann.run({ agent: "desk" })).toMatchObject(refusal(404, "UNKNOWN_AGENT"));
  expect((await operator.run({ agent: "desk" })).body.status).toBe("PAUSED");

  const { bob } = await served(agents, { agents: ["desk"] });
  expect((await bob.get("/v1/models")).body.data).toMatchObject([{ id: "desk" }]);
  expect(await bob.run()).toMatchObject(refusal(404, "UNKNOWN_AGENT"));
  expect(() => createApp(runtime, { token: "t", agents: ["dusk"] })).toThrow(/"dusk", and its runtime does not/);
});

test("a user cannot start, steer or cancel a sub-agent, and nobody can start a memory agent", async () => {
  const { desk } = refunds();
  const front = agent({ name: "front", agents: [desk], model: calling("desk", { input: "Pay" }) });
  const { ann, operator } = await served([front, greeter({ memory: true })], { agents: [front, "greeter"] });
  expect((await ann.get("/v1/agents")).body.agents.map(({ name }) => name)).toEqual(["front", "greeter"]);
  expect(await ann.run({ agent: "desk" })).toMatchObject(refusal(404, "UNKNOWN_AGENT"));
  const chat = await ann.post("/v1/chat/completions", { model: "desk", messages: [{ role: "user", content: "Pay" }] });
  expect(chat).toMatchObject(refusal(404, "UNKNOWN_AGENT"));
  const tools = await ann.send("/mcp", {
    method: "POST",
    headers: { accept: "application/json, text/event-stream", "content-type": "application/json" },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/list" }),
  });
  expect((await eventsOf(tools))[0].result.tools.map(({ name }) => name)).toEqual(["front", "greeter"]);
  expect((await operator.run({ agent: "desk" })).body.status).toBe("PAUSED");
  for (const who of [ann, operator])
    expect(await who.run({ agent: "greeter:memory" })).toMatchObject(refusal(404, "UNKNOWN_AGENT"));
  const [child] = (await ann.run()).body.children;
  expect(await ann.post(`/v1/runs/${child.id}/steer`, { text: "Pay more" })).toMatchObject(refusal(403, "FORBIDDEN"));
  expect(await ann.post(`/v1/runs/${child.id}/cancel`)).toMatchObject(refusal(403, "FORBIDDEN"));
  expect((await operator.post(`/v1/runs/${child.id}/cancel`)).body.status).toBe("CANCELLED");
});

test.each(["redact", "anonymize", "block"])(
  "a conversation does not show input that a policy must %s",
  async (action) => {
    const { ann } = await served([
      greeter({ policies: { input: [policy({ name: "pin", rule: /pin-\d+/, action })] } }),
    ]);
    const { id } = (await ann.run({ input: "Mine is pin-4711" })).body;
    const { messages } = (await ann.get(`/v1/runs/${id}/messages`)).body;
    expect(messages[0].role).toBe("user");
    expect(JSON.stringify(messages)).not.toContain("pin-4711");
  },
);

test("a wrong token, host or origin is refused, and a listed origin is let in", async () => {
  const { server, as, operator } = await served([greeter()], { allowedOrigins: ["https://shop.example"] });
  expect(await as("wrong").run()).toMatchObject(refusal(401, "UNAUTHENTICATED"));
  expect(await operator.get("/v1/runs", { origin: "https://other.example" })).toMatchObject(refusal(403, "FORBIDDEN"));
  const headers = { host: "other.example", authorization: `Bearer ${server.token}` };
  const reply = await new Promise((resolve) => get(`${server.url}/v1/runs`, { headers }, resolve));
  expect(reply.resume().statusCode).toBe(403);
  for (const [method, path] of [
    ["OPTIONS", "/v1/runs"],
    ["GET", "/v1/runs"],
    ["GET", "/v1/runs/none"],
  ]) {
    const { headers } = await operator.send(path, { method, headers: { origin: "https://shop.example" } });
    expect(headers.get("access-control-allow-origin")).toBe("https://shop.example");
  }
});

test("an authenticate function that throws lets nobody in, and its message stays in the server", async () => {
  const { ann } = await served([greeter()], { authenticate: () => Promise.reject(new Error("db password")) });
  const reply = await ann.run();
  expect(reply.status).toBe(500);
  expect(JSON.stringify(reply)).not.toContain("password");
});

test("a body that is malformed, too large or too deep is refused with its cause", async () => {
  const { operator } = await served([greeter()], { maxBodyBytes: 1000, maxBodyDepth: 5 });
  const post = (body) => operator.send("/v1/runs", { method: "POST", body, duplex: "half" });
  expect((await post("{")).status).toBe(400);
  expect((await post(new Blob(["x".repeat(2000)]).stream())).status).toBe(413);
  expect((await post(new Blob(['{"agent":"greeter","input":"Hi"}']).stream())).status).toBe(200);
  expect(await operator.run({ input: "x".repeat(2000) })).toMatchObject(refusal(413, "BODY_TOO_LARGE"));
  expect((await operator.run({ input: [[[[[[1]]]]]] })).body.error.message).toContain("maxBodyDepth of 5");
  expect((await operator.run({ colour: 1 })).body.error.message).toContain("colour");
  expect(await operator.get("/v1/runs?limit=x")).toMatchObject(refusal(400, "INVALID_REQUEST"));
  expect(await operator.get("/v2")).toMatchObject(refusal(404, "UNKNOWN_ROUTE"));
});

test("no value of any option makes the server fail", async () => {
  const { ann } = await served([greeter()]);
  const key = fc.constantFrom("agent", "input", "id", "sessionId", "whenBusy", "budget", "metadata", "attachments");
  const check = async (body) => void expect((await ann.run(body)).status).toBeLessThan(500);
  await fc.assert(fc.asyncProperty(fc.dictionary(key, fc.jsonValue(), { maxKeys: 2 }), check), { seed: 8 });
});

test("a stream resumes from Last-Event-ID and ends with run.settled", async () => {
  const { ann } = await served([using(() => "ok")]);
  const { id } = (await ann.run()).body;
  const all = await ann.events(id);
  expect(all.at(-1)).toMatchObject({ type: "run.settled", run: { output: "Done." } });
  const from = all.findIndex(({ type }) => type === "tool.started");
  expect(await ann.events(id, { "last-event-id": String(all[from].id) })).toEqual(all.slice(from + 1));
  expect(await ann.get(`/v1/runs/${id}/events`, { "last-event-id": "x" })).toMatchObject(
    refusal(400, "INVALID_REQUEST"),
  );
});

test("a run goes on when its clients drop, and their readers are let go", async () => {
  const [began, held] = [gate(), gate()];
  const { runtime, ann } = await served([using(() => Promise.all([began.open(), held.opened]))]);
  const opened = vi.spyOn(runtime, "events");
  const client = new AbortController();
  const body = JSON.stringify({ agent: "user", input: "Hi", id: "one" });
  const waiting = ann.send("/v1/runs", { method: "POST", body, signal: client.signal }).catch(() => {});
  await began.opened;
  await ann.send("/v1/runs/one/events", { method: "HEAD" });
  await ann.send("/v1/runs/one/events", { signal: client.signal });
  await vi.waitFor(() => expect(opened).toHaveBeenCalledTimes(1));
  const closed = vi.spyOn(opened.mock.results[0].value, "return");
  client.abort();
  await waiting;
  await vi.waitFor(() => expect(closed).toHaveBeenCalled());
  held.open();
  expect(await runtime.wait("one")).toMatchObject({ status: "SUCCEEDED" });
});

test("a reader that stalls holds nothing up, and gets all the text in fewer events", async () => {
  const held = gate();
  const generate = async (_, { onText }) => {
    await held.opened;
    for (let n = 0; n < 30_000; n++) onText("x");
    return { text: "x".repeat(30_000), toolCalls: [], finishReason: "stop" };
  };
  const { runtime, ann } = await served([greeter({ model: { id: "chatty", generate } })]);
  const { id } = (await ann.run({ wait: false })).body;
  const response = await ann.send(`/v1/runs/${id}/events`);
  held.open();
  await runtime.wait(id);
  const events = await eventsOf(response);
  expect(textOf(events)).toHaveLength(30_000);
  expect(events.length).toBeLessThan(11_000);
  expect(events.at(-1).type).toBe("run.settled");
});

test("a BigInt and a cycle do not end a stream", async () => {
  const loop = { cents: 2n ** 70n };
  loop.self = loop;
  const { runtime, operator } = await served([using(() => ({ cents: loop.cents }))]);
  const { id } = await runtime.run("user", "Hi", { metadata: { loop } });
  const events = await operator.events(id);
  expect(JSON.stringify(events.find(({ type }) => type === "tool.finished"))).toContain("1180591620717411303424");
  expect(events.at(-1).run.metadata.loop).toEqual({ cents: "1180591620717411303424", self: "[circular]" });
});

test("real requests and replies fit the OpenAPI document", async () => {
  const { ann, as } = await served([refunds().desk]);
  const { paths, components } = (await as("nobody").get("/openapi.json")).body;
  const fits = ({ content }, value) =>
    new Validator({ ...content["application/json"].schema, components }, "2020-12").validate(value).valid;
  const { post, get } = paths["/v1/runs"];
  expect(fits(post.requestBody, { agent: "desk", input: "Hi", wait: false })).toBe(true);
  expect(fits(post.requestBody, { input: "Hi" })).toBe(false);
  expect(fits(post.responses[200], (await ann.run()).body)).toBe(true);
  expect(fits(post.responses[200], {})).toBe(false);
  expect(fits(get.responses[200], (await ann.get("/v1/runs")).body)).toBe(true);
  expect(fits(post.responses.default, (await ann.run({ agent: "none" })).body)).toBe(true);
  expect(paths["/v1/runs/{id}/events"].get.parameters.map(({ name }) => name)).toEqual(["id", "after"]);
});

test("mounted under a prefix, it leaves the app's other routes alone", async () => {
  const runtime = await start({ agents: [greeter()] });
  const app = new Hono().route("/api", createApp(runtime, { token: "t" })).get("/api/mine", (c) => c.text("mine"));
  const foreign = { headers: { origin: "https://other.example" } };
  expect(await (await app.request("/api/mine", foreign)).text()).toBe("mine");
  expect(await (await app.request("/api/none")).text()).toBe("404 Not Found");
  expect((await app.request("/api/v1/runs", foreign)).status).toBe(403);
  expect((await app.request("/api/v1/runs")).status).toBe(401);
  expect((await app.request("/api/v1/runs", { headers: { authorization: "Bearer t" } })).status).toBe(200);
  expect((await app.request("/api")).headers.get("location")).toBe("./api/studio");
  expect((await app.request("/api/health")).status).toBe(200);
  await runtime.close();
  expect((await app.request("/api/health")).status).toBe(503);
});

test("a server that would be open to all, or has a misspelt option, does not start", async () => {
  const runtime = await start({});
  expect(() => createApp(runtime, {})).toThrow("nothing is served to everyone");
  await expect(serve(runtime, { tokn: "t" })).rejects.toThrow("tokn");
});

test("troupe serve, told to stop, still answers a request that is under way", async () => {
  const folder = project({ "desk.ts": agentFile('[paying(5, "slow"), "Paid."]') }, { TROUPE_TOKEN: "sesame" });
  const { child, shows, ended } = folder.begin("serve", "desk.ts", "--port", "0", "--json");
  const { url } = JSON.parse(await new Promise((resolve) => child.stdout.once("data", resolve)));
  const body = JSON.stringify({ agent: "desk", input: "Pay" });
  const reply = fetch(`${url}/v1/runs`, { method: "POST", body, headers: { authorization: "Bearer sesame" } });
  await shows("paying");
  child.kill("SIGTERM");
  await shows("Stopping");
  await folder.shell("touch go");
  expect(await (await reply).json()).toMatchObject({ output: "Paid." });
  expect(await ended).toMatchObject({ code: 0, stdout: expect.not.stringContaining("sesame") });
});

test("a runtime that was not awaited is refused by name", async () => {
  await expect(serve(Promise.resolve({}))).rejects.toMatchObject({
    code: "INVALID_OPTION",
    message: expect.stringContaining("createRuntime(), and awaited"),
  });
});

test.each(["fork", "tasks/look/rerun"])("%s replies once stored, and a repeat of its id joins it", async (path) => {
  const { open, opened } = gate();
  const execute = vi.fn(() => opened.then(() => "seen")).mockRejectedValueOnce(new Error("Down"));
  const report = graph({ name: "report", tasks: { look: { effect: "read", retries: 0, execute } } });
  const { operator, runtime } = await served([report]);
  const origin = (await operator.run()).body;
  expect(origin.status).toBe("FAILED");

  for (let round = 0; round < 2; round++) {
    const reply = await operator.post(`/v1/runs/${origin.id}/${path}`, { id: "copy", wait: false });
    expect(reply).toMatchObject({ status: 200, body: { id: "copy", forkOf: { id: origin.id } } });
  }
  open();
  expect((await runtime.wait("copy")).status).toBe("SUCCEEDED");
  expect(execute).toHaveBeenCalledTimes(2);
});
