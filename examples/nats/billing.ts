import { agent, createRuntime, sqliteStore, tool } from "troupe";
import { natsTransport } from "troupe/nats";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

const refund = tool({
  name: "refund",
  description: "Pay an order back.",
  inputSchema: z.object({ order: z.string() }),
  needsApproval: true,
  execute: ({ order }) => `Paid order ${order} back.`,
});
const model = scriptedModel([{ toolCalls: [{ name: "refund", args: { order: "7" } }] }, "Refunded."]);

// #region serve
const runtime = await createRuntime({
  agents: [agent({ name: "billing", model, tools: [refund] })],
  store: sqliteStore(".troupe/billing.db"),
  transport: natsTransport({ servers: process.env.NATS_URL }),
});
console.log("Serving billing.");
process.once("SIGINT", () => runtime.close());
// #endregion
