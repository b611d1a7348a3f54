import { agent, createRuntime, memoryStore } from "troupe";
import { scriptedModel } from "troupe/testing";

const model = scriptedModel(() => "I have looked into it, and the parcel is on its way. ".repeat(8));
const summaryModel = scriptedModel(() =>
  JSON.stringify({ summary: "The customer is waiting for a parcel.", keyPassages: ["order A-1042"] }),
);

// #region budget
const desk = agent({ name: "desk", model, contextBudget: 1000, summaryModel });
const runtime = await createRuntime({ agents: [desk], store: memoryStore() });

const chat = { userId: "u1", sessionId: "parcel" };
await runtime.run(desk, "Where is order A-1042?", chat);
for (let turn = 0; turn < 20; turn++) await runtime.run(desk, "Any news?", chat);
// #endregion

console.log(model.requests.at(-1)?.messages[0]?.content);
await runtime.close();
