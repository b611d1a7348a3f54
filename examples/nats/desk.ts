import { agent, createRuntime, remoteAgent } from "troupe";
import { natsTransport } from "troupe/nats";
import { scriptedModel } from "troupe/testing";

const model = scriptedModel([
  { toolCalls: [{ name: "billing", args: { input: "Refund order 7" } }] },
  "Your refund is on its way.",
]);

const billing = remoteAgent({ name: "billing", description: "Pays orders back." });
const desk = agent({ name: "desk", model, agents: [billing] });
const runtime = await createRuntime({ agents: [desk], transport: natsTransport({ servers: process.env.NATS_URL }) });

const { id, status, pending } = await runtime.run(desk, "Order 7 came broken.");
console.log(status, pending[0].path.join(" > "), pending[0].tool); // PAUSED desk > billing refund

const done = await runtime.resume(id, { [pending[0].id]: { approve: true } });
console.log(done.status, done.output); // SUCCEEDED Your refund is on its way.
await runtime.close();
