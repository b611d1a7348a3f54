import { agent, createRuntime, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

const findOrder = tool({
  name: "find_order",
  description: "Say where an order is.",
  inputSchema: z.object({ order: z.string() }),
  effect: "read", // safe to run again after a crash
  execute: ({ order }) => ({ order, state: "shipped" }),
});

const script = [{ toolCalls: [{ name: "find_order", args: { order: "7" } }] }, "Order 7 has shipped."];
const desk = agent({
  name: "desk",
  model: process.env.OPENAI_API_KEY ? "openai/gpt-6.1-sol" : scriptedModel(script),
  instructions: "Answer questions about orders.",
  tools: [findOrder],
});

const runtime = await createRuntime({ agents: [desk] });
const run = await runtime.run(desk, "Where is order 7?");
console.log(run.status === "SUCCEEDED" ? run.output : run.error);
await runtime.close();
