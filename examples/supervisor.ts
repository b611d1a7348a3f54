import { agent, createRuntime, memoryStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

const refund = tool({ name: "refund", needsApproval: true, execute: () => "Refunded." });
const billingModel = scriptedModel([{ toolCalls: [{ name: "refund" }] }, "Order 7 is refunded."]);
const shippingModel = scriptedModel(["The parcel was lost."]);
const toolCalls = [
  { name: "billing", args: { order: 7 } },
  { name: "shipping", args: { input: "Where is order 7?" } },
];
const supervisorModel = scriptedModel([{ toolCalls }, "Your parcel was lost, so we have refunded it."]);

// #region team
const billing = agent({
  name: "billing",
  description: "Refunds an order.",
  inputSchema: z.object({ order: z.int() }),
  model: billingModel,
  tools: [refund],
});
const shipping = agent({ name: "shipping", description: "Tracks parcels.", model: shippingModel });
const supervisor = agent({ name: "supervisor", model: supervisorModel, agents: [billing, shipping] });

const runtime = await createRuntime({ agents: [supervisor], store: memoryStore() });
const paused = await runtime.run(supervisor, "Order 7 never came.");

for (const { id, path, tool } of paused.pending) {
  console.log(path, tool); // [ 'supervisor', 'billing' ] refund
  const run = await runtime.resume(paused.id, { [id]: { approve: true } });
  console.log(run.output);
}
// #endregion
await runtime.close();
