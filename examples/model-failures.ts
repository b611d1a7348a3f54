import { agent, createRuntime, memoryStore, TroupeError, tool } from "troupe";
import { scriptedModel } from "troupe/testing";

const usage = { inputTokens: 400_000, outputTokens: 1000 };
const primary = { ...scriptedModel(() => new TroupeError("MODEL_QUOTA", "No credit.")), id: "primary" };
const spare = scriptedModel([
  { toolCalls: [{ name: "look_up" }], usage },
  { text: "It has shipped.", usage },
]);
const lookUp = tool({ name: "look_up", effect: "read", execute: () => "shipped" });

// #region agent
const desk = agent({
  name: "desk",
  model: ({ scopes }) => (scopes.includes("plan:pro") ? "openai/gpt-6.1-sol" : primary),
  fallback: { contextOverflow: ["openai/gpt-6-luna"], other: [spare] },
  budget: { costUsd: 0.5, modelCalls: 20 },
  tools: [lookUp],
});
// #endregion

// #region limits
const runtime = await createRuntime({
  agents: [desk],
  store: memoryStore(),
  models: {
    "openai/gpt-6.1-sol": { maxConcurrent: 20, requestsPerMinute: 500 },
    [primary.id]: { prices: { input: 1, output: 4 } },
    [spare.id]: { prices: { input: 2, cachedInput: 0.2, output: 8 } },
  },
});
// #endregion

// #region budget
const first = await runtime.run(desk, "Where is order 7?");
const isSpent = first.error?.code === "BUDGET_EXCEEDED";
const run = isSpent ? await runtime.fork(first.id, { budget: { costUsd: 2 } }) : first;
console.log(run.output, run.usage.costUsd);
// #endregion
await runtime.close();
