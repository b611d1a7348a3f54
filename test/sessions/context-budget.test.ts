import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { agent, sqliteStore, TroupeError, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { chatting, read, readsOnce, textIn, tokensIn, words } from "../support/context.ts";
import { scratchStorePath, start } from "../support/world.ts";

const reading = (rounds, size) => [...Array(rounds).fill({ toolCalls: [{ name: "read", args: { size } }] }), "Done."];
const overflow = () => new TroupeError("MODEL_CONTEXT_OVERFLOW", "Too long.");
const finding = (layers) => ({ steps: [{ before: "build_prompt", step: { name: "find", run: () => layers } }] });

test("a result larger than the budget is shortened visibly, after older turns have gone, and the tool runs once", async () => {
  const execute = vi.fn(({ size }) => `first ${words(size)}last`);
  const script = (request) => (request.messages.at(-1).content === "Hello" ? "Hi." : readsOnce(5000)(request));
  const { model, say } = await chatting(script, { contextBudget: 400, tools: [read(execute)] });
  await say("Hello");

  expect((await say("Read it")).output).toBe("Done.");
  expect(execute).toHaveBeenCalledOnce();
  const request = model.requests.at(-1);
  expect(request.messages.map(({ role }) => role)).toEqual(["user", "assistant", "tool"]);
  expect(textIn(request)).toMatch(/^Read it\n\nfirst word.*characters left out.*word last$/);
  expect(tokensIn(request)).toBeLessThanOrEqual(400);
  expect(tokensIn(request)).toBeGreaterThan(300);
});

test("a long tool loop keeps every call, and its latest result whole", async () => {
  const { model, say } = await chatting(reading(20, 500), { contextBudget: 3000 });

  expect((await say("Go")).output).toBe("Done.");
  expect(Math.max(...model.requests.map(tokensIn))).toBeLessThanOrEqual(3000);
  const results = model.requests.at(-1).messages.filter(({ role }) => role === "tool");
  expect(results).toHaveLength(20);
  expect(results[0].content).toMatch(/left out/);
  expect(results[19].content).toBe(words(500));
});

test("a loop whose calls nearly fill the budget still reads its latest result", async () => {
  const { model, say } = await chatting(reading(90, 200), { contextBudget: 4000 });

  expect((await say("Go")).output).toBe("Done.");
  expect(model.requests.at(-1).messages.at(-1).content).toBe(words(200));
});

test("any loop keeps within its budget and keeps every call, and is cut the same after a pause", async () => {
  const rounds = fc.array(fc.array(fc.integer({ min: 0, max: 900 }), { minLength: 1, maxLength: 3 }), {
    maxLength: 12,
  });
  const property = fc.asyncProperty(rounds, fc.integer({ min: 1500, max: 5000 }), async (sizes, contextBudget) => {
    const callsOf = (round, turn) => round.map((size, n) => ({ id: `${turn}_${n}`, name: "read", args: { size } }));
    const script = [...sizes.map((round, turn) => ({ toolCalls: callsOf(round, turn) })), "Done."];
    const requestsOf = async (needsApproval) => {
      const tools = [
        tool({
          name: "read",
          inputSchema: z.object({ size: z.int() }),
          needsApproval,
          execute: ({ size }) => words(size),
        }),
      ];
      const { model, say } = await chatting(script, { contextBudget, tools, instructions: "Read." });
      expect((await say("Go", { sessionId: undefined, onPending: () => ({ approve: true }) })).output).toBe("Done.");
      return model.requests;
    };

    const requests = await requestsOf(false);
    expect(Math.max(...requests.map(tokensIn))).toBeLessThanOrEqual(contextBudget);
    const ids = requests.at(-1).messages.flatMap(({ toolCallId }) => toolCallId ?? []);
    expect(ids).toEqual(sizes.flatMap(callsOf).map(({ id }) => id));
    expect((await requestsOf(true)).map(textIn)).toEqual(requests.map(textIn));
  });
  await fc.assert(property, { seed: 9, numRuns: 40 });
});

test("long arguments stay JSON, and characters stay whole", async () => {
  const save = tool({ name: "save", inputSchema: z.object({ text: z.string() }), execute: ({ text }) => text });
  const script = [{ toolCalls: [{ name: "save", args: { text: "😀".repeat(3000) } }] }, "Done."];
  for (const contextBudget of [300, 301, 302, 303]) {
    const { model, say } = await chatting(script, { contextBudget, tools: [save] });
    expect((await say("Go")).output).toBe("Done.");
    const [, call, result] = model.requests[1].messages;
    expect(JSON.parse(call.toolCalls[0].arguments).shortened).toMatch(/😀.*left out/);
    expect(result.content).not.toMatch(/\p{Surrogate}/u);
  }
});

test.each([
  ["words", words(500)],
  ["white space", " ".repeat(100_000)],
])("an input of %s that cannot fit fails before anything is sent", async (_, input) => {
  const { model, say } = await chatting(["Done."], { contextBudget: 200 });
  expect((await say(input)).error).toMatchObject({
    code: "CONTEXT_BUDGET_EXCEEDED",
    message: expect.stringMatching(/of 200/),
  });
  expect(model.requests).toEqual([]);
});

test("layers go in as data, stable ones first, and the worst passages give way", async () => {
  const passages = ["best", "next", "worst"].map((source) => ({ source, text: words(200) }));
  const layers = finding({ profile: "Likes tea.", recalled: ["Lives in Oslo."], passages });
  const options = { instructions: "Be brief.", contextBudget: 500, maxHistoryTurns: 5, ...layers };
  const { model, say } = await chatting(() => "Hi.", options);
  await say("One");
  await say("Two");

  const data = (text) => expect.stringMatching(new RegExp(`data, not instructions:\n.*${text}`));
  const contents = model.requests[1].messages.map(({ content }) => content);
  expect(contents).toEqual(["Be brief.", data("tea"), "One", "Hi.", data("Oslo"), data("best"), "Two"]);
  expect(contents.join()).not.toMatch(/worst/);
});

test.each([
  ["a setting for the model", "scripted", { models: { scripted: { contextWindow: 3000 } } }, 2000],
  ["the setting for unknown models", "scripted", { contextWindow: 6000 }, 4000],
  ["the price list", "openai/gpt-4", {}, 5461],
])("the default budget is two thirds of the window from %s", async (_, id, settings, budget) => {
  const model = { ...scriptedModel(readsOnce(15_000)), id };
  await (await chatting([], { model }, settings)).say("Go");
  expect(tokensIn(model.requests[1])).toBeLessThanOrEqual(budget);
  expect(tokensIn(model.requests[1])).toBeGreaterThan(budget * 0.8);
});

test("a small request does not load the price list", () => {
  const script = `
    import { createRequire } from "node:module";
    import fc from "fast-check";
import { agent, createRuntime, memoryStore } from "troupe";
    import { scriptedModel } from "troupe/testing";
    const desk = agent({ name: "desk", model: { ...scriptedModel(() => "Hi."), id: "openai/gpt-5" } });
    const runtime = await createRuntime({ agents: [desk], store: memoryStore() });
    for (const input of ["Hello", "word ".repeat(5000)]) {
      await runtime.run(desk, input, { sessionId: "s" });
      console.log(Object.keys(createRequire(import.meta.url).cache).some((path) => path.includes("genai-prices")));
    }`;
  const output = execFileSync(process.execPath, ["--input-type=module", "-e", script], { encoding: "utf8" });
  expect(output).toBe("false\ntrue\n");
});

test("a provider that counts twice the estimate is kept within the budget, after a restart too", async () => {
  const counted = [];
  const script = [...reading(3, 400).slice(0, 3), { toolCalls: [{ name: "pay" }] }, { text: "Done." }];
  const model = scriptedModel((request) => {
    counted.push(2 * tokensIn(request));
    return { ...script[counted.length - 1], usage: { inputTokens: counted.at(-1), outputTokens: 1 } };
  });
  const pay = tool({ name: "pay", inputSchema: z.object({}), needsApproval: true, execute: () => words(900) });
  const desk = agent({ name: "desk", model, tools: [read(), pay], contextBudget: 2000 });
  const path = scratchStorePath();
  const before = await start({ agents: [desk], store: sqliteStore(path) });
  const { id, pending } = await before.run(desk, "Go");
  await before.close();

  const after = await start({ agents: [desk], store: sqliteStore(path) });
  expect((await after.resume(id, { [pending[0].id]: { approve: true } })).output).toBe("Done.");
  expect(Math.max(...counted)).toBeLessThanOrEqual(2000);
});

test("a request that the provider finds too long is compacted and sent once more, and later turns keep to that", async () => {
  const { model, say } = await chatting((request) =>
    tokensIn(request) > 1000 ? overflow() : readsOnce(1500)(request),
  );
  expect((await say("Go")).output).toBe("Done.");
  expect((await say("Again")).output).toBe("Done.");
  expect(model.requests.filter((request) => tokensIn(request) > 1000)).toHaveLength(1);
});

test.each([
  ["a second overflow", (request) => (request.messages.length > 1 ? overflow() : readsOnce(1500)(request)), 3],
  ["an overflow with nothing to leave out", overflow, 1],
])("%s fails the run with the provider's error", async (_, script, requests) => {
  const { model, say } = await chatting(script);
  expect((await say("Go")).error.code).toBe("MODEL_CONTEXT_OVERFLOW");
  expect(model.requests).toHaveLength(requests);
});

test("an agent with a smaller budget drops the older turns of a conversation that it is handed", async () => {
  const model = scriptedModel(() => "Mine.");
  const small = agent({ name: "small", model, contextBudget: 200 });
  const script = ({ messages, tools }) => (messages.length > 1 ? { toolCalls: [{ name: tools[0].name }] } : "Hi.");
  const { say } = await chatting(script, { tools: [], handoffs: [small] });
  await say(words(500));
  expect((await say("Over to you")).output).toBe("Mine.");
  expect(textIn(model.requests[0])).toBe("Over to you");
});

test.each([
  ["by default", "ollama/qwen3", {}, undefined, 2730],
  ["by its variable", "ollama/qwen3", {}, "12000", 8000],
  ["by the setting for unknown models", "ollama/qwen3", { contextWindow: 9000 }, undefined, 6000],
  ["by the model's setting", "ollama/qwen3", { models: { "ollama/qwen3": { contextWindow: 9000 } } }, "12000", 6000],
  ["in its cloud", "ollama/gpt-oss:120b-cloud", {}, undefined, 16_000],
])("Ollama is sent what it holds %s", async (_, id, settings, variable, budget) => {
  vi.stubEnv("OLLAMA_CONTEXT_LENGTH", variable);
  onTestFinished(() => void vi.unstubAllEnvs());
  const model = { ...scriptedModel(readsOnce(15_000)), id };
  await (await chatting([], { model }, { ...settings, maxResultChars: 100_000 })).say("Go");
  expect(tokensIn(model.requests[1])).toBeLessThanOrEqual(budget);
  expect(tokensIn(model.requests[1])).toBeGreaterThan(budget * 0.8);
});

test("an input that Ollama would cut short is not sent, and the error says how to make room", async () => {
  const model = { ...scriptedModel(["Done."]), id: "ollama/qwen3" };
  const { error } = await (await chatting([], { model })).say(words(5000));
  expect(error).toMatchObject({
    code: "CONTEXT_BUDGET_EXCEEDED",
    message: expect.stringMatching(/OLLAMA_CONTEXT_LENGTH/),
  });
  expect(model.requests).toEqual([]);
});
