import { agent, createRuntime, sqliteStore, tool } from "troupe";
import { natsTransport } from "troupe/nats";
import { scriptedModel } from "troupe/testing";

const refund = tool({ name: "refund", needsApproval: true, execute: () => "Paid." });
const model = scriptedModel([{ toolCalls: [{ name: "refund" }] }, "Refunded."]);

const runtime = await createRuntime({
  agents: [agent({ name: "billing", model, tools: [refund] })],
  store: sqliteStore(".troupe/billing.db"),
  transport: natsTransport({ servers: process.env.NATS_URL }),
});
console.log("Serving billing.");
process.once("SIGINT", () => runtime.close());
