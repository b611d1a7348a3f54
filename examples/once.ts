import { agent, createRuntime, memoryStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

const bank = new Map<string, string>();
const refund = tool({
  name: "refund",
  inputSchema: z.object({ order: z.string() }),
  once: ({ order }) => order, // one refund for each order
  execute({ order }, { idempotencyKey }) {
    bank.set(idempotencyKey, order);
    return "Paid.";
  },
  // Asked when nobody knows whether the payment was made.
  reconcile: (_, { idempotencyKey }) => (bank.has(idempotencyKey) ? { result: "Paid." } : { retry: true }),
});
const model = scriptedModel([{ toolCalls: [{ name: "refund", args: { order: "7" } }] }, "Refunded."]);
const desk = agent({ name: "desk", model, tools: [refund] });

const runtime = await createRuntime({ agents: [desk], store: memoryStore() });
await Promise.all([runtime.run(desk, "Refund order 7"), runtime.run(desk, "Refund order 7, I said")]);
console.log(bank.size); // 1
