import { agent, memoryStore, policy, rules } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { collect, start } from "../support/world.ts";

test("a runtime with no agents shows each feature's part of a run and its events, and withholds the same", async () => {
  const says = (value) => scriptedModel(() => JSON.stringify(value));
  const desk = agent({
    name: "desk",
    model: scriptedModel([{ text: "Refunded.", sources: [{ source: "https://example.com/terms", text: "" }] }]),
    plan: { model: says({ goal: "Refund", tasks: [] }) },
    reason: { model: says({ steps: ["Pay."] }) },
    knowledge: () => [{ source: "terms.md", text: "Refunds take a day." }],
    policies: { input: [policy({ name: "no-mail", rule: rules.email(), action: "redact" })] },
  });
  const store = memoryStore();
  const run = await (await start({ agents: [desk], store })).run(desk, "Refund ada@example.com");
  expect(run).toMatchObject({
    intent: { goal: "Refund" },
    reasoning: { steps: ["Pay."] },
    sources: [{ source: "terms.md" }, { source: "https://example.com/terms" }],
  });

  const reader = await start({ store });
  expect(await reader.get(run.id)).toEqual(run);
  const events = await collect(reader.events(run.id));
  expect(events.map(({ type }) => type)).toEqual(expect.arrayContaining(["policy.matched", "run.planned"]));
  expect(JSON.stringify([run, events])).not.toContain("ada@example.com");
});
