import { agent, createRuntime, memoryStore } from "troupe";
import { scriptedModel } from "troupe/testing";

const desk = agent({ name: "desk", model: scriptedModel([{ deltas: ["It has ", "shipped."] }]) });
const runtime = await createRuntime({ agents: [desk], store: memoryStore() });

// #region stream
for await (const event of runtime.stream(desk, "Where is order 7?", { id: "question-7" })) {
  if (event.type === "text.delta") process.stdout.write(event.text);
  if (event.type === "run.settled") console.log(`\n${event.run.status}`);
}
// #endregion

// #region replay
let lastId: number | undefined;
for await (const event of runtime.events("question-7")) {
  lastId = event.id ?? lastId;
  if (event.type === "model.finished") break; // the connection drops
}
for await (const event of runtime.events("question-7", { after: lastId })) console.log(event.type);
// #endregion

await runtime.close();
