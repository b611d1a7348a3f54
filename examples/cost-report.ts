import { agent, createRuntime, memoryStore } from "troupe";
import { scriptedModel } from "troupe/testing";

const model = scriptedModel([{ text: "Done.", usage: { inputTokens: 1200, outputTokens: 300 } }]);
const desk = agent({ name: "desk", model });
const models = { [model.id]: { prices: { input: 2, output: 10 } } };
const runtime = await createRuntime({ agents: [desk], store: memoryStore(), models });
for (const tenantId of ["acme", "acme", "globex"]) await runtime.run(desk, "Where is order 7?", { tenantId });

// #region report
const lastMonth = new Date(Date.now() - 30 * 86_400_000);
for (const row of await runtime.usage({ by: ["tenantId", "day"], since: lastMonth }))
  console.log(row.tenantId, row.day, row.inputTokens, row.outputTokens, row.costUsd);
// #endregion

await runtime.close();
