import { cpSync, mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createInspector } from "@statelyai/inspect";
import { agent, graph, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { createMachine } from "xstate";
import { agentFile, project } from "../support/cli.ts";
import { approve } from "../support/transport.ts";
import { scratchFolder, start } from "../support/world.ts";

test("Stately's inspector sees named actors and steps of agents, graphs and sessions, and no content", async () => {
  const sent = [];
  const { inspect } = createInspector({ send: (event) => sent.push(event) });
  const secret = "SECRET".repeat(10_000);
  const pay = tool({ name: "pay", needsApproval: true, execute: () => secret });
  const model = scriptedModel([{ toolCalls: [{ name: "pay" }] }, secret]);
  const desk = agent({ name: "desk", instructions: "SECRET", model, tools: [pay] });
  const tasks = {
    list: { execute: () => [secret, 1n] },
    fail: { after: ["list"], execute: () => Promise.reject(new Error(secret)) },
  };
  const runtime = await start({ agents: [desk, graph({ name: "flow", tasks })], inspect });
  const paused = await runtime.run(desk, "SECRET", { userId: "SECRET", sessionId: "SECRET", metadata: { secret } });
  expect(await runtime.resume(paused.id, approve(paused))).toMatchObject({ status: "SUCCEEDED" });
  const flow = await runtime.run("flow", secret);
  await runtime.close();
  // The inspector sends each event from a timer.
  await sleep(5);

  const names = ["supervisor", "worker-1", "session", "graph", "lifecycle", `desk ${paused.id}`, `flow ${flow.id}`];
  expect(sent.map(({ name }) => name)).toEqual(expect.arrayContaining(names));
  expect(sent.map(({ event }) => event)).toContainEqual({ type: "step", name: "execute" });
  const nameOf = new Map(sent.flatMap(({ name, sessionId }) => (name ? [[sessionId, name]] : [])));
  const to = (name) => sent.filter(({ sessionId }) => nameOf.get(sessionId) === name);
  const statesOf = (name) => [...new Set(to(name).flatMap(({ snapshot }) => snapshot?.value ?? []))];
  const messagesTo = (name) => to(name).flatMap(({ type, event }) => (type === "@xstate.event" ? event.type : []));
  expect(statesOf("lifecycle")).toEqual(
    expect.arrayContaining(["PENDING", { RUNNING: "thinking" }, { PAUSED: "waiting" }, "SUCCEEDED"]),
  );
  expect(statesOf("call 1.1")).toEqual(expect.arrayContaining(["checked", "waiting", "running", "done"]));
  expect(statesOf("task fail")).toEqual(expect.arrayContaining(["ready", "running", "failed"]));
  expect(messagesTo(`desk ${paused.id}`)).toEqual(
    expect.arrayContaining(["claimed", "session.granted", "seated", "step.finished", "journal.changed"]),
  );
  const texts = sent.map((event) => JSON.stringify(event));
  expect(texts.filter((text) => text.includes("SECRET") || text.length > 4000)).toEqual([]);
  expect(() => structuredClone(sent.map(({ event }) => event))).not.toThrow();
});

test("a cancel, a time-out and a handover each reach the run's actor as a message", async () => {
  const messages = [];
  const inspect = ({ type, actorRef, event }) =>
    type === "@xstate.event" && messages.push(`${actorRef.id} ${event.type}`);
  const desk = agent({ name: "desk", model: scriptedModel(() => new Promise(() => {})) });
  const runtime = await start({ agents: [desk], inspect });
  await (await runtime.spawn(desk, "Go", { id: "a" })).cancel();
  await runtime.run(desk, "Go", { id: "b", timeoutMs: 5 });
  await runtime.spawn(desk, "Go", { id: "c" });
  await runtime.close();

  expect(messages).toEqual(expect.arrayContaining(["desk a cancelled", "desk b timed_out", "desk c hand_over"]));
});

test("troupe machines prints Mermaid, or JSON that XState can load", async () => {
  const { troupe } = project();
  const [all, json, unknown] = await Promise.all([
    troupe("machines"),
    troupe("machines", "run", "--json"),
    troupe("machines", "x"),
  ]);
  expect(all.stdout.match(/^stateDiagram-v2$/gm)).toHaveLength(4);
  expect(Object.keys(createMachine(JSON.parse(json.stdout)).states)).toContain("PAUSED");
  expect(unknown.stderr).toContain("Choose one of run, call, health, task");
});

test("troupe dev --inspect relays events on loopback to whoever has its link, and says who hosts the page", async () => {
  const dev = project({ "desk.ts": agentFile('["Hi."]') }).begin("dev", "desk.ts", "--inspect", "--port", "0");
  let said = "";
  dev.child.stderr.on("data", (text) => (said += text));
  await dev.shows("hosted by Stately");
  const url = new URL(/Inspector: (\S+)/.exec(said)[1]);
  expect(url.hostname).toBe("127.0.0.1");
  expect(await (await fetch(url)).text()).toContain("<iframe");
  expect((await fetch(`${url.origin}/events`)).status).toBe(404);

  let relayed = "";
  for await (const text of (await fetch(`${url}/events`)).body.pipeThrough(new TextDecoderStream())) {
    relayed += text;
    if (relayed.includes('"name":"scheduler"')) break;
  }
  expect(relayed).toContain('"name":"supervisor"');
  dev.child.kill("SIGTERM");
  expect(await dev.ended).toMatchObject({ code: 0 });
});

test("troupe dev --inspect says what to install when the package is missing", async () => {
  const copy = scratchFolder();
  for (const name of ["dist", "package.json"]) cpSync(name, join(copy, name), { recursive: true });
  mkdirSync(join(copy, "node_modules"));
  for (const name of readdirSync("node_modules").filter((name) => name !== "@statelyai"))
    symlinkSync(resolve("node_modules", name), join(copy, "node_modules", name));
  const line = `"${process.execPath}" "${copy}/dist/src/interfaces/cli/main.js" dev desk.ts --inspect --port 0`;
  const { stderr } = await project({ "desk.ts": agentFile('["Hi."]') }).shell(line);
  expect(stderr).toContain("npm install -D @statelyai/inspect");
});
