import { agent, createRuntime, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

const refund = tool({
  name: "refund",
  inputSchema: z.object({ dollars: z.number() }),
  needsApproval: ({ dollars }) => dollars > 100,
  execute: ({ dollars }) => `Paid $${dollars}.`,
});
const model = scriptedModel([{ toolCalls: [{ name: "refund", args: { dollars: 250 } }] }, "Refunded."]);
const desk = agent({ name: "desk", model, tools: [refund] });

const runtime = await createRuntime({ agents: [desk] });
const { id, pending } = await runtime.run(desk, "Refund $250");
console.log(pending[0].kind, pending[0].args); // approval { dollars: 250 }

// Now or next week, in any process that has the agent and the store.
const run = await runtime.resume(id, { [pending[0].id]: { approve: true } }, { by: "manager" });
console.log(run.output); // Refunded.
