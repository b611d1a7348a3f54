import { agent, createRuntime, memoryStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

const findOrder = tool({
  name: "find_order",
  description: "Look an order up.",
  effect: "read",
  inputSchema: z.object({ order: z.string() }),
  execute: () => ({ refundedCents: 124_950 }),
});

const model = scriptedModel([
  { toolCalls: [{ name: "find_order", args: { order: "7" } }] },
  "It was refunded.",
  "We refunded $1,249.50 for order 7. It will arrive within 3 days.",
]);
const thinker = scriptedModel([JSON.stringify({ steps: ["Look order 7 up.", "Say how much was refunded."] })]);
const evaluator = scriptedModel(({ messages }) => {
  const completeness = String(messages.at(-1)?.content).includes("$") ? 1 : 0.4;
  return JSON.stringify({ feedback: "Give the amount.", accuracy: 1, completeness, relevance: 1, clarity: 1 });
});

// #region desk
const desk = agent({
  name: "desk",
  model,
  tools: [findOrder],
  reason: { model: thinker },
  reflect: { model: evaluator, threshold: 0.8 },
  verify: { checks: ["urls", "numbers"] },
});

const runtime = await createRuntime({ agents: [desk], store: memoryStore() });
const run = await runtime.run(desk, "How much did I get back for order 7?");

console.log(run.output); // We refunded $1,249.50 for order 7. It will arrive within 3 days. [unverified]
console.log(run.reflection?.status, run.reflection?.revisions); // passed 1
console.log(run.verification?.findings); // [{ check: "numbers", text: "3", action: "marked", … }]
// #endregion
await runtime.close();
