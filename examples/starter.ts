import { agent, tool } from "troupe";
import { type ScriptedToolCall, scriptedModel } from "troupe/testing";
import { z } from "zod";

/** A real model if there is a key, so that this runs as it is. Otherwise a script: it makes one call, and reports on it. */
const modelOr = (call: ScriptedToolCall, done: string) =>
  process.env.OPENAI_API_KEY
    ? "openai/gpt-6.1-sol"
    : scriptedModel(({ messages }) => {
        const last = messages.at(-1);
        if (last?.role !== "tool") return { toolCalls: [call] };
        return last.isError || last.content === NOT_DONE ? NOT_DONE : done;
      });

const NOT_DONE = "Order 7 has not been refunded.";

const refund = tool({
  name: "refund",
  description: "Pay an order back.",
  inputSchema: z.object({ order: z.string(), cents: z.int().positive() }),
  needsApproval: true,
  // Whichever run, fork or process asks, an order is refunded once.
  once: ({ order }) => order,
  // A tool is a write by default, so it is never repeated blindly. Pass the key on to your payment provider.
  execute: ({ order, cents }, { idempotencyKey }) => ({ order, refundedCents: cents, reference: idempotencyKey }),
});

const payments = agent({
  name: "payments",
  description: "Pays orders back.",
  model: modelOr({ name: "refund", args: { order: "7", cents: 4200 } }, "I have dealt with order 7."),
  tools: [refund],
});

export default agent({
  name: "desk",
  instructions: "You are a shop's help desk. Ask payments for refunds.",
  model: modelOr({ name: "payments", args: { input: "Refund order 7" } }, "Payments has dealt with order 7."),
  agents: [payments],
});
