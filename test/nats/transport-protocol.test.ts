import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { promisify } from "node:util";
import { createRuntime, graph, memoryStore } from "troupe";
import { createApp } from "troupe/server";
import { describe, expect, onTestFinished, test } from "vitest";
import { blocker } from "../support/cast.ts";
import { sharedNatsServer } from "../support/nats-server.ts";
import { approve, asking, billing, plainClient, remote, startOn } from "../support/transport.ts";
import { collect, gate, scratchFolder, textOf } from "../support/world.ts";

const newPlace = sharedNatsServer();
const giving = (value) => graph({ name: "giver", tasks: { a: { execute: () => value } }, merge: ({ a }) => a });

async function served(agents, options = {}, runtimeOptions = {}) {
  const place = newPlace();
  return { place, home: await startOn(place, agents, options, runtimeOptions), ...(await plainClient(place)) };
}

test("any NATS client runs an agent, answers it and reads its events", async () => {
  const { agent, model } = billing({ needsApproval: true });
  const { ask, send } = await served([agent]);
  const attachments = [{ mediaType: "image/png", data: "//4=" }];
  const paused = await ask("billing.run", { input: "Go", userId: "u", deadline: "2999-01-01T00:00:00Z", attachments });
  expect(paused).toMatchObject({ status: "PAUSED", source: "nats", userId: "u" });
  expect(model.requests[0].messages.at(-1).content[1].data).toEqual(new Uint8Array([0xff, 0xfe]));
  expect((await ask("billing.resume", { id: paused.id, answers: approve(paused) })).output).toBe("Paid.");

  let page = await ask("billing.events", { id: paused.id });
  const events = [...page.events];
  while (page.more) {
    page = await send(page.more, "");
    events.push(...page.events);
  }
  expect(events.at(-1).run).toEqual(await ask("billing.get", { id: paused.id }));
});

test("waitMs bounds a wait, and a steering message sent twice under one key is read once", async () => {
  const { open, opened } = gate();
  const { ask, home } = await served([billing({ execute: () => opened }).agent]);
  expect(await ask("billing.run", { id: "r", input: "Go", waitMs: 20 })).toEqual({ id: "r", working: true });
  for (const _ of [1, 2]) await ask("billing.steer", { id: "r", text: "Hurry.", key: "k" });
  open();
  expect((await ask("billing.wait", { id: "r" })).status).toBe("SUCCEEDED");
  expect((await collect(home.events("r"))).filter(({ type }) => type === "run.steered")).toHaveLength(1);
});

test("big integers, bytes, maps and cycles reach a plain client as JSON", async () => {
  const twice = { n: 2n ** 70n };
  const value = { a: twice, b: twice, bytes: Buffer.from([0xff, 0xfe]), map: new Map([["k", new Set([1])]]) };
  value.map.set("self", value.map);
  const { ask } = await served([giving(value)]);
  const n = { n: "1180591620717411303424" };
  const { output } = await ask("giver.run", { input: "Go" });
  expect(output).toEqual({ a: n, b: n, bytes: "//4=", map: { k: [1], self: "[circular]" } });
});

test("a number past the safe integers passes between runtimes as it is", async () => {
  const { place } = await served([graph({ name: "echo", tasks: { a: { execute: () => 1 } } })]);
  const caller = await startOn(place, [remote("echo")]);
  expect(await caller.run("echo", { size: 2 ** 60 })).toMatchObject({ status: "SUCCEEDED", input: { size: 2 ** 60 } });
});

test("a chat is refused with a remote agent, and reaches its client-side tool through an agent here", async () => {
  const { place } = await served([billing({ execute: undefined, external: "client" }).agent]);
  const agents = [asking(remote("billing")), "billing"];
  const app = createApp(await startOn(place, agents.slice(0, 1)), { agents, authenticate: () => ({ userId: "ann" }) });
  const send = (name, message) =>
    app.request(`/v1/ui/${name}`, { method: "POST", body: JSON.stringify({ id: "chat", messages: [message] }) });
  const message = { id: "m", role: "user", parts: [{ type: "text", text: "Go" }] };

  const refused = await send("billing", message);
  expect([refused.status, await refused.text()]).toEqual([400, expect.stringContaining("another service's store")]);

  await (await send("desk", message)).text();
  const [, answer] = (await (await app.request("/v1/ui/desk/chat")).json()).messages;
  Object.assign(answer.parts.at(-1), { state: "output-available", output: "paid" });
  expect(await (await send("desk", answer)).text()).toContain("Heard: Paid.");
});

test("a malformed request gets an error that names the fault, and starts nothing", async () => {
  const { ask, home } = await served([billing().agent], { maxBodyBytes: 100_000 });
  const faults = [
    ["{", "INVALID_REQUEST", /JSON/],
    [new Uint8Array([0x22, 0xff, 0x22]), "INVALID_REQUEST", /UTF-8/],
    ["null", "INVALID_REQUEST", /object/],
    [{}, "INVALID_REQUEST", /input/],
    ['{"input":{"order":1234567890123456789}}', "INVALID_REQUEST", /19 digits.*as a string/],
    [{ input: "Go", source: "cli" }, "INVALID_REQUEST", /source/],
    [{ input: "Go", conversation: [] }, "INVALID_REQUEST", /conversation/],
    [`{"input":${"[".repeat(20_000)}${"]".repeat(20_000)}}`, "INVALID_REQUEST", /maxBodyDepth/],
    [{ input: "x".repeat(100_000) }, "BODY_TOO_LARGE", /maxBodyBytes/],
  ];
  for (const [body, code, message] of faults)
    expect(await ask("billing.run", body)).toEqual({ error: { code, message: expect.stringMatching(message) } });
  expect((await home.list()).runs).toEqual([]);
});

test("a plain client is told of a reply over max_payload", async () => {
  const { ask } = await served([giving("x".repeat(2_000_000))]);
  const { error } = await ask("giver.run", { id: "big", input: "Go" });
  expect(error).toEqual({ code: "REPLY_TOO_LARGE", message: expect.stringContaining('"big"') });
});

test("an agent's subjects reach only its own runs", async () => {
  const { ask, home } = await served([billing({ needsApproval: true }).agent, giving(1)]);
  const paused = await home.run("billing", "Go");
  const { id } = paused;
  const parent = { id: "p", key: "k", root: "p", path: ["desk"] };
  const requests = [
    ...["get", "wait", "cancel", "events"].map((name) => [name, { id }]),
    ["events", { id, follow: true }],
    ["cancel", { id, parent }],
    ["resume", { id, answers: approve(paused) }],
    ["steer", { id, text: "Hi" }],
    ["fork", { origin: id }],
  ];
  for (const [name, body] of requests) expect((await ask(`giver.${name}`, body)).error.code).toBe("UNKNOWN_RUN");
  expect(await home.get(id)).toEqual(paused);
});

test("a caller gets only granted scopes, by a run or by a fork, and cannot raise a budget", async () => {
  const { agent, ledger } = billing({ scopes: ["pay"], needsApproval: true });
  const { ask, home } = await served([agent], { scopes: ["look"] });
  expect((await ask("billing.run", { input: "Go", scopes: ["look", "pay"] })).pending).toEqual([]);
  const { id } = await home.run("billing", "Go", { scopes: ["pay"] });
  await home.cancel(id);
  const fork = await ask("billing.fork", { origin: id });
  expect(await ask("billing.resume", { id: fork.id, answers: fork.pending[0] ? approve(fork) : {} })).toMatchObject({
    status: "SUCCEEDED",
  });
  expect(ledger).toEqual([]);

  const thrifty = await served([billing({}, { budget: { modelCalls: 1 } }).agent]);
  const run = await thrifty.ask("billing.run", { input: "Go", budget: { modelCalls: 9 } });
  expect(run.error.code).toBe("BUDGET_EXCEEDED");
});

test("the children of a fork lose the scopes that the fork does", async () => {
  const { agent, ledger } = billing({ scopes: ["pay"], needsApproval: true });
  const { ask, home } = await served([asking(agent)]);
  const { id } = await home.run("desk", "Go", { scopes: ["pay"] });
  await home.cancel(id);
  const fork = await ask("desk.fork", { origin: id });
  const answers = fork.pending[0] ? approve(fork) : {};
  expect((await ask("desk.resume", { id: fork.id, answers })).status).toBe("SUCCEEDED");
  expect(ledger).toEqual([]);
});

test("a claim to be a run's child or parent does nothing to that run, and does not jump a full queue", async () => {
  const { agent, ledger } = billing({ needsApproval: true });
  const { ask, home } = await served([asking(agent)]);
  const root = await home.run("desk", "Go");
  const [{ id, key }] = root.children;
  const parent = { id: root.id, key, root: root.id, path: ["desk"] };
  expect((await ask("billing.run", { id, input: "Go", parent })).error.code).toBe("ID_CONFLICT");
  expect((await ask("billing.resume", { id, parent, answers: approve(await home.get(id)) })).error.code).toBe(
    "INVALID_ANSWER",
  );
  const claimant = await ask("billing.run", { input: "Go", parent });
  await ask("billing.cancel", { id: claimant.id });
  expect(await home.get(root.id)).toEqual(root);
  expect(ledger).toEqual([]);

  const busy = blocker();
  const full = await served([agent, busy.agent], {}, { workers: 1, maxQueued: 0 });
  await busy.occupy(full.home);
  expect((await full.ask("billing.run", { input: "Go", parent })).error.code).toBe("QUEUE_FULL");
});

test("a child that is cancelled before it is made never runs", async () => {
  const { agent, ledger } = billing();
  const { ask } = await served([agent]);
  const child = { id: "child", parent: { id: "p", key: "k", root: "p", path: ["desk"] } };
  await ask("billing.cancel", child);
  expect((await ask("billing.run", { ...child, input: "Go" })).status).toBe("CANCELLED");
  expect(ledger).toEqual([]);
});

test("replicas share requests, and are found through the services API", async () => {
  const place = newPlace();
  const store = memoryStore();
  const replicas = [1, 2].map(() => billing({}, { description: "Pays." }));
  for (const { agent } of replicas) await startOn(place, [agent], {}, { store });
  const caller = await startOn(place, [remote("billing")]);
  const streams = await Promise.all(Array.from({ length: 40 }, () => collect(caller.stream("billing", "Go"))));
  expect(new Set(streams.map(textOf))).toEqual(new Set(["Paid."]));
  const [a, b] = replicas.map(({ ledger }) => ledger.length);
  expect([a + b, a > 0, b > 0]).toEqual([40, true, true]);

  const info = await (await plainClient(place)).send("$SRV.INFO.billing", "");
  expect(info).toMatchObject({ description: "Pays.", metadata: { namespace: place.namespace } });
  expect(info.endpoints.map(({ subject }) => subject)).toContain(`troupe.${place.namespace}.agents.billing.run`);
});

test("a remote agent needs a transport, and `troupe` alone does not load nats", async () => {
  await expect(createRuntime({ agents: [asking(remote("billing"))] })).rejects.toThrow(/"billing".*transport/);
  const script = `import "troupe"; import { createRequire } from "node:module";
    console.log(Object.keys(createRequire(import.meta.url).cache).filter((path) => path.includes("node_modules/nats/")).length)`;
  expect((await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script])).stdout).toBe("0\n");
});

test("the two-process example runs", async () => {
  const options = { cwd: scratchFolder(), env: { ...process.env, NATS_URL: newPlace().servers } };
  const argsOf = (name) => ["--import", import.meta.resolve("tsx"), resolve("examples/nats", name)];
  const service = spawn(process.execPath, argsOf("billing.ts"), options);
  onTestFinished(() => void service.kill("SIGKILL"));
  await once(service.stdout, "data");
  const { stdout } = await promisify(execFile)(process.execPath, argsOf("desk.ts"), options);
  expect(stdout).toBe("PAUSED desk > billing refund\nSUCCEEDED Your refund is on its way.\n");
}, 30_000);

describe("with the documented permissions", () => {
  const file = readFileSync("examples/nats/permissions.conf", "utf8");
  const config = file.replace(/\$(\w+)_PASSWORD/g, '"$1"');
  const guarded = sharedNatsServer(config);
  const as = (user) => ({ connection: { user, pass: user.toUpperCase(), inboxPrefix: `_INBOX_${user}` } });

  test("the page shows that very file", () => {
    expect(readFileSync("docs/reference/nats.md", "utf8")).toContain(file);
  });

  test("a caller can run and read but not answer or serve, and an approver can answer", async () => {
    const place = { ...guarded(), namespace: "default" };
    const { agent, ledger } = billing({ needsApproval: true });
    await startOn(place, [agent], as("billing"));
    const shop = await startOn(place, [asking(remote("billing"))], as("shop"));
    const paused = (await collect(shop.stream("billing", "x".repeat(2_000_000)))).at(-1).run;
    await expect(shop.resume(paused.id, approve(paused))).rejects.toMatchObject({ code: "FORBIDDEN" });
    const parent = await shop.run("desk", "Go");
    expect((await shop.resume(parent.id, approve(parent))).pending).toEqual(parent.pending);
    expect(ledger).toEqual([]);

    const approver = await startOn(place, [remote("billing")], as("approver"));
    expect((await approver.resume(paused.id, approve(paused))).output).toBe("Paid.");
    await expect(approver.run("billing", "Go")).rejects.toThrow(/troupe\.default\.agents\.billing\.run/);
    await expect(startOn(place, [agent], as("shop"))).rejects.toMatchObject({ code: "FORBIDDEN" });
    await expect(startOn(place, [agent])).rejects.toMatchObject({ code: "TRANSPORT_FAILED" });
  });
});
