// A refund desk. With OPENAI_API_KEY set:
//
//   npx troupe run examples/refund-desk.ts "Refund order 7"
//
// For another OpenAI-compatible server, also set OPENAI_BASE_URL and MODEL.
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { agent, TroupeError, tool } from "troupe";
import { z } from "zod";

/** Stands in for a payment provider: each line is money that has moved. */
const LEDGER = "ledger.jsonl";

const orders = new Map([
  ["7", { item: "Teapot", paidCents: 4200 }],
  ["8", { item: "Kettle", paidCents: 6500 }],
]);

function payments(): { order: string; cents: number; key: string }[] {
  const lines = existsSync(LEDGER) ? readFileSync(LEDGER, "utf8").split("\n") : [];
  return lines.filter(Boolean).map((line) => JSON.parse(line));
}

function findOrder(id: string): { item: string; paidCents: number; refundedCents: number } {
  const order = orders.get(id);
  // The model is told what a tool throws. TOOL_FAILED says that nothing has happened.
  if (!order) throw new TroupeError("TOOL_FAILED", `There is no order ${id}.`);
  const refunds = payments().filter((payment) => payment.order === id);
  return { ...order, refundedCents: refunds.reduce((sum, { cents }) => sum + cents, 0) };
}

const lookUpOrder = tool({
  name: "look_up_order",
  description: "Find what an order cost, and how much of that has been refunded.",
  inputSchema: z.object({ order: z.string().describe("The order's number, in digits") }),
  effect: "read",
  execute: ({ order }) => findOrder(order),
});

const refund = tool({
  name: "refund",
  description: "Pay back all or part of an order. Each order can be refunded once.",
  inputSchema: z.object({ order: z.string(), cents: z.int().positive() }),
  needsApproval: true,
  // Whichever run, fork or process asks, an order is refunded once.
  once: ({ order }) => order,
  execute({ order, cents }, { idempotencyKey }) {
    const { paidCents } = findOrder(order);
    if (cents > paidCents) throw new TroupeError("TOOL_FAILED", `The order cost only ${paidCents} cents.`);
    appendFileSync(LEDGER, `${JSON.stringify({ order, cents, key: idempotencyKey })}\n`, { flush: true });
    return { refundedCents: cents };
  },
  // If the process dies during `execute`, Troupe asks this instead of paying again.
  reconcile(_args, { idempotencyKey }) {
    const payment = payments().find(({ key }) => key === idempotencyKey);
    return payment ? { result: { refundedCents: payment.cents } } : { retry: true };
  },
});

export default agent({
  name: "refund_desk",
  model: `openai/${process.env.MODEL ?? "gpt-6.1-sol"}`,
  instructions:
    "You work at a shop's refund desk. Look the order up, then refund all of it unless the customer asks " +
    "for less. Staff approve each refund, so do not ask for confirmation. Answer in a sentence or two.",
  tools: [lookUpOrder, refund],
});
