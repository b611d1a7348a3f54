import { agent, createRuntime, memoryStore, tool } from "troupe";
import { scriptedModel } from "troupe/testing";
import { z } from "zod";

const refund = tool({ name: "refund", inputSchema: z.object({}), needsApproval: true, execute: () => "paid" });
const model = scriptedModel([{ toolCalls: [{ name: "refund" }] }, "Refunded."]);
const store = memoryStore();

// #region versions
const v1 = agent({ name: "desk", version: "1", model, tools: [refund] });
const before = await createRuntime({ agents: [v1], store });
const waiting = await before.run("desk", "Refund order 7"); // PAUSED, for an approval
await before.close();

const v2 = v1.with({ version: "2", instructions: "Offer a voucher first." });
const after = await createRuntime({ agents: [v2, v1], store }); // the first takes new runs
const answers = Object.fromEntries(waiting.pending.map(({ id }) => [id, { approve: true as const }]));
const run = await after.resume(waiting.id, answers);
console.log(run.version, run.output); // 1 Refunded.
// #endregion
await after.close();
