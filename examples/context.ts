import { agent, createRuntime, memoryStore } from "troupe";
import { scriptedModel } from "troupe/testing";

const model = scriptedModel(() => "The parcel is on its way. ".repeat(16));
const summaryModel = scriptedModel(() => JSON.stringify({ summary: "Ann awaits a parcel.", keyPassages: [] }));
const desk = agent({ name: "desk", model, contextBudget: 1000, summaryModel });

const runtime = await createRuntime({ agents: [desk], store: memoryStore() });
for (let turn = 0; turn < 20; turn++) await runtime.run(desk, "Any news?", { sessionId: "parcel" });
console.log(model.requests.at(-1)?.messages[0].content); // A summary of the earlier conversation. …
