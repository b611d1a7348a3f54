import fc from "fast-check";
import { agent, createRuntime, graph, memoryStore, tool } from "troupe";
import { createApp } from "troupe/server";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { start } from "../support/world.ts";

const TENANTS = [undefined, "acme", "globex"];
const USERS = {
  ann: [],
  self: ["runs:approve:own"],
  boss: ["runs:approve", "runs:signal", "runs:approve:own", "usage:read"],
};
const PRINCIPALS = TENANTS.flatMap((tenantId) =>
  Object.entries(USERS).map(([userId, scopes]) => ({ tenantId, userId, scopes })),
);
const markOf = ({ tenantId, userId = "" }) => `secret${tenantId ?? "none"}${userId}`;
const who = (tenantId, userId) => PRINCIPALS.find((one) => one.tenantId === tenantId && one.userId === userId);

/** All that it is given, by any way, comes back in its calls and its answer. */
function echoingDesk() {
  const inputSchema = z.object({ said: z.string() });
  const execute = (_, context) => markOf(context);
  const tools = [
    tool({ name: "look", effect: "read", cache: { ttlMs: 60_000 }, execute }),
    tool({ name: "pay", inputSchema, needsApproval: true, once: () => "order-7", execute }),
  ];
  const model = scriptedModel(({ messages }) => {
    const said = [...new Set(JSON.stringify(messages).match(/secret[a-z]+/g))].join(" ");
    const last = messages.at(-1);
    if (last.role !== "user") return said;
    return { toolCalls: [JSON.stringify(last).includes("Pay") ? { name: "pay", args: { said } } : { name: "look" }] };
  });
  return agent({ name: "desk", model, tools, cache: true });
}

function clientOf(runtime, options = {}) {
  const authenticate = (request) => JSON.parse(request.headers.get("x-principal"));
  const app = createApp(runtime, { authenticate, token: "operator", ...options });
  const send = async (principal, path, body = undefined, more = {}, method = body ? "POST" : "GET") => {
    const identity = principal ? { "x-principal": JSON.stringify(principal) } : { authorization: "Bearer operator" };
    const headers = { accept: "application/json, text/event-stream", "content-type": "application/json", ...identity };
    const init = { method, body: JSON.stringify(body), headers: { ...headers, ...more } };
    const response = await app.request(path, init);
    const text = await response.text();
    const isJson = response.headers.get("content-type")?.includes("json");
    return { status: response.status, text, body: isJson ? JSON.parse(text) : undefined };
  };
  const run = (principal, input, more = {}) => send(principal, "/v1/runs", { agent: "desk", input, ...more });
  return { send, run };
}

const approving = ({ pending }) => ({ answers: Object.fromEntries(pending.map(({ id }) => [id, { approve: true }])) });

/** What to send to each route. A route that takes a body and is missing here fails the test. */
function bodiesFor(input, target, named, sessionId, id) {
  return {
    "/v1/runs": { agent: "desk", input, sessionId, id, tenantId: named, metadata: { tenantId: named } },
    "/v1/runs/{id}/resume": approving(target),
    "/v1/runs/{id}/cancel": {},
    "/v1/runs/{id}/steer": { text: input },
    "/v1/runs/{id}/signal": { name: "paid", data: input },
    "/v1/runs/{id}/fork": { repeatEffects: true },
    "/v1/runs/{id}/tasks/{task}/rerun": { repeatEffects: true },
    "/v1/chat/completions": { model: "desk", messages: [{ role: "user", content: input }], user: named },
    "/v1/ui/{agent}": { id: "chat", messages: [{ id: input, role: "user", parts: [{ type: "text", text: input }] }] },
    "/v1/ui/{agent}/{chatId}/cancel": {},
    "/v1/ag-ui/{agent}": { threadId: "chat", runId: "r", messages: [{ id: input, role: "user", content: input }] },
    "/v1/sessions/{id}/rename": { title: input },
    "/mcp": { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "desk", arguments: { input } } },
  };
}

const maybe = (...values) => fc.constantFrom(undefined, ...values);
const choices = fc.record({
  principal: fc.constantFrom(...PRINCIPALS),
  target: fc.nat(),
  aim: fc.constantFrom("anyone", "tenant", "own"),
  verb: fc.constantFrom("Pay", "Look"),
  isMarked: fc.boolean(),
  named: maybe(undefined, undefined, "acme", "globex"),
  sessionId: maybe("chat"),
  id: maybe(undefined, "ticket-1"),
  filter: maybe(
    "status=PAUSED",
    "userId=ann",
    "sessionId=chat",
    "waiting=true",
    "text=Pay",
    "by=tenantId",
    "by=tenantId,userId",
  ),
});

test("principals of several tenants make random requests on every route, and find nothing of another user's", async () => {
  const accepted = new Set();
  const probe = clientOf(await start({ agents: [echoingDesk()] }));
  const { paths } = (await probe.send(undefined, "/openapi.json")).body;
  const routes = Object.entries(paths).flatMap(([path, methods]) => Object.keys(methods).map((one) => [one, path]));
  const requests = fc.array(fc.tuple(fc.constantFrom(...routes), choices), { minLength: 60, maxLength: 60 });

  const property = fc.asyncProperty(requests, async (planned) => {
    const checks = graph({ name: "checks", tasks: { look: { effect: "read", execute: (_, given) => markOf(given) } } });
    const runtime = await createRuntime({ agents: [echoingDesk(), checks], store: memoryStore() });
    const { send } = clientOf(runtime);
    for (const { tenantId, userId } of PRINCIPALS) {
      const whose = { tenantId, userId };
      await runtime.run("desk", `Look ${markOf(whose)}`, { ...whose, sessionId: "chat" });
      await runtime.run("desk", `Pay ${markOf(whose)}`, whose);
      await runtime.run(checks, markOf(whose), whose);
    }
    const everyRun = async () => (await runtime.list({ limit: 1000 })).runs;

    for (const [[method, path], { principal, verb, isMarked, named, sessionId, id, filter, ...rest }] of planned) {
      const before = await everyRun();
      const isAimedAt = ({ tenantId, userId }) =>
        rest.aim === "anyone" ||
        (tenantId === principal.tenantId && (rest.aim === "tenant" || userId === principal.userId));
      const targets = before.filter((run) => isAimedAt(run) && (!path.includes("{task}") || run.tasks));
      const target = targets.at(-1 - (rest.target % targets.length));
      const foreign = (runs) => runs.filter(({ tenantId }) => tenantId !== principal.tenantId);
      const input = isMarked ? `${verb} ${markOf(principal)}` : verb;
      const body = method === "post" ? bodiesFor(input, target, named, sessionId, id)[path] : undefined;
      expect(method !== "post" || body, `a body for ${path}`).toBeTruthy();
      const address = path
        .replace(/models\/{id}/, "models/desk")
        .replace("{agent}", "desk")
        .replace(/(?<=sessions\/){id}|{chatId}/, "chat")
        .replace("{id}", target.id)
        .replace("{task}", "look");
      const isTaken = (pair) => paths[path][method].parameters?.some(({ name }) => pair?.startsWith(`${name}=`));
      const query = [filter, named && `tenantId=${named}`].filter(isTaken).join("&");
      const headers = { "x-stainless-retry-count": "1", ...(id && { "idempotency-key": id }) };

      const { status, text } = await send(principal, `${address}?${query}`, body, headers, method.toUpperCase());

      if (status < 300) accepted.add(`${method} ${path}`);
      expect(status).toBeLessThan(500);
      for (const run of foreign(before)) {
        expect(text).not.toContain(markOf({ tenantId: run.tenantId }));
        if (status < 300) expect(text).not.toContain(`"${run.id}"`);
        if (status < 300 && run.tenantId) expect(text).not.toContain(`"tenantId":"${run.tenantId}"`);
      }
      // Within a tenant, an approver reads the arguments of a question, and nobody reads more of another's run.
      const read = principal.userId === "boss" ? text.replaceAll(/"args":{"said":"[a-z ]*"}/g, "") : text;
      for (const other of PRINCIPALS) if (other !== principal) expect(read).not.toContain(markOf(other));
      if (address.includes(target.id) && foreign([target]).length > 0) expect([403, 404]).toContain(status);
      const beyondReach = (runs) =>
        principal.userId === "boss" ? foreign(runs) : runs.filter((run) => markOf(run) !== markOf(principal));
      expect(beyondReach(await everyRun())).toEqual(beyondReach(before));
    }
    await runtime.close();
  });
  await fc.assert(property, { seed: 20, numRuns: 15, endOnFailure: true });

  const neverAccepted = routes.map((route) => route.join(" ")).filter((route) => !accepted.has(route));
  const operatorsOnly = ["post /v1/runs/{id}/fork", "post /v1/runs/{id}/tasks/{task}/rerun", "get /v1/schedules"];
  expect(neverAccepted.sort()).toEqual([...operatorsOnly, "get /mcp"].sort());
}, 60_000);

test("a user's tenant comes from authenticate, and only the operator names one", async () => {
  const { run } = clientOf(await start({ agents: [echoingDesk()] }));

  const own = await run(who("acme", "ann"), "Look", { metadata: { tenantId: "globex" } });

  expect(own.body).toMatchObject({ tenantId: "acme", output: "secretacmeann" });
  expect((await run(who("acme", "ann"), "Look", { tenantId: "globex" })).status).toBe(403);
  expect((await run(who(undefined, "ann"), "Look", { tenantId: "globex" })).status).toBe(403);
  expect((await run(undefined, "Look", { tenantId: "globex" })).body.output).toBe("secretglobex");
  for (const tenantId of ["", null, 7]) {
    const refusal = { status: 401, text: expect.stringContaining("tenantId is empty or not text") };
    expect(await run({ userId: "ann", tenantId }, "Look")).toMatchObject(refusal);
  }
  for (const name of ["tenant", "tenant_id", "tenantID"]) {
    const refusal = { status: 401, text: expect.stringContaining(`${name} should be named tenantId`) };
    expect(await run({ userId: "ann", [name]: "acme" }, "Look")).toMatchObject(refusal);
  }
});

test("runs:approve answers within its tenant, and runs:approve:own one's own runs", async () => {
  const { run, send } = clientOf(await start({ agents: [echoingDesk()] }));
  const [anns, selfs] = [await run(who("acme", "ann"), "Pay"), await run(who("acme", "self"), "Pay")];
  const approve = async (principal, { body }) =>
    (await send(principal, `/v1/runs/${body.id}/resume`, approving(body))).status;
  const waiting = async (principal) => (await send(principal, "/v1/runs?status=PAUSED")).body.runs.length;

  expect([await waiting(who("acme", "boss")), await waiting(who("acme", "self"))]).toEqual([2, 1]);
  expect([await waiting(who("globex", "boss")), await waiting(who(undefined, "boss"))]).toEqual([0, 0]);
  expect(await approve(who("globex", "boss"), anns)).toBe(404);
  expect(await approve(who("acme", "self"), anns)).toBe(404);
  expect(await approve(who("acme", "ann"), anns)).toBe(403);
  expect(await approve(who("acme", "self"), selfs)).toBe(200);
  expect(await approve(who("acme", "boss"), anns)).toBe(200);
});

test("another tenant's run is answered as one that never was, also once it is forgotten", async () => {
  const runtime = await start({ agents: [echoingDesk()] });
  const { run, send } = clientOf(runtime);
  const look = () => send(who("globex", "boss"), "/v1/runs/order-7");
  const never = await look();

  await run(who("acme", "ann"), "Look", { id: "order-7" });
  expect(await look()).toEqual(never);
  await runtime.forget.tenant("acme");
  expect(await look()).toEqual(never);
  expect((await send(undefined, "/v1/runs/order-7")).status).toBe(410);
});

test("two tenants may use one Idempotency-Key", async () => {
  const { send } = clientOf(await start({ agents: [echoingDesk()] }));
  const chat = { model: "desk", messages: [{ role: "user", content: "Look" }] };
  const ask = async (tenantId) =>
    (await send(who(tenantId, "ann"), "/v1/chat/completions", chat, { "idempotency-key": "k" })).body;

  const [first, other, again] = [await ask("acme"), await ask("globex"), await ask("acme")];

  expect(other.choices[0].message.content).toBe("secretglobexann");
  expect(again.id).toBe(first.id);
});

test("a run that is started with an Idempotency-Key has an id that nobody else can take or collide with", async () => {
  const authorize = (_, action, { id }) => action !== "start" || id === undefined;
  const { send, run } = clientOf(await start({ agents: [echoingDesk()] }), { authorize });
  const key = { "idempotency-key": "order-7" };
  const ask = (principal, input = "Look") => send(principal, "/v1/runs", { agent: "desk", input }, key);
  const callers = [who("acme", "ann"), who("acme", "boss"), who("globex", "ann"), who(undefined, "ann"), undefined];

  const ids = [];
  for (const principal of [...callers, ...callers]) ids.push((await ask(principal)).body.id);

  expect(ids).toEqual([...new Set(ids), ...new Set(ids)]);
  expect((await ask(who("acme", "ann"), "Look again")).body.error.code).toBe("ID_CONFLICT");
  for (const id of [ids[0], "order-7"]) expect((await run(who("globex", "ann"), "Look", { id })).status).toBe(403);
  const chat = { model: "desk", messages: [{ role: "user", content: "Look" }] };
  expect((await send(who("acme", "self"), "/v1/chat/completions", chat, key)).status).toBe(200);
});

test("authorize takes each right away, on every protocol, and gives none", async () => {
  let denied = [];
  const runtime = await start({ agents: [echoingDesk()] });
  const { run, send } = clientOf(runtime, { authorize: async (_, action) => !denied.includes(action) });
  const boss = who("acme", "boss");
  const { body: paused } = await run(boss, "Pay");
  const bodies = bodiesFor("Look", paused);
  const post = (path) => send(boss, path.replace("{id}", paused.id), bodies[path]);

  for (const action of ["answer", "steer", "signal", "cancel"]) {
    denied = [action];
    expect((await post(`/v1/runs/{id}/${action === "answer" ? "resume" : action}`)).status).toBe(403);
  }
  denied = ["start"];
  for (const path of ["/v1/runs", "/v1/chat/completions", "/mcp"])
    expect((await post(path)).text).toContain("does not let you start");
  expect((await runtime.list()).runs).toEqual(
    [paused].map(({ id }) => expect.objectContaining({ id, status: "PAUSED" })),
  );

  denied = ["read"];
  for (const part of ["", "/wait", "/events", "/messages", "/parts", "/decisions"])
    expect((await send(boss, `/v1/runs/${paused.id}${part}`)).status).toBe(403);
  expect((await send(boss, "/v1/runs")).body.runs).toEqual([]);
  expect((await send(undefined, `/v1/runs/${paused.id}`)).status).toBe(200);
  const cancelled = await post("/v1/runs/{id}/cancel");
  expect([cancelled.body.status, cancelled.body.input]).toEqual(["CANCELLED", undefined]);

  denied = [];
  expect((await send(who("acme", "ann"), `/v1/runs/${paused.id}`)).status).toBe(404);
});
