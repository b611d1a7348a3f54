import { setTimeout as sleep } from "node:timers/promises";
import { createInspector } from "@statelyai/inspect";
import { agent, graph, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { createMachine } from "xstate";
import { project } from "./support/cli.ts";
import { approve } from "./support/transport.ts";
import { start } from "./support/world.ts";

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
  expect(sent.map(({ snapshot }) => snapshot?.value)).toContainEqual({ RUNNING: "thinking" });
  const texts = sent.map((event) => JSON.stringify(event));
  expect(texts.filter((text) => text.includes("SECRET") || text.length > 4000)).toEqual([]);
  expect(() => structuredClone(sent.map(({ event }) => event))).not.toThrow();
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
