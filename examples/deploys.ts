import { agent, createRuntime, tool } from "troupe";
import { scriptedModel } from "troupe/testing";

const refund = tool({ name: "refund", needsApproval: true, execute: () => "Paid." });
const model = scriptedModel([{ toolCalls: [{ name: "refund" }] }, "Refunded."]);
const v1 = agent({ name: "desk", version: "1", model, tools: [refund] });

const before = await createRuntime({ agents: [v1] });
const { id, pending } = await before.run("desk", "Refund order 7"); // waits for an approval
await before.close();

const v2 = v1.with({ version: "2", instructions: "Offer a voucher first." });
const after = await createRuntime({ agents: [v2, v1] }); // new runs get the first
const run = await after.resume(id, { [pending[0].id]: { approve: true } });
console.log(run.version, run.output); // 1 Refunded.
