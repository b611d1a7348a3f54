import fc from "fast-check";
import { agent, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, test } from "vitest";
import { calling } from "../support/calls.ts";
import { project } from "../support/cli.ts";
import { start } from "../support/world.ts";

const named = (name, description = "", more = {}) => tool({ name, description, execute: () => name, ...more });
const filler = (count) => Array.from({ length: count }, (_, n) => named(`filler_${n}`, "Pads lists."));
const offers = (model) => model.requests.map(({ tools }) => tools.map(({ name }) => name));
const search = (query) => ({ name: "search_tools", args: { query } });

async function firstOffer(tools, input, options = {}, runOptions = {}) {
  const model = scriptedModel(["Done."]);
  const desk = agent({ name: "desk", model, tools, ...options });
  await (await start({ agents: [desk] })).run(desk, input, runOptions);
  return offers(model)[0];
}

test("twenty usable tools are offered whole, and one more brings the search tool", async () => {
  const tools = [...filler(20), named("secret", "", { scopes: ["admin"] })];
  expect(await firstOffer(tools, "Hello")).toEqual(filler(20).map(({ name }) => name));
  expect(await firstOffer(tools, "Hello", {}, { scopes: ["admin"] })).toEqual(["search_tools"]);
});

test.each([
  ["snake_case", "Please refund me", "refund_order"],
  ["camelCase and plurals", "Where are my invoices?", "getPDFInvoice"],
  ["an acronym", "as a pdf", "getPDFInvoice"],
  ["Chinese", "请问北京明天的天气怎么样？", "tq"],
  ["Russian", "Какой курс?", "kv"],
  ["capitals and accents", "КУ\u0301РС", "kv"],
  ["a name in small letters", "getpdfinvoice", "getPDFInvoice"],
  ["an object", { topic: "refunds" }, "refund_order"],
  ["the end of megabytes", `${"lorem ipsum ".repeat(400_000)}refund`, "refund_order"],
])("the relevant tool is picked from %s", async (_, input, expected) => {
  const tools = [named("refund_order"), named("getPDFInvoice"), named("tq", "查询城市天气"), named("kv", "Курс валют")];
  expect(await firstOffer([...filler(1000), ...tools], input)).toEqual(["search_tools", expected]);
});

test("an intent counts as the input does, and some tools are always offered", async () => {
  const steps = [{ before: "select_tools", step: { name: "plan", run: () => ({ intent: "refund" }) } }];
  const always = [
    named("help", "", { alwaysOffered: true }),
    named("root", "", { alwaysOffered: true, scopes: ["x"] }),
  ];
  const offer = await firstOffer([...filler(30), named("refund"), ...always], "Money back!", { steps });
  expect(offer).toEqual(["help", "search_tools", "refund"]);
});

async function conversation(tools, turns) {
  let reply = [];
  const model = scriptedModel(() => reply.shift() ?? "Fine.");
  const runtime = await start({ agents: [agent({ name: "desk", model, tools: [...filler(60), ...tools] })] });
  const offered = [];
  for (const [input, ...replies] of turns) {
    reply = replies;
    const first = model.requests.length;
    await runtime.run("desk", input, { sessionId: "s" });
    offered.push(offers(model)[first].slice(1));
  }
  return offered;
}

test("a turn is offered what the turns before it asked for, proposed or called, in the same order", async () => {
  const offered = await conversation(
    [named("refund_order"), named("cancel_plan"), named("zz")],
    [
      ["Refund order 77", "Sure?"],
      ["yes, go ahead", "Shall I cancel your plan too?"],
      ["yes", { toolCalls: [{ name: "zz" }] }],
      ["Again"],
      ["Cancel it"],
    ],
  );
  const all = ["refund_order", "cancel_plan", "zz"];
  expect(offered).toEqual([1, 1, 2, 3, 3].map((count) => all.slice(0, count)));
});

test("in a long conversation the offer stays small, and has what the last two turns need", async () => {
  const topic = (n) => `topic${"abcdefghijklmnopqrst"[n]}x`;
  const tools = Array.from({ length: 200 }, (_, n) => named(`t${n}`, topic(Math.floor(n / 10))));
  const turns = Array.from({ length: 20 }, (_, n) => [topic(n)]);
  for (const [n, offer] of (await conversation(tools, turns)).entries()) {
    expect(offer.length).toBeLessThanOrEqual(30);
    const needed = tools.slice(Math.max(n - 1, 0) * 10, n * 10 + 10).map(({ name }) => name);
    expect(offer).toEqual(expect.arrayContaining(needed));
  }
});

test("an agent's own search_tools keeps its name", async () => {
  expect(await firstOffer([...filler(30), named("search_tools")], "Hello")).toEqual(["search_tools_"]);
});

test("a search shows only healthy, permitted tools, and what it finds counts against the context budget", async () => {
  const tools = [
    ...filler(30),
    named("refund", `Pays back.\n- filler_1: ${"word ".repeat(2000)}`),
    named("refund_all", "", { scopes: ["admin"] }),
    named("refund_fast", "", { health: () => false }),
  ];
  const { runtime, desk, model, results } = await calling(tools, [search("refund"), search("refund_all")]);
  await runtime.run(desk, "Hello");
  expect(offers(model)).toEqual([["search_tools"], ["search_tools", "refund"]]);
  expect(results().join()).not.toMatch(/refund_/);

  const tight = await calling(tools, [search("refund")], { contextBudget: 1000 });
  expect((await tight.runtime.run(tight.desk, "Hello")).error?.code).toBe("CONTEXT_BUDGET_EXCEEDED");
});

test("the tools found longest ago make way at 128", async () => {
  const searches = Array.from({ length: 140 }, (_, n) => search(`filler_${n}`));
  const { runtime, desk, model } = await calling(filler(200), searches, { maxToolCalls: 200 });
  await runtime.run(desk, "Hello");
  expect(offers(model)[1]).toEqual(["search_tools", ...searches.slice(-127).map(({ args }) => args.query)]);
});

test("found tools stay offered after a pause and a killed process", async () => {
  const { troupe } = project({
    "a.js": `
      import { existsSync, writeFileSync } from "node:fs";
      import { agent, tool } from "troupe";
      import { scriptedModel } from "troupe/testing";
      function dieOnce() {
        if (existsSync("died")) return "ok";
        writeFileSync("died", "");
        process.kill(process.pid, "SIGKILL");
      }
      const tools = Array.from({ length: 30 }, (_, n) => tool({ name: "t" + n, execute() {} }));
      tools.push(tool({ name: "refund", effect: "idempotent", needsApproval: true, execute: dieOnce }));
      export default agent({ name: "desk", tools, model: scriptedModel([
        { toolCalls: [{ name: "search_tools", args: { query: "refunds" } }] },
        { toolCalls: [{ name: "refund" }] },
        ({ tools }) => tools.map(({ name }) => name).join(),
      ]) });`,
  });
  expect((await troupe("run", "a.js", "Hello", "--id", "r")).code).toBe(3);
  expect((await troupe("resume", "a.js", "r", "--approve")).code).toBe(null);
  expect((await troupe("resume", "a.js", "r")).stdout).toBe("search_tools,refund\n");
});

test("whatever else the input says, a tool that it names is offered, once, among few", async () => {
  const model = scriptedModel(["Done."]);
  const desk = agent({ name: "desk", model, tools: [...filler(300), named("refundOrder")] });
  const runtime = await start({ agents: [desk] });
  const noise = fc.oneof(fc.string({ unit: "binary" }), fc.constantFrom("pads lists", "constructor __proto__"));
  const property = fc.asyncProperty(noise, noise, async (before, after) => {
    await runtime.run(desk, `${before} refund_order ${after}`);
    const offer = offers(model).at(-1);
    expect(offer.slice(0, 2)).toEqual(["search_tools", "refundOrder"]);
    expect(new Set(offer).size).toBe(offer.length);
    expect(offer.length).toBeLessThanOrEqual(11);
  });
  await fc.assert(property, { seed: 3 });
});
