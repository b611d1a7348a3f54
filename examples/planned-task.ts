import { agent, createRuntime, memoryStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

const refund = tool({
  name: "refund",
  description: "Pay an order back.",
  inputSchema: z.object({ order: z.string() }),
  needsApproval: true,
  execute: ({ order }) => `Order ${order} is refunded.`,
});
const tracker = agent({ name: "tracker", description: "Finds parcels.", model: scriptedModel(["Lost in transit."]) });

// #region intent
const intent = {
  goal: "Refund order 7 if its parcel is lost",
  tasks: [
    { name: "trace", instructions: "Find the parcel of order 7.", agent: "tracker", weight: 8 },
    {
      name: "pay",
      instructions: "If the parcel is lost, refund order 7.",
      tools: ["refund"],
      dependencies: [{ task: "trace", kind: "MUST_BEFORE" }],
    },
  ],
};
// #endregion

const plannerModel = scriptedModel([JSON.stringify(intent)]);
// The agent's model does the task "pay", and then, with no tools left, writes the answer.
const model = scriptedModel([
  ({ tools }) =>
    tools.length > 0
      ? { toolCalls: [{ name: "refund", args: { order: "7" } }] }
      : "Your parcel was lost, so we have refunded order 7.",
  "Refunded.",
]);

// #region plan
const desk = agent({ name: "desk", model, tools: [refund], agents: [tracker], plan: { model: plannerModel } });
const runtime = await createRuntime({ agents: [desk], store: memoryStore() });

const paused = await runtime.run(desk, "Order 7 never came. Refund it if it is lost.");
console.log(paused.intent?.goal, paused.tasks);

const approvals = Object.fromEntries(paused.pending.map(({ id }) => [id, { approve: true }]));
console.log((await runtime.resume(paused.id, approvals)).output);
// #endregion
await runtime.close();
