import { agent, tool } from "troupe";
import { type ScriptedReply, scriptedModel } from "troupe/testing";
import { z } from "zod";

/** A real model if there is a key, and otherwise a script, so that this runs as it is. */
const modelOr = (...script: ScriptedReply[]) =>
  process.env.OPENAI_API_KEY
    ? "openai/gpt-6.1-sol"
    : scriptedModel(({ messages }) => script[messages.at(-1)?.role === "user" ? 0 : 1] ?? "Done.");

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
  model: modelOr({ toolCalls: [{ name: "refund", args: { order: "7", cents: 4200 } }] }, "I have dealt with order 7."),
  tools: [refund],
});

export default agent({
  name: "desk",
  instructions: "You are a shop's help desk. Ask payments for refunds.",
  model: modelOr(
    { toolCalls: [{ name: "payments", args: { input: "Refund order 7" } }] },
    "Payments has dealt with order 7.",
  ),
  agents: [payments],
});
