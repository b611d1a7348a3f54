import { execFileSync } from "node:child_process";
import { agent, contextWindowOf, sqliteStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { mockOpenAI } from "../support/mock-openai.ts";
import { collect, scratchStorePath, start } from "../support/world.ts";

const USAGE = { inputTokens: 1000, cachedInputTokens: 400, outputTokens: 100 };
const models = { mine: { prices: { input: 2, cachedInput: 0.5, output: 10 } } };

/** Charges twice, then answers. */
async function chargingDesk(id, options = {}, usage = USAGE) {
  const turn = { toolCalls: [{ name: "charge" }], usage };
  const model = { ...scriptedModel([turn, turn, { text: "Done.", usage }]), id };
  const execute = vi.fn(() => "paid");
  const desk = agent({ name: "desk", model, tools: [tool({ name: "charge", execute })], ...options });
  return { model, execute, runtime: await start({ agents: [desk], models }) };
}

test.each([
  ["mine", 0.0024],
  ["openai/gpt-5", 0.0018],
  ["openrouter/openai/gpt-5", 0.0018],
  ["anthropic.messages/claude-sonnet-4-5", 0.00342],
])("each call to %s is priced, with cached tokens as such", async (id, costUsd) => {
  const { runtime } = await chargingDesk(id);
  const run = await runtime.run("desk", "Go");
  const call = (await collect(runtime.events(run.id))).find(({ type }) => type === "model.finished");
  expect(call.usage.costUsd).toBeCloseTo(costUsd, 9);
  expect(run.usage).toMatchObject({ modelCalls: 3, costUsd: expect.closeTo(3 * costUsd, 9) });
});

test("an unknown model has no cost and no context window, and does not load the price list", () => {
  const script = `
    import { createRequire } from "node:module";
    import { contextWindowOf } from "troupe";
    const isLoaded = () => Object.keys(createRequire(import.meta.url).cache).some((path) => path.includes("genai-prices"));
    for (const id of ["openai/llama-4", "ollama/gpt-oss", "mine", "openai/gpt-5"]) console.log(contextWindowOf(id), isLoaded());`;
  const output = execFileSync(process.execPath, ["--input-type=module", "-e", script], { encoding: "utf8" });
  expect(output).toBe(`${"undefined false\n".repeat(3)}400000 true\n`);
  expect(contextWindowOf("anthropic/no-such-model")).toBeUndefined();
});

test.each([
  ["tokens", 2000],
  ["costUsd", 0.004],
  ["modelCalls", 2],
])("a budget in %s stops the run before its next call, and a fork goes on", async (measure, limit) => {
  const { runtime, model, execute } = await chargingDesk("mine", { budget: { [measure]: limit }, retries: 2 });
  const run = await runtime.run("desk", "Go");
  expect(run.error).toEqual({ code: "BUDGET_EXCEEDED", message: expect.stringContaining(`${measure} of ${limit}`) });
  expect(model.requests).toHaveLength(2);

  expect((await runtime.fork(run.id, { budget: { [measure]: 0 } })).error.code).toBe("BUDGET_EXCEEDED");
  expect((await runtime.fork(run.id, { budget: { [measure]: limit * 2 } })).output).toBe("Done.");
  expect(execute).toHaveBeenCalledTimes(2);
});

test("a run's budget replaces only the limits that it names", async () => {
  const { runtime } = await chargingDesk("mine", { budget: { modelCalls: 1, tokens: 2000 } });
  const run = await runtime.run("desk", "Go", { budget: { modelCalls: 9, tokens: undefined } });
  expect(run.error.message).toContain("2200 of its budget.tokens");
});

test.each([
  ["no price", { costUsd: 1 }, USAGE, 0],
  ["no usage", { tokens: 9000 }, null, 1],
  ["nonsense for usage", { tokens: 9000 }, { inputTokens: Number.NaN, outputTokens: 1 }, 1],
])("a budget on a model with %s stops the run", async (_, budget, usage, calls) => {
  const { runtime, model } = await chargingDesk("openai/gpt-unheard-of", { budget }, usage);
  expect((await runtime.run("desk", "Go")).error.code).toBe("BUDGET_UNMEASURABLE");
  expect(model.requests).toHaveLength(calls);
});

test("a function chooses each run's model", async () => {
  const choices = { ann: scriptedModel(["Large."]), bob: scriptedModel(["Small."]) };
  const runtime = await start({ agents: [agent({ name: "desk", model: async ({ userId }) => choices[userId] })] });
  const ask = (userId) => runtime.run("desk", "Hi", { userId });
  expect([(await ask("ann")).output, (await ask("bob")).output]).toEqual(["Large.", "Small."]);
  expect((await ask("eve")).error.message).toContain('model function of agent "desk"');
});

test("a run keeps its model and budget over a restart, and a fork may take another", async () => {
  const { baseURL, requests } = await mockOpenAI([{ toolCalls: [{ name: "pay" }] }, "Paid."]);
  vi.stubEnv("OPENAI_BASE_URL", baseURL);
  onTestFinished(() => void vi.unstubAllEnvs());
  const pay = tool({ name: "pay", needsApproval: true, execute: () => "paid" });
  const agents = [agent({ name: "desk", model: scriptedModel([]), tools: [pay] })];
  const path = scratchStorePath();

  const before = await start({ agents, store: sqliteStore(path) });
  await expect(before.run("desk", "Pay", { model: "gpt-5" })).rejects.toMatchObject({ code: "INVALID_OPTION" });
  const { id, pending } = await before.run("desk", "Pay", { model: "openai/a", budget: { modelCalls: 1 } });
  await before.close();

  const after = await start({ agents, store: sqliteStore(path) });
  expect((await after.resume(id, { [pending[0].id]: { approve: true } })).error.code).toBe("BUDGET_EXCEEDED");
  expect(await after.fork(id)).toMatchObject({ output: "Paid.", model: "openai/a" });
  await after.fork(id, { model: "openai/b" });
  expect(requests.map(({ body }) => body.model)).toEqual(["a", "a", "b"]);
});
