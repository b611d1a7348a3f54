import { agent, policy, rules, TroupeError, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test, vi } from "vitest";
import { start } from "../support/world.ts";

const SHOP = {
  kettle: "The kettle holds two litres and sells for 43 euros.",
  toaster: "The toaster has four slots and sells for 25 euros.",
  ...Object.fromEntries(
    Array.from({ length: 9 }, (_, n) => [`faq${n}`, `How much post ${n} costs depends on weight.`]),
  ),
};

async function shop(script, options = {}) {
  const model = scriptedModel(script);
  const runtime = await start({ agents: [agent({ name: "desk", model, knowledge: "shop", ...options })] });
  for (const [name, text] of Object.entries(SHOP)) await runtime.knowledge("shop").addText(name, text);
  const ask = (input, more = { sessionId: "s" }) => runtime.run("desk", input, more);
  return { runtime, model, ask, found: async (input) => (await ask(input)).sources.map(({ source }) => source) };
}

test("a follow-up finds the subject of the turns before it, though its own words match others", async () => {
  const { found } = await shop(() => "Well.");
  await found("Tell me about the kettle.");
  expect(await found("How much is it?")).toContain("kettle");
  expect(await found("And in blue?")).toContain("kettle");
  expect((await found("Now the toaster."))[0]).toBe("toaster");
});

test("the subject may be the assistant's", async () => {
  const { found } = await shop(() => "Take the toaster.");
  await found("Any ideas?");
  expect(await found("Is it large?")).toEqual(["toaster"]);
});

test("the queries of a turn are embedded in one call", async () => {
  const embedder = {
    id: "e",
    embed: vi.fn(async (all) => all.map((text) => (/kettle|boil/.test(text) ? [1, 0] : [0, 1]))),
  };
  const { found } = await shop(() => "Well.", { knowledge: { name: "shop", embedder } });
  await found("I want to boil water.");
  embedder.embed.mockClear();
  expect(await found("Is it dear?")).toContain("kettle");
  expect(embedder.embed).toHaveBeenCalledTimes(1);
});

test("a retriever is asked with the conversation too, and gives no more than it would for one query", async () => {
  const retriever = (query) =>
    [query.includes("kettle") ? "kettle" : "other", "terms"].map((text) => ({ source: text, text }));
  const { found } = await shop(() => "Well.", { knowledge: retriever });
  await found("Tell me about the kettle.");
  expect(await found("How much is it?")).toEqual(["other", "kettle"]);
});

const searching = (...queries) => [
  { toolCalls: queries.map((query) => ({ name: "search_knowledge", args: { query } })) },
  ({ messages }) => messages.at(-1).content,
];

test("the model can search again, and what it finds is among the sources, of a cached answer too", async () => {
  const { ask, model } = await shop(searching("zebra", "toaster", "toaster kettle"), { cache: true });
  for (const run of [await ask("Litres?", {}), await ask("Litres?", {})]) {
    expect(run.output).toContain("25 euros");
    expect(run.sources.map(({ source }) => source)).toEqual(["kettle", "toaster"]);
  }
  expect(model.requests).toHaveLength(2);
});

test("a search by the model is under the input policies, and its query keeps its placeholders", async () => {
  const knowledge = vi.fn(() => [{ source: "staff", text: "Ask bob@example.com" }]);
  const script = ({ messages }) => {
    const { role, content } = messages.at(-1);
    return role === "tool" ? "Done." : searching(content)[0];
  };
  const policies = { input: [policy({ name: "email", rule: rules.email(), action: "anonymize" })] };
  const { ask, model } = await shop(script, { knowledge, policies });
  await ask("I am ann@example.com", { userId: "ann" });
  expect(knowledge.mock.calls).toMatchObject(Array(2).fill([expect.stringMatching(/^I am /), { userId: "ann" }]));
  expect(model.requests[1].messages.at(-1).content).toContain("staff");
  expect(JSON.stringify([model.requests, knowledge.mock.calls])).not.toContain("@example.com");
});

test.each([
  [{}, ["search_knowledge"]],
  [{ tools: [tool({ name: "search_knowledge", execute() {} })] }, ["search_knowledge", "search_knowledge_"]],
  [{ steps: [{ remove: "retrieve_knowledge" }] }, []],
  [{ maxToolCalls: 0 }, []],
])("the search tool leaves an agent's own choices alone (%#)", async (options, names) => {
  const { ask, model } = await shop(["Well."], options);
  await ask("Hello");
  expect(model.requests[0].tools.map(({ name }) => name)).toEqual(names);
});

test("a model that takes no tools answers from the passages, unless the agent has tools of its own", async () => {
  const script = ({ tools }) => {
    if (tools.length > 0) throw new TroupeError("MODEL_BAD_REQUEST", "This model does not support tools.");
    return "43 euros.";
  };
  const { ask } = await shop(script);
  expect(await ask("The kettle?")).toMatchObject({ output: "43 euros.", sources: [{ source: "kettle" }] });

  const selling = await shop(script, { tools: [tool({ name: "sell", execute() {} })] });
  expect((await selling.ask("The kettle?")).error.code).toBe("MODEL_BAD_REQUEST");
  expect(selling.model.requests).toHaveLength(1);
});
