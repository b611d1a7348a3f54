import { agent, policy, rules, tool, workflow } from "troupe";
import { scriptedModel } from "troupe/testing";
import { describe, expect, test } from "vitest";
import { durableStores } from "../support/each-store.ts";
import { ended } from "../support/workflows.ts";
import { collect, start } from "../support/world.ts";

const flow = (run) => workflow({ name: "flow", run });

test("an agent's policies hold inside a workflow, and its answer is the same after a pause", async () => {
  const model = scriptedModel(["Write to bo@example.com."]);
  const emails = [policy({ name: "emails", rule: rules.email(), action: "redact" })];
  const writer = agent({ name: "writer", model, policies: { input: emails, output: emails } });
  const answers = [];
  const writing = flow(async (_, context) => {
    answers.push((await context.run(writer, "I am ann@example.com")).output);
    await context.receive("go");
  });
  const runtime = await start({ agents: [writing, writer] });
  const { id } = await runtime.run(writing, {});
  await runtime.signal(id, "go");
  await ended(runtime, id);
  expect(answers).toEqual(["Write to [REDACTED].", "Write to [REDACTED]."]);
  expect(JSON.stringify([model.requests, await collect(runtime.events(id))])).not.toContain("example.com");
});

test("a signal's data is in no event of an agent under policies", async () => {
  const execute = (_, context) => context.receive("reply").then(({ data }) => data);
  const model = scriptedModel([{ toolCalls: [{ name: "listen", args: {} }] }, "Heard."]);
  const emails = [policy({ name: "emails", rule: rules.email(), action: "redact" })];
  const tools = [tool({ name: "listen", effect: "read", execute })];
  const listener = agent({ name: "listener", model, tools, policies: { input: emails, tools: emails } });
  const runtime = await start({ agents: [listener] });
  const { id } = await runtime.run(listener, "Listen");
  await runtime.signal(id, "reply", "ann@example.com");
  expect((await ended(runtime, id)).output).toBe("Heard.");
  expect(JSON.stringify([model.requests, await collect(runtime.events(id))])).not.toContain("example.com");
});

test("a workflow's budget binds all of its agents, through pauses", async () => {
  const talker = agent({ name: "talker", model: scriptedModel(() => "Hi") });
  const talking = flow(async (_, context) => {
    const first = await context.run(talker, "One");
    await context.sleep("nap", 5);
    return [first.status, (await context.run(talker, "Two")).error?.code];
  });
  const runtime = await start({ agents: [talking, talker] });
  const run = await ended(runtime, (await runtime.run(talking, {}, { budget: { modelCalls: 1 } })).id);
  expect([run.output, run.usage.modelCalls]).toEqual([["SUCCEEDED", "BUDGET_EXCEEDED"], 1]);
});

describe.each(durableStores())("on $name", ({ make }) => {
  test("forgetting a user takes their workflow, its signals and the run that it spawned", async () => {
    const { store, contents } = make();
    const later = workflow({ name: "later", run: (_, context) => context.receive("never") });
    const keeping = flow(async (_, context) => {
      await context.step("look", () => "secret-result");
      await context.spawn(later, "secret-input");
      await context.receive("go");
    });
    const runtime = await start({ store, agents: [keeping, later] });
    const { id } = await runtime.run(keeping, {}, { userId: "ann" });
    await runtime.signal(id, "other", "secret-signal");
    for (const run of (await runtime.list()).runs) await runtime.cancel(run.id);
    expect(await contents()).toContain("secret-signal");
    await runtime.forget.user("ann");
    await expect(runtime.signal(id, "go")).rejects.toMatchObject({ code: "RUN_PRUNED" });
    expect((await runtime.list()).runs).toEqual([]);
    expect(await contents()).not.toContain("secret-");
  });
});
