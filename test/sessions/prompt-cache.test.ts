import { agent, sqliteStore } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { chatting, readsOnce, shareExtending, summaryOf, textIn, tokensIn, words } from "../support/context.ts";
import { scratchStorePath, start } from "../support/world.ts";

const reading = (rounds, sizeAt) => [
  ...Array.from({ length: rounds }, (_, round) => ({ toolCalls: [{ name: "read", args: { size: sizeAt(round) } }] })),
  "Done.",
];
const finding = (find) => ({ steps: [{ before: "build_prompt", step: { name: "find", derived: true, run: find } }] });
const summaryModel = () => scriptedModel(() => summaryOf("Earlier."));
const fromFull = (requests) => requests.slice(requests.findIndex((one) => /left out/.test(textIn(one))) - 1);

test.each([
  ["small results", 8000, () => 150],
  ["large results", 40_000, () => 2000],
  ["uneven results", 20_000, (round) => 50 + ((round * 397) % 1200)],
])("nine in ten requests of a full loop of %s extend the one before", async (_, contextBudget, sizeAt) => {
  const { model, say } = await chatting(reading(120, sizeAt), { contextBudget, maxToolCalls: 200 });
  expect((await say("Go")).output).toBe("Done.");
  expect(Math.max(...model.requests.map(tokensIn))).toBeLessThanOrEqual(contextBudget);
  expect(shareExtending(fromFull(model.requests))).toBeGreaterThanOrEqual(0.9);
});

test("history, memories and passages make way for a loop in few steps", async () => {
  const recalled = Array.from({ length: 100 }, (_, n) => `Fact ${n} ${words(20)}`);
  const passages = recalled.slice(0, 20).map((source) => ({ source, text: words(100) }));
  const history = Array.from({ length: 60 }, (_, n) => ({ role: n % 2 ? "assistant" : "user", content: words(150) }));
  const options = { contextBudget: 16_000, maxToolCalls: 200, ...finding(() => ({ recalled, passages })) };
  const { model, say } = await chatting(
    reading(100, () => 200),
    options,
  );
  expect((await say("Go", { sessionId: undefined, history })).output).toBe("Done.");
  expect(shareExtending(model.requests)).toBeGreaterThanOrEqual(0.9);
});

test("a provider whose counts waver does not move the cut", async () => {
  const script = reading(100, () => 300);
  let count = 0;
  const reply = (request) => {
    const usage = { inputTokens: Math.round(tokensIn(request) * (count % 2 ? 1.22 : 1.28)), outputTokens: 1 };
    return count++ < 100 ? { ...script[0], usage } : "Done.";
  };
  const { model, say } = await chatting(reply, { contextBudget: 16_000, maxToolCalls: 200 });
  await say("Go");
  expect(shareExtending(fromFull(model.requests))).toBeGreaterThanOrEqual(0.9);
});

test.each([
  ["is summarised", summaryModel],
  ["cannot be summarised", () => scriptedModel(() => "No.")],
])("nine in ten turns of a session that %s extend the one before", async (_, make) => {
  const options = { contextBudget: 4000, summaryModel: make() };
  const { model, say } = await chatting(() => words(50), options, { logLevel: "silent" });
  for (let turn = 0; turn < 120; turn++) await say(`${turn} ${words(20 + (turn % 7) * 8)}`);
  expect(textIn(model.requests.at(-1))).not.toMatch(/^0 /m);
  expect(shareExtending(model.requests.slice(40))).toBeGreaterThanOrEqual(0.9);
});

test("so do those of a conversation that the caller keeps", async () => {
  const { model, say } = await chatting(() => "Yes.", { contextBudget: 4000 });
  const history = [];
  for (let turn = 0; turn < 100; turn++) {
    const content = `${turn} ${words(100)}`;
    await say(content, { sessionId: undefined, history });
    history.push({ role: "user", content }, { role: "assistant", content: "Yes." });
  }
  expect(shareExtending(model.requests.slice(40))).toBeGreaterThanOrEqual(0.9);
});

test("so do turns with other passages and more memories each time, and each sees what it found, once", async () => {
  let turn = 0;
  const find = () => ({
    profile: turn < 30 ? "name: Ann" : "name: Ann\ncity: Oslo",
    recalled: Array.from({ length: turn + 1 }, (_, n) => `Fact ${n}.`).reverse(),
    passages: [turn, turn + 1].map((n) => ({ source: `page ${n}.`, text: words(100) })),
  });
  const options = { contextBudget: 16_000, summaryModel: summaryModel(), ...finding(find) };
  const { model, say } = await chatting(readsOnce(100), options);
  for (; turn < 80; turn++) {
    await say(`Question ${turn}`);
    const text = textIn(model.requests.at(-1));
    for (const found of [`page ${turn}.`, `page ${turn + 1}.`, "Fact 0.", `Fact ${turn}.`, "name: Ann"])
      expect(text.split(found), found).toHaveLength(2);
  }
  expect(shareExtending(model.requests.filter((_, index) => index % 2 === 0))).toBeGreaterThanOrEqual(0.9);
});

test("a memory that is erased leaves the session's requests, and was never stored with them", async () => {
  let recalled = ["Is vegan.", "Lives in Oslo."];
  const { model, say, runtime } = await chatting(
    () => "Hi.",
    finding(() => ({ recalled })),
  );
  const first = await say("One");
  recalled = ["Lives in Oslo."];
  await say("Two");
  await say("Three");
  expect(textIn(model.requests[1])).toMatch(/^One\nHi\.\n.*\n\["Lives in Oslo\."\]\nTwo$/);
  expect(shareExtending(model.requests.slice(1))).toBe(1);
  expect(JSON.stringify(await runtime.get(first.id))).not.toMatch(/vegan/);
});

async function shop(path = scratchStorePath()) {
  const model = scriptedModel(() => "Yes.");
  const desk = agent({ name: "desk", model, knowledge: "shop" });
  const runtime = await start({ agents: [desk], store: sqliteStore(path) });
  await runtime.knowledge("shop").addText("kettle", "The kettle costs 30 euros.");
  await runtime.knowledge("shop").addText("toaster", "The toaster costs 45 euros.");
  const say = (text, more) => runtime.run(desk, text, { sessionId: "s", ...more });
  return { model, runtime, say, path };
}

test("a session with knowledge goes on from the same start after a restart", async () => {
  const before = await shop();
  await before.say("Kettle?");
  await before.runtime.close();
  const after = await shop(before.path);
  await after.say("Toaster?");
  expect(textIn(after.model.requests[0])).toMatch(/30 euros.*Kettle\?.*45 euros.*Toaster\?/s);
  expect(shareExtending([...before.model.requests, ...after.model.requests])).toBe(1);
});

test.each([
  [
    "their base has changed",
    ({ runtime }) =>
      runtime
        .knowledge("shop")
        .addText("kettle", "Sold out.")
        .then(() => ({})),
  ],
  ["the scopes are others", () => ({ scopes: ["guest"] })],
  ["the cache is cold", () => void vi.setSystemTime(Date.now() + 2 * 3_600_000)],
])("earlier passages are shown no more once %s", async (_, change) => {
  onTestFinished(() => void vi.useRealTimers());
  const world = await shop();
  await world.say("Kettle?");
  const options = await change(world);
  await world.say("Toaster?", options);
  const [, first] = textIn(world.model.requests[1]).match(/^(.*)/);
  expect(first).toBe("Kettle?");
});

test("passages follow a conversation that the caller keeps, so that it stays cached", async () => {
  const { model, say } = await shop();
  const history = [
    { role: "user", content: "Hello" },
    { role: "assistant", content: "Hi." },
  ];
  await say("Kettle?", { sessionId: undefined, history });
  expect(textIn(model.requests[0])).toMatch(/^Hello\nHi\.\n.*30 euros.*\nKettle\?$/s);
});

test("the model is told when it has no calls left, and later turns are not", async () => {
  const script = ({ tools }) => (tools.length > 0 ? reading(1, () => 1)[0] : "Done.");
  const { model, say } = await chatting(script, { maxToolCalls: 1 });
  await say("One");
  await say("Two");
  expect(model.requests.map((request) => /limit on tool calls/.test(textIn(request)))).toEqual([
    false,
    true,
    false,
    true,
  ]);
});
