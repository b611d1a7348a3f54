import { agent, createRuntime, memoryStore, TroupeError, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

const paid = new Map<string, string>();
const bank = {
  has: (order: string) => order === "7",
  pay: (order: string, key: string) => paid.set(key, `Refunded order ${order}.`).get(key),
  find: (key: string) => paid.get(key),
};

// #region tool
const refund = tool({
  name: "refund",
  inputSchema: z.object({ order: z.string() }),
  once: ({ order }) => order,
  execute({ order }, { idempotencyKey }) {
    if (!bank.has(order)) throw new TroupeError("TOOL_FAILED", `There is no order ${order}.`);
    return bank.pay(order, idempotencyKey);
  },
  reconcile(_, { idempotencyKey }) {
    const result = bank.find(idempotencyKey);
    return result ? { result } : { retry: true };
  },
});
// #endregion

const model = scriptedModel([{ toolCalls: [{ name: "refund", args: { order: "7" } }] }, "It is refunded."]);
const desk = agent({ name: "desk", model, tools: [refund] });
const runtime = await createRuntime({ agents: [desk], store: memoryStore() });
await Promise.all([runtime.run(desk, "Refund order 7"), runtime.run(desk, "Refund order 7, I said")]);
console.log(`Payments: ${paid.size}`); // 1
await runtime.close();
