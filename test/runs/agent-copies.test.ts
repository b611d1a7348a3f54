import { agent } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { read } from "../support/context.ts";
import { start } from "../support/world.ts";

test("a copy of an agent has the options that were changed, and keeps the others, as the original keeps all", async () => {
  const model = scriptedModel(() => "Hi.");
  const desk = agent({ name: "desk", model, instructions: "Be kind.", tools: [read()] });
  const terse = desk.with({ name: "terse", instructions: "Be brief." });
  const bare = terse.with({ name: "bare", tools: undefined });
  const runtime = await start({ agents: [desk, terse, bare] });
  for (const one of [desk, terse, bare]) await runtime.run(one, "Hello");

  expect(model.requests.map(({ messages, tools }) => [messages[0].content, tools.length])).toEqual([
    ["Be kind.", 1],
    ["Be brief.", 1],
    ["Be brief.", 0],
  ]);
});

test("a copy is checked as any agent is", () => {
  const desk = agent({ name: "desk", model: scriptedModel([]) });
  expect(() => desk.with({ maxRepairs: 1 })).toThrow(/need an outputSchema/);
  expect(() => desk.with({ instruction: "Be brief." })).toThrow(/instruction/);
});
