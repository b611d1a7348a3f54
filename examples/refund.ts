import { agent, createRuntime, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

const refund = tool({
  name: "refund",
  inputSchema: z.object({ order: z.string() }),
  needsApproval: true,
  execute: ({ order }) => `Paid order ${order} back.`,
});
// A script needs no API key. For a real model, write model: "openai/gpt-6.1-sol".
const model = scriptedModel([{ toolCalls: [{ name: "refund", args: { order: "7" } }] }, "Refunded."]);
const desk = agent({ name: "desk", model, tools: [refund] });

const today = await createRuntime({ agents: [desk] }); // stores in .troupe/runs.db
const { id, status, pending } = await today.run(desk, "Refund order 7");
console.log(status); // PAUSED
await today.close();

const nextWeek = await createRuntime({ agents: [desk] }); // or in another process
const done = await nextWeek.resume(id, { [pending[0].id]: { approve: true } });
console.log(done.status, done.output); // SUCCEEDED Refunded.
await nextWeek.close();
