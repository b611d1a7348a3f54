import { agent } from "troupe";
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
