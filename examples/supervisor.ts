import { agent, createRuntime, tool } from "troupe";
import { scriptedModel } from "troupe/testing";

const billing = agent({
  name: "billing",
  description: "Refunds an order.",
  model: scriptedModel([{ toolCalls: [{ name: "refund" }] }, "Refunded."]),
  tools: [tool({ name: "refund", needsApproval: true, execute: () => "Paid." })],
});
const desk = agent({
  name: "desk",
  model: scriptedModel([{ toolCalls: [{ name: "billing", args: { input: "Refund order 7" } }] }, "All done."]),
  agents: [billing],
});

const runtime = await createRuntime({ agents: [desk] });
const { id, pending } = await runtime.run(desk, "Order 7 never came.");
console.log(pending[0].path); // [ "desk", "billing" ]
console.log((await runtime.resume(id, { [pending[0].id]: { approve: true } })).output); // All done.
